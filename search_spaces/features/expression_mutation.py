"""Random expressions and keys, and mutations of them. Columns are sampled by their importance."""

from collections.abc import Sequence
from random import Random
from typing import Literal

import numpy as np

from search_spaces.features.expressions import (
    KEY_BIN_COUNT,
    MAX_KEY_SIZE,
    Expression,
    ExpressionEvaluator,
    GroupStatistic,
    Key,
    KeyColumn,
    Operation,
    count_operands,
)

MAX_OPERANDS = 4
GROUP_STATISTIC_PROBABILITY = 0.3  # applies to an expression without a parent
SHRINK_PROBABILITY = 0.25  # how often an operand of the parent is removed before another is added
MAX_DISTINCT_FRACTION = 0.6  # keys use only the bins of a numeric column with more distinct values per row
MAX_RANGE_ROWS = 200


class ExpressionMutator:
    """Generates offspring for the rows of `evaluator`."""

    def __init__(self, evaluator: ExpressionEvaluator, rng: Random, uses_group_statistics: bool) -> None:
        self.evaluator = evaluator
        self.rng = rng
        self.group_statistic_probability = GROUP_STATISTIC_PROBABILITY if uses_group_statistics else 0
        row_count, numeric_count = evaluator.table.numbers.shape
        column_count = numeric_count + evaluator.table.categories.shape[1]
        distinct_counts = [len(np.unique(evaluator.evaluate(column))) for column in range(column_count)]
        self.operand_columns = [column for column in range(numeric_count) if distinct_counts[column] > 2]
        self.exact_key_columns = [
            KeyColumn(column)
            for column, count in enumerate(distinct_counts)
            if count > 1 and (column >= numeric_count or count < MAX_DISTINCT_FRACTION * row_count)
        ]
        binned_columns = [column for column in range(numeric_count) if distinct_counts[column] > KEY_BIN_COUNT]
        self.binned_key_columns = [KeyColumn(column, is_binned=True) for column in binned_columns]
        self.interdecile_ranges: dict[Expression, float] = {}
        self.set_importance(np.ones(column_count))

    def set_importance(self, importance: np.ndarray) -> None:
        weights = np.sqrt(importance / importance.sum() + 1e-3 / len(importance))
        self.operand_weights = np.cumsum(weights[self.operand_columns]).tolist()
        key_columns = self.exact_key_columns + self.binned_key_columns
        self.key_column_weights = np.cumsum([weights[key_column.column] for key_column in key_columns]).tolist()

    def mutate_expression(self, parent: Expression | None) -> Expression | None:
        """Return `parent`, or a random column, combined with another column. Return None if the draw is invalid."""
        rng = self.rng
        if not self.operand_columns:
            return None
        if parent is None and self.exact_key_columns and rng.random() < self.group_statistic_probability:
            return self._sample_group_statistic()
        left = self._sample_operand() if parent is None else parent
        if isinstance(left, Operation) and (count_operands(left) >= MAX_OPERANDS or rng.random() < SHRINK_PROBABILITY):
            left = rng.choice([left.left, left.right])
        right = self._sample_operand()
        if left == right:
            return None
        operators: Sequence[Literal["+", "*", "/"]] = ["+", "+", "+", "+", "+", "*", "/", "/"]
        operator = rng.choice(operators)
        if operator == "+":
            return Operation(operator, left, right, self._sample_coefficient(left, right))
        return Operation(operator, right, left) if rng.random() < 0.5 else Operation(operator, left, right)

    def mutate_key(self, parent: Key | None) -> Key | None:
        """Return `parent` with a column added or replaced, or a random key of one or two columns."""
        if not self.key_column_weights:
            return None
        key_columns = list(parent or self._sample_key_columns(self.rng.choice([0, 1, 1])))
        if len(key_columns) == MAX_KEY_SIZE or (len(key_columns) > 1 and self.rng.random() < 2 * SHRINK_PROBABILITY):
            key_columns.remove(self.rng.choice(key_columns))
        key_columns_by_index = {
            key_column.column: key_column for key_column in key_columns + self._sample_key_columns(1)
        }
        key = tuple(sorted(key_columns_by_index.values()))
        is_single_bin = len(key) == 1 and key[0].is_binned  # any learner can represent its effect
        return None if is_single_bin else key

    def _sample_operand(self) -> int:
        return self.rng.choices(self.operand_columns, cum_weights=self.operand_weights)[0]

    def _sample_key_columns(self, count: int) -> list[KeyColumn]:
        return self.rng.choices(
            self.exact_key_columns + self.binned_key_columns, cum_weights=self.key_column_weights, k=count
        )

    def _sample_group_statistic(self) -> Expression:
        """Return a group's row count, a column's group mean, or the column's deviation from that mean."""
        exact_weights = self.key_column_weights[: len(self.exact_key_columns)]
        key_columns = self.rng.choices(self.exact_key_columns, cum_weights=exact_weights, k=self.rng.choice([1, 1, 2]))
        key = tuple(sorted(set(key_columns)))
        column = self._sample_operand()
        mean = GroupStatistic(key, column)
        deviation = Operation("+", column, mean, coefficient=-1.0)
        options: list[Expression] = [GroupStatistic(key), mean, deviation, deviation]
        return self.rng.choice(options)

    def _sample_coefficient(self, left: Expression, right: Expression) -> float:
        """Return 1 or -1, which suit operands in the same unit, or a factor that makes their ranges similar."""
        sign = self.rng.choice([-1.0, 1.0])
        if self.rng.random() < 0.4:
            return sign
        ratio = self._get_interdecile_range(left) / self._get_interdecile_range(right) * 2 ** self.rng.uniform(-2, 1)
        return sign * float(f"{min(max(ratio, 1e-12), 1e12):.2g}")

    def _get_interdecile_range(self, expression: Expression) -> float:
        if expression not in self.interdecile_ranges:
            values = self.evaluator.evaluate(expression)[:MAX_RANGE_ROWS]
            ordered = np.sort(values[np.isfinite(values)]).tolist() or [0.0]
            interdecile_range = ordered[len(ordered) * 9 // 10] - ordered[len(ordered) // 10]
            self.interdecile_ranges[expression] = interdecile_range or 1.0
        return self.interdecile_ranges[expression]
