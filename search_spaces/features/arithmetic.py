"""Pairwise arithmetic features."""

from typing import Annotated

import numpy as np

from search_spaces import Choice, Int, Problem, Stage, component
from search_spaces.core.state import stored_as
from search_spaces.features.importance import select_numeric_columns
from search_spaces.parts import Step
from search_spaces.table import MAX_MAGNITUDE, Sample, Table

OPERATION_SETS: dict[str, tuple[np.ufunc, ...]] = {
    "ratios": (np.divide, np.multiply),
    "sums": (np.subtract, np.add),
    "all": (np.divide, np.multiply, np.subtract, np.add),
}


@stored_as("arithmetic_features", "left_columns", "right_columns", operations="operation_set")
class ArithmeticFeatures(Step):
    """Appends the result of each operation on each pair of the `max_columns` most important numeric columns."""

    def __init__(self, max_columns: int, operation_set: str) -> None:
        self.max_columns = max_columns
        self.operation_set = operation_set

    def learn(self, train: Sample) -> None:
        columns = select_numeric_columns(train, self.max_columns)
        left_indices, right_indices = np.triu_indices(len(columns), 1)
        self.left_columns = columns[left_indices]
        self.right_columns = columns[right_indices]

    def transform(self, table: Table) -> Table:
        left_values = table.numbers[:, self.left_columns]
        right_values = table.numbers[:, self.right_columns]
        with np.errstate(all="ignore"):
            results = np.hstack(
                [operation(left_values, right_values) for operation in OPERATION_SETS[self.operation_set]]
            )
        return table.with_numbers(table.numbers, np.where(np.abs(results) <= MAX_MAGNITUDE, results, np.nan))


@component(Stage.FEATURES, suits=lambda problem: problem.numbers > 1, order=3.5)
def arithmetic(
    problem: Problem,
    columns: Annotated[int, Int(2, 12)] = 6,
    operations: Annotated[str, Choice(*OPERATION_SETS)] = "all",
) -> Step:
    return ArithmeticFeatures(max_columns=columns, operation_set=operations)
