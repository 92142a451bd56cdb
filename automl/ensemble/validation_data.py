"""The rows that a newly fitted model keeps in memory for calibration and diagnostics. They are never saved."""

import pickle
from dataclasses import dataclass, replace

import numpy as np

from automl.ensemble.predictor import Predictor
from automl.metrics.scorer import Scorer
from search_spaces.core.subsampling import draw_subsample
from search_spaces.table import Table

MAX_IMPORTANCE_ROWS = 2000


@dataclass(frozen=True)
class FoldData:
    """Some validation rows of one fold, and the members' pipelines that were fitted without them."""

    table: Table
    scorer: Scorer
    pipelines: dict[int, bytes]  # keyed by trial number

    def load_predictor(self, final_predictor: Predictor) -> Predictor:
        """Return `final_predictor` with this fold's pipelines as its members."""
        return replace(
            final_predictor,
            pipelines={number: (pickle.loads(pipeline),) for number, pipeline in self.pipelines.items()},
        )


@dataclass(frozen=True)
class ValidationData:
    table: Table  # the validation rows, without repeats
    scorer: Scorer
    predictions: np.ndarray  # out-of-fold predictions of an ensemble that was selected on other rows
    selection_bias_fraction: float  # the fraction of the gain over the baseline that is selection bias
    blocks: np.ndarray
    is_ordered_by_time: bool  # the blocks are consecutive periods
    training_table: Table  # a subsample of the training rows
    folds: tuple[FoldData, ...]


def subsample_rows(scorer: Scorer, row_count: int) -> tuple[np.ndarray, Scorer]:
    """Return the indices of up to `row_count` random rows that include the rare classes, and a scorer of them."""
    indices, weight_factors = draw_subsample(scorer.y, scorer.metric.loss, row_count, np.random.default_rng(0))
    subsample = scorer[indices]
    # A user's function need not take weights, unless the dataset has them.
    takes_weights = scorer.metric.is_named or np.ptp(scorer.weights)
    return indices, replace(subsample, weights=subsample.weights * weight_factors) if takes_weights else subsample
