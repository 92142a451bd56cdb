"""Selecting the rows to label: from the pool, from a stream, or by query synthesis."""

from collections import deque
from dataclasses import astuple, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances_argmin_min

from automl.active_learning.batch_selection import select_batch, select_representatives
from automl.active_learning.committee import (
    Committee,
    CommitteePlan,
    build_training_data,
    is_classification,
    search_committee_plan,
)
from automl.active_learning.features import PoolFeatures
from automl.active_learning.pool import Pool
from automl.active_learning.project import Project, ProjectState
from automl.active_learning.strategies import CLASSIFICATION_STRATEGIES, STRATEGIES, QueryCandidates
from automl.active_learning.synthesis import synthesize_variants
from automl.data.columns import Kind
from automl.data.raw_table import RawTable
from automl.errors import AutoMLError
from automl.search.options import Options
from search_spaces.table import Table

SHORTLIST_SIZE = 6000  # the number of rows that each query scores
CARRYOVER_SIZE = 1500  # this many of the previous query's most informative rows stay in the shortlist
COLD_START_LABEL_COUNT = 10  # with fewer labels, the strategy `auto` selects representative rows
STREAM_WINDOW_SIZE = 2000  # a new row is ranked against this many recently offered rows
VARIANTS_PER_QUERY = 15  # the number of candidates that are synthesized per requested row
MIN_NOVEL_DISTANCE = 2e-3  # the minimum distance in the embedding from a synthesized row to every existing row


