"""Expressions over a table's numeric and categorical columns, which are numbered as in `Table.to_matrix`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from search_spaces.core.quantiles import compute_quantiles
from search_spaces.core.state import stored_as
from search_spaces.models.microaggregation import CLUSTER_SIZE
from search_spaces.table import MAX_MAGNITUDE, Table

KEY_BIN_COUNT = 8
MAX_KEY_VALUES = 30_000  # the limit for each column, with which a key of `MAX_KEY_SIZE` columns fits in 64 bits
MAX_KEY_SIZE = 4
MIN_GROUP_ROWS = CLUSTER_SIZE  # a model stores neither the key nor the statistics of a smaller group


@stored_as("key_column", "column", "is_binned")
@dataclass(frozen=True, order=True)
class KeyColumn:
    """A column by which rows are grouped: by its exact value, or by its quantile bin."""

    column: int
    is_binned: bool = False


type Key = tuple[KeyColumn, ...]


@stored_as("operation", "operator", "left", "right", "coefficient")
@dataclass(frozen=True)
class Operation:
    """The value `left <operator> coefficient * right`."""

    operator: Literal["+", "*", "/"]
    left: Expression
    right: Expression
    coefficient: float = 1.0


@stored_as("group_statistic", "key", "column")
@dataclass(frozen=True)
class GroupStatistic:
    """The mean of `column` over the training rows with the same key or, if `column` is None, their count."""

    key: Key
    column: int | None = None


type Expression = int | Operation | GroupStatistic  # an integer is a column

OPERATORS = {"+": np.add, "*": np.multiply, "/": np.divide}


def count_operands(expression: Expression) -> int:
    if isinstance(expression, Operation):
        return count_operands(expression.left) + count_operands(expression.right)
    return 1


def format_key(key: Key, column_names: Sequence[str]) -> str:
    return ", ".join(
        column_names[key_column.column] + (" (binned)" if key_column.is_binned else "") for key_column in key
    )


def format_expression(expression: Expression, column_names: Sequence[str]) -> str:
    """Return `expression` in infix notation."""

    def format_operand(operand: Expression) -> str:
        text = format_expression(operand, column_names)
        return f"({text})" if isinstance(operand, Operation) else text

    if isinstance(expression, int):
        return column_names[expression]
    if isinstance(expression, GroupStatistic):
        statistic = "count(" if expression.column is None else f"mean({column_names[expression.column]} "
        return f"{statistic}by {format_key(expression.key, column_names)})"
    operator = "-" if expression.coefficient < 0 else expression.operator
    factor = "" if abs(expression.coefficient) == 1 else f"{abs(expression.coefficient):g} * "
    return f"{format_operand(expression.left)} {operator} {factor}{format_operand(expression.right)}"


def find_key_indices(known_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the index of each of `keys` in the sorted `known_keys`, or `len(known_keys)` if it is absent."""
    indices = np.searchsorted(known_keys, keys)
    if not len(known_keys):
        return indices
    return np.where(known_keys.take(indices, mode="clip") == keys, indices, len(known_keys))


@stored_as("expression_state", "key_values", "statistics")
class ExpressionState:
    """What expressions need from the training rows. It uses no label."""

    def __init__(self) -> None:
        self.key_values: dict[KeyColumn, np.ndarray] = {}  # the sorted frequent values, or the bin edges
        # The sorted keys and their statistics. One more statistic, at the end, is for all other keys.
        self.statistics: dict[GroupStatistic, tuple[np.ndarray, np.ndarray]] = {}


class ExpressionEvaluator:
    """Evaluates expressions on one table, and caches their values.

    State that `state` lacks is fitted on this table, so the training rows must evaluate each expression first.
    """

    def __init__(self, table: Table, state: ExpressionState) -> None:
        self.table = table
        self.state = state
        self.values: dict[Expression, np.ndarray] = {}
        self.codes: dict[KeyColumn, np.ndarray] = {}

    def evaluate_all(self, expressions: Sequence[Expression]) -> np.ndarray:
        """Return an array of shape (rows, expressions), in which undefined and overflowing values are missing."""
        with np.errstate(all="ignore"):
            values = np.array([self.evaluate(expression) for expression in expressions], np.float32)
        values = values.reshape(len(expressions), len(self.table)).T
        return np.where(np.abs(values) <= MAX_MAGNITUDE, values, np.nan)

    def evaluate(self, expression: Expression) -> np.ndarray:
        if (values := self.values.get(expression)) is None:
            values = self.values[expression] = self._compute_values(expression)
        return values

    def compute_keys(self, key: Key) -> np.ndarray:
        """Return an integer for each row that identifies its group."""
        keys = self._encode_column(key[0])
        for key_column in key[1:]:
            codes = self._encode_column(key_column)
            keys = keys * (len(self.state.key_values[key_column]) + 1) + codes
        return keys

    def _compute_values(self, expression: Expression) -> np.ndarray:
        if isinstance(expression, int):
            numeric_count = self.table.numbers.shape[1]
            if expression < numeric_count:
                return self.table.numbers[:, expression].copy()  # a contiguous array is faster to reuse
            return self.table.categories[:, expression - numeric_count].astype(np.float32)
        if isinstance(expression, Operation):
            right = self.evaluate(expression.right)
            if expression.coefficient != 1:
                right = expression.coefficient * right
            return OPERATORS[expression.operator](self.evaluate(expression.left), right)
        keys = self.compute_keys(expression.key)
        if expression not in self.state.statistics:
            self.state.statistics[expression] = self._fit_statistic(expression, keys)
        known_keys, statistics = self.state.statistics[expression]
        return statistics[find_key_indices(known_keys, keys)]

    def _encode_column(self, key_column: KeyColumn) -> np.ndarray:
        if (codes := self.codes.get(key_column)) is None:
            values = self.evaluate(key_column.column)
            if key_column not in self.state.key_values:
                self.state.key_values[key_column] = (
                    _fit_bin_edges(values) if key_column.is_binned else _find_frequent_values(values)
                )
            key_values = self.state.key_values[key_column]
            codes = (
                np.searchsorted(key_values, values) if key_column.is_binned else find_key_indices(key_values, values)
            )
            self.codes[key_column] = codes
        return codes

    def _fit_statistic(self, statistic: GroupStatistic, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = np.ones(len(keys)) if statistic.column is None else self.evaluate(statistic.column)
        is_present = ~np.isnan(values)
        known_keys, codes, counts = np.unique(keys[is_present], return_inverse=True, return_counts=True)
        if statistic.column is None:
            default, statistics = MIN_GROUP_ROWS - 1.0, counts
        else:
            default = values[is_present].sum(dtype=float) / max(counts.sum(), 1)
            statistics = (np.bincount(codes, values[is_present]) + default) / (counts + 1)
        is_frequent = counts >= MIN_GROUP_ROWS
        return known_keys[is_frequent], np.append(statistics[is_frequent], default).astype(np.float32)


def _fit_bin_edges(values: np.ndarray) -> np.ndarray:
    """Return the inner quantiles, and infinity, after which missing values sort."""
    quantiles = compute_quantiles(values[:, None], np.linspace(0, 1, KEY_BIN_COUNT + 1)[1:-1])
    return np.unique(np.append(quantiles, np.float32(np.inf)))


def _find_frequent_values(values: np.ndarray) -> np.ndarray:
    distinct_values, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    most_frequent = np.argsort(-counts, kind="stable")[:MAX_KEY_VALUES]
    return np.sort(distinct_values[most_frequent[counts[most_frequent] >= MIN_GROUP_ROWS]])
