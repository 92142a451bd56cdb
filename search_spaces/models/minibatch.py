"""The training loop of neural networks: linear warmup, then linear decay until the last step or the deadline."""

import math
import time
from abc import abstractmethod
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from search_spaces.parts import Learner, Stopping
from search_spaces.table import Sample

CHECKPOINT_COUNT = 8  # the number of validation points, evenly spaced over the schedule
WARMUP_FRACTION = 0.15  # the fraction of the schedule in which the learning rate rises
MAX_FULL_EPOCH_ROWS = 30_000  # in a larger table, the rows per epoch grow with the square root of the row count
MIN_STEP_COUNT = 100

# Runs one optimizer step, given the row indices of a batch and a factor on the learning rate.
type TrainStep = Callable[[np.ndarray, float], None]


class MinibatchLearner(Learner):
    """A learner trained by minibatch gradient descent. `rounds` is the number of its best checkpoint."""

    parameters: Any
    batch_size_factor = 2  # times the square root of the row count

    def __init__(self, epochs: int) -> None:
        self.epochs = epochs

    @abstractmethod
    def initialize_training(self, train: Sample, batch_size: int, /) -> TrainStep:
        """Initialize `parameters`, and return the function that updates them."""

    def fit(self, train: Sample, stopping: Stopping) -> None:
        self.loss = train.loss
        self.rounds = last_checkpoint = stopping.rounds or CHECKPOINT_COUNT
        batch_size = min(len(train), int(self.batch_size_factor * np.clip(len(train) ** 0.5, 24, 256)))
        rows_per_epoch = min(len(train), (MAX_FULL_EPOCH_ROWS * len(train)) ** 0.5)
        step_count = max(MIN_STEP_COUNT, int(self.epochs * rows_per_epoch / batch_size))
        train_step = self.initialize_training(train, batch_size)
        rng = train.create_rng()
        remaining_indices = np.empty(0, int)
        best_parameters = self.parameters
        best_loss = math.inf
        checkpoint = 0
        start_time = time.monotonic()
        for step in range(1, step_count + 1):
            progress = _update_progress(step / step_count, start_time, stopping)
            if len(remaining_indices) < batch_size:
                remaining_indices = rng.permutation(len(train))
            learning_rate_scale = min(progress / WARMUP_FRACTION, (1.01 - progress) / (1 - WARMUP_FRACTION))
            train_step(remaining_indices[:batch_size], learning_rate_scale)
            remaining_indices = remaining_indices[batch_size:]
            if progress * CHECKPOINT_COUNT < checkpoint + 1:
                continue
            checkpoint = int(progress * CHECKPOINT_COUNT)
            if stopping.watch is not None and (loss := self._compute_total_loss(stopping.watch)) < best_loss:
                best_parameters = deepcopy(self.parameters)
                best_loss = loss
                self.rounds = checkpoint
            if checkpoint >= last_checkpoint:
                break
        self.parameters = best_parameters

    def _compute_total_loss(self, sample: Sample) -> float:
        return float(sample.weights @ self.loss.compute_row_losses(sample.y, self.predict(sample.table)))


def _update_progress(step_fraction: float, start_time: float, stopping: Stopping) -> float:
    """Return the completed fraction of the schedule, or of the time if that is larger, which sets `is_time_limited`."""
    time_fraction = (time.monotonic() - start_time) / max(stopping.deadline - start_time, 1e-9)
    if time_fraction > max(step_fraction, WARMUP_FRACTION):
        stopping.is_time_limited = True
    return min(max(step_fraction, time_fraction), 1) if stopping.is_time_limited else step_fraction
