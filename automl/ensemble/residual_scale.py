"""A model of the absolute error of a regression, which makes conformal intervals locally adaptive."""

from dataclasses import dataclass, replace

import numpy as np

from search_spaces.core.losses import Poisson
from search_spaces.core.state import stored_as
from search_spaces.models.lightgbm import LightGBMLearner
from search_spaces.parts import Stopping
from search_spaces.table import Sample, Table

MAX_COLUMNS = 200  # applies separately to the numeric and the categorical columns
FOLD_COUNT = 4
MIN_RELATIVE_SCALE = 0.1  # this fraction of the mean absolute error is added to every scale, so none is near zero


@stored_as("residual_scale_model", "boosters", unit="mean_error")
@dataclass(frozen=True)
class ResidualScaleModel:
    boosters: tuple[LightGBMLearner, ...]  # one per fold; they predict the absolute error relative to `mean_error`
    mean_error: np.ndarray

    def predict(self, table: Table, predictions: np.ndarray) -> np.ndarray:
        """Return the expected absolute error of `predictions` for the rows of `table`."""
        if not len(table):
            return predictions
        inputs = _build_inputs(table, predictions, self.mean_error)
        fold_scales = [booster.predict(inputs) for booster in self.boosters] or [np.ones_like(predictions)]
        return (np.mean(fold_scales, axis=0) + MIN_RELATIVE_SCALE) * self.mean_error


def fit_residual_scale_model(
    table: Table, predictions: np.ndarray, residuals: np.ndarray, *, weights: np.ndarray, blocks: np.ndarray
) -> tuple[ResidualScaleModel, np.ndarray]:
    """Return the model, and the out-of-fold scale of each row."""
    errors = np.abs(residuals)
    mean_error = errors.mean(axis=0) + 1e-300
    relative_errors = (errors / mean_error + 1e-3).astype(np.float32)
    sample = Sample(_build_inputs(table, predictions, mean_error), relative_errors, weights, Poisson())
    round_count = int(np.clip(len(sample) / 40, 8, 60))
    row_folds = blocks % FOLD_COUNT
    boosters = []
    relative_scales = np.ones_like(errors)
    for fold in np.unique(row_folds) if np.ptp(row_folds) else ():
        is_held_out = row_folds == fold
        booster = LightGBMLearner(learning_rate=0.12, num_leaves=6, min_data_in_leaf=25, max_bin=63)
        booster.fit(sample[~is_held_out], Stopping(rounds=round_count))
        relative_scales[is_held_out] = booster.predict(sample.table[is_held_out])
        boosters.append(booster)
    return ResidualScaleModel(tuple(boosters), mean_error), (relative_scales + MIN_RELATIVE_SCALE) * mean_error


def _build_inputs(table: Table, predictions: np.ndarray, mean_error: np.ndarray) -> Table:
    table = replace(table, categories=table.categories[:, :MAX_COLUMNS], sparse=None, media=())
    return table.with_numbers(predictions / mean_error, table.numbers[:, :MAX_COLUMNS])
