"""Piecewise linear encoding of numeric columns, with which a linear layer can fit nonlinear effects."""

from typing import Annotated

import numpy as np

from search_spaces import Int, Problem, Stage, component
from search_spaces.core.quantiles import compute_quantiles
from search_spaces.core.state import stored_as
from search_spaces.features.importance import select_numeric_columns
from search_spaces.parts import Step
from search_spaces.table import Sample, Table

MAX_OUTPUT_COLUMNS = 256


@stored_as("linear_splines", "columns", "low", "high")
class LinearSplines(Step):
    """Appends a ramp function, from 0 to 1, for each interval between adjacent quantiles of a column."""

    def __init__(self, segment_count: int) -> None:
        self.segment_count = segment_count

    def learn(self, train: Sample) -> None:
        columns = select_numeric_columns(train, MAX_OUTPUT_COLUMNS // self.segment_count)
        knots = compute_quantiles(train.table.numbers[:, columns], np.linspace(0, 1, self.segment_count + 1))
        knot_indices, column_indices = np.nonzero(np.diff(knots, axis=0) > 0)
        self.columns = columns[column_indices]
        self.low = knots[knot_indices, column_indices]
        self.high = knots[knot_indices + 1, column_indices]

    def transform(self, table: Table) -> Table:
        clipped_values = np.clip(table.numbers[:, self.columns], self.low, self.high)
        return table.with_numbers(table.numbers, (clipped_values - self.low) / (self.high - self.low))


@component(Stage.FEATURES, suits=lambda problem: problem.numbers, order=5)
def splines(problem: Problem, pieces: Annotated[int, Int(2, 24, log=True)] = 6) -> Step:
    return LinearSplines(segment_count=pieces)
