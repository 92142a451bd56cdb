"""The base class and hyperparameter scaling that LightGBM and CatBoost share."""

import time
from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from search_spaces.core.losses import Softmax
from search_spaces.parts import Learner, Stopping
from search_spaces.problem import Problem
from search_spaces.table import Sample

MAX_ROUNDS = 3000
REFIT_ROUNDS_FACTOR = 1.15  # a refit also trains on the validation rows, so it needs more rounds


class GradientBoostingLearner(Learner):
    """Fits one booster for a multiclass target, and one booster per output for any other target."""

    def fit(self, train: Sample, stopping: Stopping) -> None:
        outputs = [None] if isinstance(train.loss, Softmax) else range(train.y.shape[1])
        max_rounds = round(REFIT_ROUNDS_FACTOR * stopping.rounds) if stopping.rounds else MAX_ROUNDS
        self.boosters = []
        round_counts = []
        for index, output in enumerate(outputs):
            now = time.monotonic()
            seconds_per_booster = (stopping.deadline - now) / (len(outputs) - index)
            booster_stopping = replace(stopping, rounds=max_rounds, deadline=now + seconds_per_booster)
            booster, round_count = self.fit_booster(train, output, booster_stopping)
            self.boosters.append(booster)
            round_counts.append(round_count)
            stopping.is_time_limited |= booster_stopping.is_time_limited
        self.rounds = round(np.mean(round_counts))

    @abstractmethod
    def fit_booster(self, train: Sample, output: int | None, stopping: Stopping) -> tuple[Any, int]:
        """Return a booster of at most `stopping.rounds` rounds, and its best round count."""


def extract_labels(sample: Sample, output: int | None) -> np.ndarray:
    """Return a copy of target column `output`, or the class indices if `output` is None."""
    return sample.y.argmax(axis=1) if output is None else sample.y[:, output].copy()


def compute_learning_rate_scale(problem: Problem) -> float:
    """Return a factor that grows with the dataset, because a low learning rate then costs more and gains less."""
    return float(np.clip(problem.rows * problem.outputs / 10_000, 1, 8)) ** 0.4


def compute_feature_fraction_scale(problem: Problem) -> float:
    """Return a factor that shrinks as the column count grows, to limit the columns per tree on a wide table."""
    return (40 / float(np.clip(problem.columns, 40, 1000))) ** 0.5
