"""Unsupervised encodings of categorical columns."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from scipy import sparse

from search_spaces import Int, Problem, Stage, component
from search_spaces.core.state import stored_as
from search_spaces.parts import Step
from search_spaces.table import Sample, Table

MAX_DENSE_COLUMNS = 400  # the limit for all one-hot encoded columns together; each slows a dense learner's fit
MAX_DENSE_CATEGORIES = 50  # the limit for each categorical column
MIN_DENSE_CATEGORIES = 3  # each categorical column gets this many, even if the total then exceeds MAX_DENSE_COLUMNS


def count_codes(codes: np.ndarray) -> np.ndarray:
    """Return the number of occurrences of each nonnegative category code."""
    return np.bincount(codes[codes >= 0])


@stored_as("category_lookup", "sizes", "starts", "values")
class CategoryLookup:
    """A lookup table from the codes of several categorical columns to values."""

    def __init__(self, values_by_column: list[np.ndarray]) -> None:
        self.sizes = np.array([len(values) for values in values_by_column], int)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.values = np.concatenate([*values_by_column, [0]])

    def get_values(self, codes: np.ndarray) -> np.ndarray:
        """Return the value of each of the (rows, columns) `codes`, or 0 for an unknown code."""
        is_known = (codes >= 0) & (codes < self.sizes)
        return self.values[np.where(is_known, self.starts + codes, -1)]


@stored_as("one_hot_encoder", "is_dense", "positions", width="column_count")
class OneHotEncoder(Step):
    """Replaces categorical columns with indicators: dense ones for the most frequent values, or sparse ones for all."""

    def __init__(self, is_dense: bool, min_count: int) -> None:
        self.is_dense = is_dense
        self.min_count = min_count

    def learn(self, train: Sample) -> None:
        columns = train.table.categories.T
        max_categories = None
        if self.is_dense:
            column_budget = MAX_DENSE_COLUMNS // max(1, len(columns))
            max_categories = min(MAX_DENSE_CATEGORIES, max(MIN_DENSE_CATEGORIES, column_budget))
        self.column_count = 0
        positions_by_column = []
        for counts in map(count_codes, columns):
            indicator_count = 1 if len(counts) == 2 else max_categories
            codes = np.argsort(-counts, kind="stable")[:indicator_count]
            codes = codes[counts[codes] >= self.min_count]
            positions = np.zeros(len(counts), int)  # each code's 1-based output column, or 0 if it has none
            positions[codes] = self.column_count + 1 + np.arange(len(codes))
            positions_by_column.append(positions)
            self.column_count += len(codes)
        self.positions = CategoryLookup(positions_by_column)

    def transform(self, table: Table) -> Table:
        codes = table.categories
        table = replace(table, categories=codes[:, :0])
        if not self.column_count:
            return table
        positions = self.positions.get_values(codes)
        rows = np.nonzero(positions)[0]
        columns = positions[positions > 0] - 1
        shape = (len(table), self.column_count)
        if self.is_dense:
            indicators = np.zeros(shape, np.float32)
            indicators[rows, columns] = 1
            return table.with_numbers(table.numbers, indicators)
        block = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape)
        return replace(table, sparse=block if table.sparse is None else sparse.hstack([table.sparse, block], "csr"))


@stored_as("count_encoder", "counts")
class CountEncoder(Step):
    """Appends the logarithm of each category's row count."""

    def learn(self, train: Sample) -> None:
        self.counts = CategoryLookup([count_codes(codes) for codes in train.table.categories.T])

    def transform(self, table: Table) -> Table:
        # A training row is included in its own count, so an unseen category is equivalent to a count of 1.
        counts = np.maximum(self.counts.get_values(table.categories), 1)
        return table.with_numbers(table.numbers, np.log(counts))


@stored_as("ordinal_encoder")
class OrdinalEncoder(CountEncoder):
    """Converts category codes to numeric columns. A category with no training rows becomes a missing value."""

    def transform(self, table: Table) -> Table:
        codes = np.where(self.counts.get_values(table.categories) > 0, table.categories, np.nan)
        return replace(table.with_numbers(table.numbers, codes), categories=table.categories[:, :0])


@component(Stage.FEATURES, suits=lambda problem: problem.max_cardinality > 10, order=4)
def count_encoding(problem: Problem) -> Step:
    return CountEncoder()


@component(Stage.FEATURES, suits=lambda problem: problem.max_cardinality > 2, order=8)
def one_hot(problem: Problem, min_count: Annotated[int, Int(1, 30, log=True)] = 2) -> Step:
    is_dense = problem.max_cardinality <= MAX_DENSE_CATEGORIES and sum(problem.levels) <= MAX_DENSE_COLUMNS
    return OneHotEncoder(is_dense, min_count)


@component(Stage.FEATURES, suits=lambda problem: problem.max_cardinality > 2, order=9)
def ordinal_encoding(problem: Problem) -> Step:
    return OrdinalEncoder()