class QuerySelector:
    def __init__(self, pool: Pool, project: Project, options: Options, strategy: str) -> None:
        self.pool = pool
        self.project = project
        self.options = options
        self.strategy = strategy
        self.rng = np.random.default_rng([options.seed, len(project.read_state().digests)])
        # The training labels and their committee.
        self.cached_committee: tuple[dict[int, Any], Committee | None] = {}, None
        self.carryover_rows = np.empty(0, int)
        self.stream_scores = deque[float](maxlen=STREAM_WINDOW_SIZE)
        self.stream_budget = 0.0  # the number of queries that `rate` still allows

    @cached_property
    def features(self) -> PoolFeatures:
        return PoolFeatures(self.pool, self.options.seed)

    def get_committee(self, state: ProjectState) -> Committee | None:
        """Return the committee for the current labels, or None if there are too few to train on."""
        labels = state.training_labels
        cached_labels, committee = self.cached_committee
        if labels != cached_labels:
            committee = self._create_committee(labels)
            self.cached_committee = labels, committee
        return committee

    def select_at_random(self, state: ProjectState, count: int) -> np.ndarray:
        return self.rng.permutation(np.flatnonzero(state.find_unqueried_rows(len(self.pool))))[:count]

    def select_from_pool(self, state: ProjectState, count: int) -> np.ndarray:
        is_unqueried = state.find_unqueried_rows(len(self.pool))
        if self.strategy == "random" or is_unqueried.sum() <= count:
            return self.select_at_random(state, count)
        encoded_rows = self.features.get_encoded_indices(is_unqueried, 2 * count)
        carryover_rows = self.carryover_rows[is_unqueried[self.carryover_rows]]
        other_rows = self.rng.permutation(encoded_rows[~np.isin(encoded_rows, carryover_rows)])
        shortlist = np.r_[carryover_rows, other_rows[: max(SHORTLIST_SIZE - len(carryover_rows), 2 * count)]]
        indices, scores = self._select_indices(self.features.take_rows(shortlist), count, state)
        self.carryover_rows = shortlist[:0] if scores is None else shortlist[_rank_descending(scores)[:CARRYOVER_SIZE]]
        return shortlist[indices]

    def select_from_stream(
        self, state: ProjectState, raw_table: RawTable, rate: float
    ) -> tuple[np.ndarray, pd.DataFrame]:
        """Return the indices of the selected rows in `raw_table`, and those rows with absolute media paths."""
        if not len(raw_table):
            return np.empty(0, int), raw_table.frame
        table = self.features.encode_raw_table(raw_table)
        scores = self._score_rows(table, state)
        if scores is None:
            scores = self.rng.random(len(table))
        self.stream_scores.extend(scores[-STREAM_WINDOW_SIZE:].tolist())
        self.stream_budget += rate * len(table)
        # Unused budget lowers the threshold, so that the query rate catches up.
        accepted_fraction = rate * max(1, self.stream_budget / max(2, rate * len(table)))
        threshold = np.quantile(self.stream_scores, max(0, 1 - accepted_fraction), method="lower")
        best_indices = _rank_descending(scores)[: int(self.stream_budget + 1e-9)]
        indices = np.sort(best_indices[scores[best_indices] >= threshold])
        self.stream_budget -= len(indices)
        frame = raw_table.frame.iloc[indices].copy()
        for kind in (Kind.IMAGE, Kind.AUDIO, Kind.VIDEO):
            selected_media = (media[indices] for media in table.media if media.modality == kind)
            for column, media in zip(self.features.schema.list_columns(kind), selected_media, strict=True):
                if any(isinstance(item, Path) for item in media.items):
                    frame[column.name] = media.items[media.item_indices]
        return indices, frame

    def synthesize_rows(self, state: ProjectState, count: int) -> pd.DataFrame:
        features = self.features
        encoded_rows = features.get_encoded_indices(np.ones(len(self.pool), bool), min_count=0)
        shortlist = self.rng.permutation(encoded_rows)[:SHORTLIST_SIZE]
        scores = self._score_rows(features.take_rows(shortlist), state)
        if scores is None:
            raise AutoMLError("there is no model yet to synthesize rows for. Call query() and teach() first.")
        uncertain_rows = self.rng.choice(shortlist[_rank_descending(scores)[: 5 * count]], VARIANTS_PER_QUERY * count)
        variants = synthesize_variants(features, uncertain_rows, shortlist, self.rng)
        table = features.encode_raw_table(replace(self.pool.raw_table, frame=variants, has_column_names=True))
        existing_points = features.embed_rows(features.take_rows([*shortlist, *range(-len(self.pool.added_rows), 0)]))
        _, distances = pairwise_distances_argmin_min(features.embed_rows(table), existing_points)
        novel_indices = np.flatnonzero(distances > MIN_NOVEL_DISTANCE)
        if not len(novel_indices):
            return variants.iloc[novel_indices]
        indices, _ = self._select_indices(table[novel_indices], count, state)
        return variants.iloc[novel_indices[indices]]

    def _create_committee(self, labels: dict[int, Any]) -> Committee | None:
        data = build_training_data(labels, self.features, self.options)
        if data is None:
            return None
        stored_plan = self.project.read_settings().get("plan")
        plan = CommitteePlan(*stored_plan) if stored_plan else None
        if plan is None or not plan.is_valid_for(data, self.features):
            plan = search_committee_plan(data, self.features, self.options)
            self.project.write_settings(plan=astuple(plan))
        return Committee(data, self.features, plan, self.options)

    def _score_rows(self, table: Table, state: ProjectState) -> np.ndarray | None:
        """Return each row's informativeness, or None if there is no committee yet."""
        committee = self.get_committee(state)
        if committee is None:
            return None
        check_strategy(self.strategy, list(state.labels.values()), self.options)
        return STRATEGIES[self.strategy](QueryCandidates(table, self.features.embed_rows, committee, self.rng))

    def _select_indices(self, table: Table, count: int, state: ProjectState) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the selected indices in `table` and, if the committee was used, the scores of all its rows."""
        features = self.features
        is_auto = self.strategy == "auto"
        is_cold_start = is_auto and len(state.training_labels) < COLD_START_LABEL_COUNT
        scores = None if is_cold_start else self._score_rows(table, state)
        if scores is not None:
            best_indices = _rank_descending(scores)[: max(500, 10 * count)]
            points = features.embed_rows(table[best_indices])
            batch = select_batch(scores[best_indices], points, count, is_diverse=is_auto, rng=self.rng)
            return best_indices[batch], scores
        if not is_auto:
            return self.rng.permutation(len(table))[:count], None
        queried_rows = [*state.labels, *state.pending][-SHORTLIST_SIZE:]
        queried_points = features.embed_rows(features.take_rows(queried_rows)) if queried_rows else np.empty(0)
        return select_representatives(features.embed_rows(table), queried_points, count, self.rng), None


def check_strategy(strategy: str, labels: list[Any], options: Options) -> None:
    if strategy in CLASSIFICATION_STRATEGIES and not is_classification(labels, options):
        raise AutoMLError(
            f"strategy={strategy!r} requires classification. For regression, use auto, committee or model_change."
        )


def _rank_descending(scores: np.ndarray) -> np.ndarray:
    return np.argsort(-scores, kind="stable")
