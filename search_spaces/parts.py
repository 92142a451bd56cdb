"""The base classes of steps, which transform rows, and of learners, which predict from the transformed rows."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from search_spaces.core.state import stored_as
from search_spaces.table import Sample, Table

CHUNK_ROWS = 32_768  # a long table is transformed in chunks, which bounds the memory of intermediate arrays
MAX_UNCHUNKED_ROWS = 4 * CHUNK_ROWS


@stored_as("identity")
class Step:
    """A transformer in a pipeline. The base class is the identity; most subclasses override `learn` and `transform`.

    A step must not modify its input, and its output for one row must not depend on the other rows of the table.
    """

    def __str__(self) -> str:
        """Return the cache label of a step that has no gene. Steps with equal labels must give equal output."""
        return type(self).__name__

    def learn(self, train: Sample) -> None:
        """Compute and store the state that `transform` uses.

        Args:
            train: The training rows of one fold.
        """

    def transform(self, table: Table) -> Table:
        """Transform the features.

        Args:
            table: Rows with the same columns as the training rows.

        Returns:
            A table with one row for each row of `table`.
        """
        return table

    def fit(self, train: Sample) -> Sample:
        """Call `learn` and `apply`. Override this to transform training rows differently, as cross-fitting does.

        Args:
            train: The training rows of one fold.

        Returns:
            The training rows for the next step.
        """
        self.learn(train)
        return self.apply(train)

    def apply(self, sample: Sample) -> Sample:
        """Transform labeled rows. Override this to change the target, the weights or the loss.

        Args:
            sample: Training or validation rows.

        Returns:
            The transformed rows. By default, `transform` is applied to their table.
        """
        table = sample.table
        if len(table) <= MAX_UNCHUNKED_ROWS:
            return replace(sample, table=self.transform(table))
        chunks = [self.transform(table[start : start + CHUNK_ROWS]) for start in range(0, len(table), CHUNK_ROWS)]
        return replace(sample, table=Table.stack(chunks))

    def restore(self, predicted: np.ndarray) -> np.ndarray:
        """Invert the transformation that `apply` made to the target.

        Args:
            predicted: Predictions of the transformed target, of shape (rows, outputs).

        Returns:
            Predictions of the original target, of the same shape.
        """
        return predicted

    def restore_rows(self, predicted: np.ndarray, table: Table) -> np.ndarray:
        """Invert a target transformation that depends on the features. By default, call `restore`.

        Args:
            predicted: Predictions of the transformed target, of shape (rows, outputs).
            table: This step's input for the same rows.

        Returns:
            Predictions of the original target, of the same shape.
        """
        return self.restore(predicted)


@dataclass
class Stopping:
    """The stopping criteria of an iterative learner.

    Attributes:
        watch: Validation rows, to be used only for early stopping. It is None in a refit on all rows.
        rounds: If `watch` is None, the number of iterations that early stopping chose in earlier fits.
        deadline: The `time.monotonic()` value at which the fit must end.
        is_time_limited: Whether the deadline has shortened the fit.
    """

    watch: Sample | None = None
    rounds: int | None = None
    deadline: float = math.inf
    is_time_limited: bool = False

    def is_past_deadline(self) -> bool:
        """Check the clock, and set `is_time_limited` if the deadline has passed.

        Returns:
            Whether the learner should stop now.
        """
        has_expired = time.monotonic() >= self.deadline
        self.is_time_limited |= has_expired
        return has_expired

    @contextmanager
    def use_validation_data(self, validation_data: Sample | None) -> Iterator[None]:
        """Replace `watch` within a `with` block.

        Args:
            validation_data: The validation rows, transformed for a nested learner.
        """
        previous_data = self.watch
        self.watch = validation_data
        try:
            yield
        finally:
            self.watch = previous_data


class Learner(ABC):
    """The final estimator of a pipeline. Unlike a scikit-learn estimator, it receives stopping criteria.

    Attributes:
        rounds: The number of iterations that early stopping chose, if `fit` sets it. A refit receives it as
            `Stopping.rounds`.
    """

    rounds: int | None = None

    @abstractmethod
    def fit(self, train: Sample, stopping: Stopping) -> None:
        """Fit the learner.

        Args:
            train: The training rows, with their weights and the loss to minimize.
            stopping: The validation rows, iteration count and deadline.
        """

    @abstractmethod
    def predict(self, table: Table) -> np.ndarray:
        """Predict the target.

        Args:
            table: Rows with the same columns as the training rows.

        Returns:
            Probabilities or target values, of shape (rows, outputs).
        """
