"""Imputation and indicators of missing numeric values."""

from typing import Annotated

import numpy as np

from search_spaces import Choice, Problem, Stage, component
from search_spaces.core.quantiles import compute_quantiles
from search_spaces.core.state import stored_as
from search_spaces.parts import Step
from search_spaces.table import Sample, Table

QUANTILES_BY_STRATEGY = {"median": 0.5, "lowest": 0.0, "highest": 1.0}


@stored_as("missing_indicator", columns="column_mask")
class MissingIndicator(Step):
    """Appends a binary column for each numeric column that has missing values in the training rows."""

    def learn(self, train: Sample) -> None:
        self.column_mask = np.isnan(train.table.numbers).any(axis=0)

    def transform(self, table: Table) -> Table:
        return table.with_numbers(table.numbers, np.isnan(table.numbers[:, self.column_mask]))


@stored_as("imputer", "fill_values")
class Imputer(Step):
    """Replaces missing numeric values with the column's median, minimum or maximum."""

    def __init__(self, strategy: str) -> None:
        self.quantile = QUANTILES_BY_STRATEGY[strategy]

    def learn(self, train: Sample) -> None:
        self.fill_values = compute_quantiles(train.table.numbers, [self.quantile])

    def transform(self, table: Table) -> Table:
        is_missing = np.isnan(table.numbers)
        if not is_missing.any():
            return table
        return table.with_numbers(np.where(is_missing, self.fill_values, table.numbers))


@component(Stage.CLEANING, suits=lambda problem: problem.has_blanks, order=1, for_numeric=True)
def flag_blanks(problem: Problem) -> Step:
    return MissingIndicator()


@component(Stage.CLEANING, suits=lambda problem: problem.has_blanks, order=2)
def impute(problem: Problem, fill: Annotated[str, Choice(*QUANTILES_BY_STRATEGY)] = "median") -> Step:
    return Imputer(strategy=fill)
