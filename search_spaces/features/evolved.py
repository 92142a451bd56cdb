"""The step that appends evolved expressions and target-encoded keys to a table."""

from collections.abc import Iterable, Sequence
from typing import Annotated

import numpy as np

from search_spaces import Choice, Int, Problem, Stage, component
from search_spaces.core.state import stored_as
from search_spaces.features.expression_search import GROUP_SMOOTHING, FeatureSearch
from search_spaces.features.expressions import (
    MIN_GROUP_ROWS,
    ExpressionEvaluator,
    ExpressionState,
    format_expression,
    format_key,
)
from search_spaces.features.target_encoding import MAX_OUTPUTS, TargetEncoder
from search_spaces.parts import Step
from search_spaces.pipeline import Pipeline
from search_spaces.table import Sample, Table

MIN_ROWS = 300
MAX_COLUMNS = 300
MAX_KEY_COLUMNS = 48  # the limit on the columns that keys append, one for each key and output
MAX_FORMATTED_FEATURES = 10


@stored_as("evolved_features", "features", "state", "effects", "known_keys", "is_joint")
class EvolvedFeatureGenerator(TargetEncoder):
    """Searches on the training rows only. Unless `encodes_keys`, it appends only the expressions."""

    def __init__(self, stage_count: int, encodes_keys: bool, min_key_rows: int) -> None:
        super().__init__(GROUP_SMOOTHING, is_joint=False, max_output_columns=MAX_KEY_COLUMNS, min_key_rows=min_key_rows)
        self.stage_count = stage_count
        self.encodes_keys = encodes_keys

    def learn(self, train: Sample) -> None:
        memo_key = ("evolved_features", self.stage_count)
        if memo_key not in train.fold_memo:
            train.fold_memo[memo_key] = FeatureSearch(train, self.min_key_rows).run(self.stage_count)
        survivors = train.fold_memo[memo_key]
        max_key_count = MAX_KEY_COLUMNS // min(train.y.shape[1], MAX_OUTPUTS) if self.encodes_keys else 0
        excess_keys = [feature for feature in survivors if isinstance(feature, tuple)][max_key_count:]
        self.features = [feature for feature in survivors if feature not in excess_keys]
        self.state = ExpressionState()

    def compute_keys(self, table: Table) -> list[np.ndarray]:
        evaluator = ExpressionEvaluator(table, self.state)
        return [evaluator.compute_keys(feature) for feature in self.features if isinstance(feature, tuple)]

    def _append_encodings(self, table: Table, encoded_values: np.ndarray) -> Table:
        expressions = [feature for feature in self.features if not isinstance(feature, tuple)]
        values = ExpressionEvaluator(table, self.state).evaluate_all(expressions)
        return table.with_numbers(table.numbers, values, encoded_values.reshape(len(table), -1))


def format_evolved_features(pipelines: Iterable[Pipeline], column_names: Sequence[str]) -> tuple[str, ...]:
    """Return formulas for the fittest evolved features of the first of `pipelines` that has any."""
    for pipeline in pipelines:
        for _, step in pipeline.steps[:1]:  # after another step, the columns would not have these names
            if isinstance(step, EvolvedFeatureGenerator) and step.features:
                return tuple(
                    f"mean(target by {format_key(feature, column_names)})"
                    if isinstance(feature, tuple)
                    else format_expression(feature, column_names)
                    for feature in step.features[:MAX_FORMATTED_FEATURES]
                )
    return ()


@component(
    Stage.FEATURES,
    suits=lambda problem: problem.rows >= MIN_ROWS and 1 < problem.columns <= MAX_COLUMNS and not problem.sparse,
    order=-1,
    runs_first=True,
)
def evolved_features(
    problem: Problem,
    stage_count: Annotated[int, Int(1, 6)] = 3,
    encodes_keys: Annotated[bool, Choice(False, True)] = True,
) -> Step:
    min_key_rows = 1 if problem.allow_training_rows else MIN_GROUP_ROWS
    return EvolvedFeatureGenerator(stage_count, encodes_keys, min_key_rows)
