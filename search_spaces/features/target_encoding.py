"""Target encoding of categories and of column pairs. It is cross-fitted, so no row's encoding uses its own label."""

from abc import ABC, abstractmethod
from dataclasses import replace
from itertools import combinations
from typing import Annotated

import numpy as np

from search_spaces import Choice, Float, Int, Problem, Stage, component
from search_spaces.core.quantiles import compute_quantiles
from search_spaces.core.splits import make_cross_fit_splits
from search_spaces.core.state import stored_as
from search_spaces.features.importance import compute_importance
from search_spaces.parts import Step
from search_spaces.table import Sample, Table

FOLD_COUNT = 5
MAX_OUTPUTS = 8  # if the target has more outputs, only those with the highest variance are encoded
BACKFITTING_ITERATIONS = 3


class TargetEncoder(Step, ABC):
    """Appends the effect of each key: the smoothed mean of the centered target over the rows with that key.

    If `is_joint`, the effects of all key columns are fitted as one additive model, and their sum is appended too.
    A key with fewer than `min_key_rows` rows has no effect, and is not stored.
    """

    def __init__(self, smoothing: float, is_joint: bool, max_output_columns: int, min_key_rows: int = 1) -> None:
        self.smoothing = smoothing
        self.is_joint = is_joint
        self.max_output_columns = max_output_columns
        self.min_key_rows = min_key_rows

    @abstractmethod
    def compute_keys(self, table: Table) -> list[np.ndarray]:
        """Return the integer columns to encode, in descending order of priority."""

    def fit(self, train: Sample) -> Sample:
        self.learn(train)
        y = train.y[:, np.argsort(-train.y.var(axis=0), kind="stable")[:MAX_OUTPUTS]]
        key_columns = self.compute_keys(train.table)[: self.max_output_columns // y.shape[1]]
        factorizations = [np.unique(keys, return_inverse=True) for keys in key_columns]
        self.known_keys = [unique_keys for unique_keys, _ in factorizations]
        code_columns = [codes for _, codes in factorizations]
        self.effects = self._fit_effects(code_columns, y, train.weights)

        encoded_values = np.zeros((len(train), len(code_columns), y.shape[1]), np.float32)
        for train_indices, validation_indices in make_cross_fit_splits(train, FOLD_COUNT):
            fold_codes = [codes[train_indices] for codes in code_columns]
            fold_effects = self._fit_effects(fold_codes, y[train_indices], train.weights[train_indices])
            for column, (codes, effects) in enumerate(zip(code_columns, fold_effects, strict=True)):
                encoded_values[validation_indices, column] = effects[codes[validation_indices]]
        for column, codes in enumerate(code_columns):
            is_frequent = np.bincount(codes) >= self.min_key_rows
            self.known_keys[column] = self.known_keys[column][is_frequent]
            self.effects[column] = self.effects[column][is_frequent]
        return replace(train, table=self._append_encodings(train.table, encoded_values))

    def transform(self, table: Table) -> Table:
        if not self.known_keys:
            return self._append_encodings(table, np.empty((len(table), 0, 0), np.float32))
        encodings = []
        for keys, known_keys, effects in zip(self.compute_keys(table), self.known_keys, self.effects, strict=False):
            if not len(known_keys):
                encodings.append(np.zeros((len(table), effects.shape[1])))
                continue
            codes = np.searchsorted(known_keys, keys).clip(max=len(known_keys) - 1)
            is_known = known_keys[codes] == keys
            encodings.append(np.where(is_known[:, None], effects[codes], 0))
        return self._append_encodings(table, np.stack(encodings, axis=1, dtype=np.float32))

    def _append_encodings(self, table: Table, encoded_values: np.ndarray) -> Table:
        """Append `encoded_values`, of shape (rows, key columns, outputs), to the numeric columns of `table`."""
        blocks = [table.numbers, encoded_values.reshape(len(table), -1)]
        if self.is_joint and len(self.known_keys) > 1:
            blocks.append(encoded_values.sum(axis=1))
        return table.with_numbers(*blocks)

    def _fit_effects(self, code_columns: list[np.ndarray], y: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        """Return a (keys, outputs) array for each column. Joint effects are fitted by backfitting."""
        residuals = y - weights @ y / weights.sum()
        effects_by_column = [np.zeros((len(known_keys), y.shape[1])) for known_keys in self.known_keys]
        for _ in range(BACKFITTING_ITERATIONS if self.is_joint else 1):
            for codes, effects in zip(code_columns, effects_by_column, strict=True):
                partial_residuals = residuals + effects[codes] if self.is_joint else residuals
                key_weights = np.bincount(codes, weights, len(effects)) + self.smoothing
                key_weights[np.bincount(codes, minlength=len(effects)) < self.min_key_rows] = np.inf
                for output, values in enumerate(partial_residuals.T):
                    effects[:, output] = np.bincount(codes, weights * values, len(effects)) / key_weights
                if self.is_joint:
                    residuals = partial_residuals - effects[codes]
        return effects_by_column


@stored_as("target_encoder", "columns", "effects", "known_keys", "is_joint")
class CategoryTargetEncoder(TargetEncoder):
    """Replaces the categorical columns that have more than `cardinality_threshold` categories."""

    def __init__(self, smoothing: float, is_joint: bool, cardinality_threshold: int) -> None:
        super().__init__(smoothing, is_joint, max_output_columns=160)
        self.cardinality_threshold = cardinality_threshold

    def learn(self, train: Sample) -> None:
        cardinalities = train.table.categories.max(axis=0) + 1
        sorted_columns = np.argsort(-cardinalities, kind="stable")
        self.columns = [column for column in sorted_columns if cardinalities[column] > self.cardinality_threshold]

    def compute_keys(self, table: Table) -> list[np.ndarray]:
        return [table.categories[:, column] for column in self.columns]

    def _append_encodings(self, table: Table, encoded_values: np.ndarray) -> Table:
        remaining_categories = np.delete(table.categories, self.columns[: len(self.known_keys)], axis=1)
        return replace(super()._append_encodings(table, encoded_values), categories=remaining_categories)


@stored_as("pair_target_encoder", "columns", "effects", "bin_edges", "known_keys", "is_joint")
class PairTargetEncoder(TargetEncoder):
    """Encodes each pair of the `max_columns` most important columns. Numeric columns are binned by quantile."""

    def __init__(self, smoothing: float, max_columns: int, bin_count: int) -> None:
        super().__init__(smoothing, is_joint=False, max_output_columns=48)
        self.max_columns = max_columns
        self.bin_count = bin_count

    def learn(self, train: Sample) -> None:
        values = train.table.numbers
        dense_count = values.shape[1] + train.table.categories.shape[1]
        self.columns = np.argsort(-compute_importance(train)[:dense_count], kind="stable")[: self.max_columns]
        levels = np.linspace(0, 1, self.bin_count + 1)[1:-1]
        numeric_columns = [column for column in self.columns if column < values.shape[1]]
        self.bin_edges = {column: compute_quantiles(values[:, [column]], levels)[:, 0] for column in numeric_columns}

    def compute_keys(self, table: Table) -> list[np.ndarray]:
        code_columns = [self._discretize_column(table, column) for column in self.columns]
        return [(first_codes << 32) + second_codes for first_codes, second_codes in combinations(code_columns, 2)]

    def _discretize_column(self, table: Table, column: np.intp) -> np.ndarray:
        if column in self.bin_edges:
            return np.searchsorted(self.bin_edges[column], table.numbers[:, column])
        return table.categories[:, column - table.numbers.shape[1]].astype(np.int64)


Smoothing = Annotated[float, Float(1, 100, log=True)]


@component(Stage.FEATURES, suits=lambda problem: problem.max_cardinality > 2, order=6)
def target_encoding(
    problem: Problem,
    smoothing: Smoothing = 10.0,
    joint: Annotated[bool, Choice(False, True)] = False,
    above: Annotated[int, Int(2, 200, log=True)] = 12,
) -> Step:
    return CategoryTargetEncoder(smoothing, is_joint=joint, cardinality_threshold=above)


@component(Stage.FEATURES, suits=lambda problem: problem.levels and problem.columns > 1, order=3)
def category_crosses(
    problem: Problem,
    smoothing: Smoothing = 10.0,
    columns: Annotated[int, Int(2, 10)] = 6,
    bins: Annotated[int, Int(3, 30, log=True)] = 8,
) -> Step:
    return PairTargetEncoder(smoothing, max_columns=columns, bin_count=bins)
