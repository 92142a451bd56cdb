"""Single-pass feature selection by correlation, for tables that are too wide for boosting."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from search_spaces import Int, Problem, Stage, component
from search_spaces.core.state import stored_as
from search_spaces.parts import Step
from search_spaces.table import Sample, Table

MAX_SAMPLE_ROWS = 10_000


@stored_as("univariate_selector", "columns")
class UnivariateSelector(Step):
    """Keeps the `max_columns` numeric columns that are most correlated with the target."""

    def __init__(self, max_columns: int) -> None:
        self.max_columns = max_columns

    def learn(self, train: Sample) -> None:
        sample = train.subsample(MAX_SAMPLE_ROWS)
        values = sample.table.numbers
        is_present = ~np.isnan(values)
        means = values.sum(axis=0, where=is_present) / np.maximum(is_present.sum(axis=0, dtype=np.float32), 1)
        x = np.subtract(values, means, out=np.zeros_like(values), where=is_present)
        x /= np.abs(x).max(axis=0) + 1e-30  # prevents overflow in the squares
        y = ((sample.y - sample.compute_baseline()) / (sample.y.std(axis=0) + 1e-30)).astype(np.float32)
        covariances = (y.T * sample.weights) @ x
        scores = np.square(covariances).sum(axis=0) / (np.square(x).sum(axis=0) + 1e-9)
        self.columns = np.sort(np.argsort(-scores, kind="stable")[: self.max_columns])

    def transform(self, table: Table) -> Table:
        return replace(table, numbers=table.numbers.take(self.columns, axis=1))


@component(Stage.CLEANING, suits=lambda problem: problem.numbers > 1000, order=0, stays=True)
def screen_columns(problem: Problem, columns: Annotated[int, Int(10, 3000, log=True)] = 500) -> Step:
    return UnivariateSelector(max_columns=columns)
