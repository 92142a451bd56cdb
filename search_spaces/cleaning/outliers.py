"""Winsorization of numeric columns."""

from typing import Annotated

import numpy as np

from search_spaces import Float, Problem, Stage, component
from search_spaces.core.quantiles import compute_quantiles
from search_spaces.core.state import stored_as
from search_spaces.parts import Step
from search_spaces.table import Sample, Table


@stored_as("clipper", "low", "high")
class Winsorizer(Step):
    """Clips `tail_fraction` of the values at each end of each numeric column."""

    def __init__(self, tail_fraction: float) -> None:
        self.tail_fraction = tail_fraction

    def learn(self, train: Sample) -> None:
        low, high = compute_quantiles(train.table.numbers, [self.tail_fraction, 1 - self.tail_fraction])
        # A nearly constant column is not clipped, because all its information is in the tails.
        self.low = np.where(low < high, low, -np.inf)
        self.high = np.where(low < high, high, np.inf)

    def transform(self, table: Table) -> Table:
        return table.with_numbers(np.clip(table.numbers, self.low, self.high))


@component(Stage.CLEANING, suits=lambda problem: problem.has_outliers, order=3, for_numeric=True)
def clip_outliers(problem: Problem, tail: Annotated[float, Float(0.001, 0.05, log=True)] = 0.01) -> Step:
    return Winsorizer(tail_fraction=tail)
