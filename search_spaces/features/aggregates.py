"""Group-by aggregates of numeric columns."""

from typing import Annotated

import numpy as np

from search_spaces import Int, Problem, Stage, component
from search_spaces.core.quantiles import compute_quantiles
from search_spaces.core.state import stored_as
from search_spaces.features.categories import CategoryLookup, count_codes
from search_spaces.features.importance import compute_importance, select_numeric_columns
from search_spaces.parts import Step
from search_spaces.table import Sample, Table


@stored_as("group_means", "key_columns", "center", "offsets", columns="value_columns")
class GroupMeans(Step):
    """Appends the smoothed mean of a numeric column within each row's category, and the row's deviation from it."""

    def __init__(self, max_key_columns: int, max_value_columns: int) -> None:
        self.max_key_columns = max_key_columns
        self.max_value_columns = max_value_columns

    def learn(self, train: Sample) -> None:
        table = train.table
        cardinalities = np.array([len(count_codes(codes)) for codes in table.categories.T])
        importance = compute_importance(train)[table.numbers.shape[1] :][: len(cardinalities)]
        priorities = np.where(cardinalities > 2, importance, 0)  # means by a binary key add no information
        key_columns = np.argsort(-priorities, kind="stable")[: self.max_key_columns]
        value_columns = select_numeric_columns(train, self.max_value_columns)
        self.key_columns = np.repeat(key_columns, len(value_columns))
        self.value_columns = np.tile(value_columns, len(key_columns))
        self.center = compute_quantiles(table.numbers[:, self.value_columns], [0.5])[0]
        offsets = []
        for key_column, value_column, center in zip(self.key_columns, self.value_columns, self.center, strict=True):
            codes = table.categories[:, key_column]
            values = table.numbers[:, value_column]
            is_valid = (codes >= 0) & ~np.isnan(values)
            sums = np.bincount(codes[is_valid], values[is_valid] - center)
            offsets.append(sums / (np.bincount(codes[is_valid]) + 1))
        self.offsets = CategoryLookup(offsets)

    def transform(self, table: Table) -> Table:
        means = self.center + self.offsets.get_values(table.categories[:, self.key_columns])
        return table.with_numbers(table.numbers, means, table.numbers[:, self.value_columns] - means)


@component(Stage.FEATURES, suits=lambda problem: problem.numbers and problem.max_cardinality > 2, order=2.5)
def group_means(problem: Problem, keys: Annotated[int, Int(1, 5)] = 2, columns: Annotated[int, Int(1, 8)] = 4) -> Step:
    return GroupMeans(max_key_columns=keys, max_value_columns=columns)
