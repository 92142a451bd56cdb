"""The fitted part of a model, which maps encoded rows to predictions."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from automl.ensemble.calibration import WeightedEnsemble
from automl.ensemble.residual_scale import ResidualScaleModel
from automl.extras import explain_missing_extras
from automl.limits import get_allotted_cores
from automl.threads import limit_native_threads_if_alone
from search_spaces.core.state import stored_as
from search_spaces.pipeline import Pipeline
from search_spaces.table import Table

MAX_CHUNK_ROWS = 4096  # the number of rows that are predicted at once, which bounds memory
MAX_SINGLE_THREAD_ROWS = 256


@stored_as("predictor", "pipelines", "ensemble", "thread_count", "residual_scale_model")
@dataclass(frozen=True)
class Predictor:
    pipelines: dict[int, tuple[Pipeline, ...]]  # each member's refit or fold models, by trial number
    ensemble: WeightedEnsemble
    thread_count: int
    residual_scale_model: ResidualScaleModel | None = None

    def predict(self, table: Table) -> np.ndarray:
        if table.media:  # encoding dominates the time, and uses the threads itself
            starts = range(0, len(table), MAX_CHUNK_ROWS)
            return np.vstack([self._predict_media(table[start : start + MAX_CHUNK_ROWS]) for start in starts])
        if len(table) <= MAX_SINGLE_THREAD_ROWS:
            return self._predict_chunk(table)
        thread_count = self._count_usable_threads()
        chunk_size = min(MAX_CHUNK_ROWS, math.ceil(len(table) / thread_count))

        def predict_chunk_at(start: int) -> np.ndarray:
            return self._predict_chunk(table[start : start + chunk_size])

        # BLAS threads would compete with the pool's.
        with limit_native_threads_if_alone(), ThreadPoolExecutor(thread_count) as pool:
            return np.vstack(list(pool.map(predict_chunk_at, range(0, len(table), chunk_size))))

    def compute_mean_rounds(self, trial_number: int) -> int | None:
        """Return the mean round count of a member's pipelines, or None if its learner is not iterative."""
        return round(np.mean([pipeline.learner.rounds or 0 for pipeline in self.pipelines[trial_number]])) or None

    def precompute_media_features(self, table: Table) -> Table:
        """Return `table` with its media encoded, for rows that will be predicted many times."""
        if not table.media:
            return table
        columns = tuple(replace(media.compact(), thread_count=self._count_usable_threads()) for media in table.media)
        self._predict_chunk(replace(table, media=columns))
        for media in columns:
            _, first_row_of_item = np.unique(media.item_indices, return_index=True)
            for encoder, row_features in media.row_features.items():
                media.shared_features[encoder] = encoder, row_features[first_row_of_item]
        return replace(table, media=columns)

    def _count_usable_threads(self) -> int:
        return min(self.thread_count, get_allotted_cores())

    def _predict_media(self, table: Table) -> np.ndarray:
        columns = tuple(replace(media, thread_count=self._count_usable_threads()) for media in table.media)
        with explain_missing_extras({media.modality for media in columns}):
            return self._predict_chunk(replace(table, media=columns))

    def _predict_chunk(self, table: Table) -> np.ndarray:
        step_outputs: dict[str, Table] = {}  # shared by the pipelines that have the same steps
        member_predictions = {
            number: np.mean([pipeline.predict(table, step_outputs) for pipeline in pipelines], axis=0)
            for number, pipelines in self.pipelines.items()
        }
        return self.ensemble.predict(member_predictions)
