"""Feature importance from a small LightGBM model, and feature selection by it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np

from search_spaces import Float, Problem, Stage, component
from search_spaces.core.losses import Squared
from search_spaces.core.state import stored_as
from search_spaces.models.lightgbm import LightGBMLearner
from search_spaces.parts import Step, Stopping
from search_spaces.table import Sample, Table

MAX_PROXY_ROWS = 5000
MAX_PROXY_OUTPUTS = 3  # each output needs a booster, so a wider target is randomly projected
PROXY_ROUNDS = 26


def create_target_projection(sample: Sample) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that standardizes a target, and projects it to at most `MAX_PROXY_OUTPUTS` outputs."""
    mean = sample.y.mean(axis=0)
    std = sample.y.std(axis=0)
    output_count = sample.y.shape[1]
    if output_count > MAX_PROXY_OUTPUTS:
        projection = sample.create_rng().normal(size=(output_count, MAX_PROXY_OUTPUTS))
    else:
        projection = np.eye(output_count)
    return lambda y: (y - mean) / np.where(std > 0, std, 1) @ projection


def fit_proxy_model(train: Sample) -> tuple[LightGBMLearner, Callable[[np.ndarray], np.ndarray]]:
    """Return a small model fitted on a subsample, and the function that maps a target to the model's outputs."""
    sample = train.subsample(MAX_PROXY_ROWS)
    project_target = create_target_projection(sample)
    learner = LightGBMLearner(learning_rate=0.15, num_leaves=12, min_data_in_leaf=10, feature_fraction=0.5, max_bin=31)
    learner.fit(replace(sample, y=project_target(sample.y), loss=Squared()), Stopping(rounds=PROXY_ROUNDS))
    return learner, project_target


def compute_importance(train: Sample) -> np.ndarray:
    """Return each column's fraction of the proxy model's split gain, in the order of `Table.to_matrix`."""
    if "importance" not in train.memo:
        learner, _ = fit_proxy_model(train)
        gains = learner.sum_split_gains() + 1e-12
        train.memo["importance"] = gains / gains.sum()
    return train.memo["importance"]


def select_numeric_columns(train: Sample, max_columns: int) -> np.ndarray:
    """Return the indices of the `max_columns` most important numeric columns that are not binary."""
    values = train.table.numbers
    is_binary = ((values == 0) | (values == 1) | np.isnan(values)).all(axis=0)
    columns = np.flatnonzero(~is_binary)
    if len(columns) <= max_columns:
        return columns
    return columns[np.argsort(-compute_importance(train)[columns], kind="stable")[:max_columns]]


@stored_as("importance_selector", "numeric_mask", "categorical_mask", "sparse_mask")
class ImportanceSelector(Step):
    """Keeps the most important `column_fraction` of the columns."""

    def __init__(self, column_fraction: float) -> None:
        self.column_fraction = column_fraction

    def learn(self, train: Sample) -> None:
        ranks = compute_importance(train).argsort(kind="stable").argsort()
        is_selected = ranks >= int((1 - self.column_fraction) * len(ranks))
        block_ends = np.cumsum([train.table.numbers.shape[1], train.table.categories.shape[1]])
        self.numeric_mask, self.categorical_mask, self.sparse_mask = np.split(is_selected, block_ends)

    def transform(self, table: Table) -> Table:
        return replace(
            table,
            numbers=table.numbers[:, self.numeric_mask],
            categories=table.categories[:, self.categorical_mask],
            sparse=table.sparse[:, self.sparse_mask] if table.sparse is not None and self.sparse_mask.any() else None,
        )


@component(Stage.FEATURES, suits=lambda problem: problem.columns > 4, order=1)
def select_columns(problem: Problem, share: Annotated[float, Float(0.1, 0.9)] = 0.5) -> Step:
    return ImportanceSelector(column_fraction=share)
