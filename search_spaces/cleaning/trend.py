"""Removing a linear trend in time from the target, because trees and kernels cannot extrapolate one."""

from dataclasses import replace

import numpy as np

from search_spaces import Problem, Stage, Task, component
from search_spaces.core.losses import Poisson
from search_spaces.core.state import stored_as
from search_spaces.parts import Step
from search_spaces.table import Sample, Table

MIN_RATE_FRACTION = 0.05  # the lower bound of an extrapolated rate, as a fraction of the mean rate


@stored_as("linear_detrender", "time_column", "latest_time", "mean_time", "mean_target", "slope", "is_rate")
class LinearDetrender(Step):
    """Subtracts the least-squares trend from the target. A Poisson target is divided by the trend, as an exposure."""

    def __init__(self, time_column: int) -> None:
        self.time_column = time_column

    def learn(self, train: Sample) -> None:
        time = train.table.numbers[:, self.time_column].astype(float)
        weights = train.weights / train.weights.sum(dtype=float)
        self.latest_time = np.fmax.reduce(time, initial=-np.inf) if np.isfinite(time).any() else 0.0
        time = np.nan_to_num(time, nan=self.latest_time)
        self.mean_time = weights @ time
        self.mean_target = weights @ train.y
        centered_time = time - self.mean_time
        covariance = (weights * centered_time) @ (train.y - self.mean_target)
        self.slope = covariance / (weights @ centered_time**2 or 1)
        self.is_rate = isinstance(train.loss, Poisson)

    def apply(self, sample: Sample) -> Sample:
        trend = self._compute_trend(sample.table)
        if not self.is_rate:
            return replace(sample, y=sample.y - trend)
        exposure = self._compute_exposure(trend)
        return replace(sample, y=sample.y / exposure, weights=sample.weights * exposure.mean(axis=1, dtype=np.float32))

    def restore_rows(self, predicted: np.ndarray, table: Table) -> np.ndarray:
        trend = self._compute_trend(table)
        return predicted * self._compute_exposure(trend) if self.is_rate else predicted + trend

    def _compute_trend(self, table: Table) -> np.ndarray:
        """Return the line's value minus the mean target. A missing time is imputed as the latest training time."""
        time = np.nan_to_num(table.numbers[:, [self.time_column]].astype(float), nan=self.latest_time)
        return (time - self.mean_time) * self.slope

    def _compute_exposure(self, trend: np.ndarray) -> np.ndarray:
        return np.maximum(1 + trend / np.where(self.mean_target > 0, self.mean_target, 1), MIN_RATE_FRACTION)


# It runs first, because other steps can invalidate the index `problem.time_column`.
@component(
    Stage.CLEANING,
    suits=lambda problem: problem.task is Task.REGRESSION and problem.time_column is not None,
    order=-10,
    runs_first=True,
)
def detrend(problem: Problem) -> Step:
    if problem.time_column is None:  # possible in a refit on another dataset
        return Step()
    return LinearDetrender(problem.time_column)
