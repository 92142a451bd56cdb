"""Permutation importance of the user's columns, on rows that the members were not trained on."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from automl.data.columns import MEDIA_KINDS, NUMERIC_KINDS, Kind
from automl.data.schema import Schema
from automl.ensemble.jackknife import compute_replicates, compute_standard_error
from automl.ensemble.predictor import Predictor
from automl.ensemble.validation_data import MAX_IMPORTANCE_ROWS, subsample_rows
from automl.metrics.scorer import Scorer
from search_spaces.table import Table

TARGET_SECONDS = 2
MAX_MEDIA_ROWS = 300
MIN_ROWS = 200
MAX_REPEATS = 5
JACKKNIFE_BLOCK_COUNT = 5
MAX_GROUPS = 64  # more columns than this are permuted in groups, and the most important groups are then bisected
NO_COLUMNS = np.empty(0, int)


@dataclass(frozen=True)
class HoldOut:
    """A predictor, and labeled rows that it was not trained on."""

    predictor: Predictor
    table: Table
    scorer: Scorer

    def draw_subsample(self, row_count: int) -> HoldOut:
        indices, scorer = subsample_rows(self.scorer, row_count)
        return HoldOut(self.predictor, self.table[indices], scorer)


def compute_importance(schema: Schema, hold_outs: Sequence[HoldOut]) -> pd.DataFrame:
    """Return each column's importance and its standard error, in descending order."""
    names = _list_column_names(schema)
    permuter = _ColumnPermuter(schema, hold_outs, evaluation_count=min(len(names), 2 * MAX_GROUPS))
    initial_groups = np.array_split(np.arange(len(names)), min(len(names), MAX_GROUPS))
    score_drops = {tuple(group): permuter.measure_score_drop(group) for group in initial_groups}
    for _ in range(2 * MAX_GROUPS):
        divisible_groups = [group for group in score_drops if len(group) > 1]
        if not divisible_groups or time.monotonic() > permuter.deadline:
            break
        group = max(divisible_groups, key=score_drops.__getitem__)
        del score_drops[group]
        score_drops |= {tuple(half): permuter.measure_score_drop(half) for half in np.array_split(np.array(group), 2)}
    rows = []
    for group, (score_drop, error) in score_drops.items():
        rows += [(names[index], score_drop / len(group), error if len(group) == 1 else np.nan) for index in group]
    frame = pd.DataFrame(rows, columns=["column", "importance", "std"])
    return frame.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _list_column_names(schema: Schema) -> list[str]:
    """Return the names of the numeric, categorical, media and sparse columns. All series are one media column."""
    numeric_names = [column.name for column in schema.used_columns if column.kind in NUMERIC_KINDS]
    categorical_names = [column.name for column in schema.list_columns(Kind.CATEGORY)]
    media_names = [column.name for column in schema.used_columns if column.kind in MEDIA_KINDS]
    series_names = [column.name for column in schema.list_columns(Kind.SERIES)]
    if len(series_names) > 1:
        media_names = [*(name for name in media_names if name not in series_names), ", ".join(series_names)]
    return [*numeric_names, *categorical_names, *media_names, *map(str, range(schema.sparse_column_count))]


class _ColumnPermuter:
    """Measures score drops, on a subsample of the hold-outs.

    The row and repeat counts are chosen so that `evaluation_count` measurements take about `TARGET_SECONDS`.
    """

    def __init__(self, schema: Schema, hold_outs: Sequence[HoldOut], evaluation_count: int) -> None:
        self.is_date = np.array(
            [column.kind is Kind.DATE for column in schema.used_columns if column.kind in NUMERIC_KINDS], bool
        )
        max_rows = MAX_MEDIA_ROWS if hold_outs[0].table.media else MAX_IMPORTANCE_ROWS
        subsamples = [hold_out.draw_subsample(max_rows // len(hold_outs)) for hold_out in hold_outs]
        self.hold_outs = [
            replace(hold_out, table=hold_out.predictor.precompute_media_features(hold_out.table))
            for hold_out in subsamples
        ]
        self.scorer = self._combine_scorers()
        start = time.monotonic()
        self._predict_permuted(NO_COLUMNS, seed=0)
        repeats_in_budget = TARGET_SECONDS / evaluation_count / (time.monotonic() - start)
        if repeats_in_budget < 1:
            max_rows = max(int(repeats_in_budget * len(self.scorer)), MIN_ROWS)
            self.hold_outs = [hold_out.draw_subsample(max_rows // len(hold_outs)) for hold_out in self.hold_outs]
            self.scorer = self._combine_scorers()
        self.repeat_count = int(np.clip(repeats_in_budget, 1, MAX_REPEATS))
        self.original_output = self._predict_permuted(NO_COLUMNS, seed=0)
        self.deadline = time.monotonic() + 1.5 * TARGET_SECONDS

    def measure_score_drop(self, column_indices: np.ndarray) -> tuple[float, float]:
        """Return how much the score worsens when these columns are permuted together, and the standard error."""
        permuted_outputs = [self._predict_permuted(column_indices, seed) for seed in range(self.repeat_count)]
        sign = 1 if self.scorer.metric.greater_is_better else -1

        def compute_score_drop(rows: np.ndarray | slice) -> float:
            scorer = self.scorer[rows]
            permuted_score = float(np.mean([scorer.score_formatted(output[rows]) for output in permuted_outputs]))
            return sign * (scorer.score_formatted(self.original_output[rows]) - permuted_score)

        replicates = compute_replicates(compute_score_drop, np.arange(len(self.scorer)) % JACKKNIFE_BLOCK_COUNT)
        return compute_score_drop(slice(None)), compute_standard_error(replicates)

    def _combine_scorers(self) -> Scorer:
        scorers = [hold_out.scorer for hold_out in self.hold_outs]
        y = np.vstack([scorer.y for scorer in scorers])
        return Scorer(scorers[0].metric, y, np.hstack([scorer.weights for scorer in scorers]))

    def _predict_permuted(self, column_indices: np.ndarray, seed: int) -> np.ndarray:
        """Return the predictions for all hold-outs, in the form that the metric takes."""
        predictions = [
            hold_out.predictor.predict(self._permute_columns(hold_out.table, column_indices, seed))
            for hold_out in self.hold_outs
        ]
        decision_rule = self.hold_outs[0].predictor.ensemble.decision_rule
        return self.scorer.format_predictions(np.vstack(predictions), decision_rule)

    def _permute_columns(self, table: Table, column_indices: np.ndarray, seed: int) -> Table:
        permuted_table = table[np.random.default_rng(seed).permutation(len(table))]
        boundaries = np.cumsum([table.numbers.shape[1], table.categories.shape[1], len(table.media)])
        column_count = boundaries[-1] + (0 if table.sparse is None else table.sparse.shape[1])
        is_permuted = np.isin(np.arange(column_count), column_indices)
        numeric_mask, categorical_mask, media_mask, sparse_mask = np.split(is_permuted, boundaries)
        sparse_columns = table.sparse
        if sparse_columns is not None:
            column_selector = sparse.diags(sparse_mask.astype(np.float32))
            sparse_columns = sparse_columns + (permuted_table.sparse - sparse_columns) @ column_selector
        return replace(
            table,
            numbers=np.where(numeric_mask, permuted_table.numbers, table.numbers),
            categories=np.where(categorical_mask, permuted_table.categories, table.categories),
            dates=np.where(numeric_mask[self.is_date], permuted_table.dates, table.dates),
            media=tuple((permuted_table if mask else table).media[index] for index, mask in enumerate(media_mask)),
            sparse=sparse_columns,
        )
