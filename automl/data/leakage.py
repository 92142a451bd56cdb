"""Detection of target leakage: a single column that predicts the target almost perfectly."""

from itertools import compress

import numpy as np

from automl.data.schema import Schema
from search_spaces.core.losses import Softmax
from search_spaces.table import Sample

MIN_ROW_COUNT = 50
MAX_ROW_COUNT = 2000
MAX_TARGET_COUNT = 5
CHUNK_COLUMN_COUNT = 500
MAX_RESIDUAL_VARIANCE = 0.02  # a column leaks if it leaves at most this variance in a standardized target
# The minimum fraction of adjacent row pairs that can be compared. A column of mostly unique categories has fewer.
MIN_COMPARABLE_FRACTION = 0.9


def detect_target_leakage(sample: Sample, schema: Schema) -> list[str]:
    """Return the names of the columns that each predict a target almost perfectly."""
    rng = sample.create_rng()
    sample = sample[rng.permutation(len(sample))[:MAX_ROW_COUNT]]
    if len(sample) < MIN_ROW_COUNT:
        return []
    if isinstance(sample.loss, Softmax):
        targets = [sample.y @ rng.normal(size=sample.y.shape[1])]  # a random number for each class
    else:
        targets = list(sample.y.T[:MAX_TARGET_COUNT])
    targets = [((y - y.mean()) / y.std()).astype(np.float32) for y in targets if np.ptp(y)]

    is_leaking: list[bool] = []
    for columns, is_numeric in ((sample.table.numbers, True), (sample.table.categories, False)):
        for start in range(0, columns.shape[1], CHUNK_COLUMN_COUNT):
            is_leaking += _find_leaking_columns(columns[:, start : start + CHUNK_COLUMN_COUNT], targets, is_numeric)
    return [column.name for column in compress(schema.dense_columns, is_leaking)]


def _find_leaking_columns(columns: np.ndarray, targets: list[np.ndarray], is_numeric: bool) -> list[bool]:
    """Return, for each column, whether it leaves almost no residual variance in one of `targets`.

    The variance is Rice's difference-based estimate, from rows that are adjacent when sorted by the column. In a
    categorical column, only rows of the same category are comparable.
    """
    keys = np.ascontiguousarray(columns.T)
    order = np.argsort(keys, axis=1)
    is_comparable = (np.diff(np.take_along_axis(keys, order, axis=1), axis=1) == 0) | is_numeric
    pair_counts = is_comparable.sum(axis=1)
    is_leaking = np.zeros(len(keys), bool)
    for y in targets:
        squared_differences = np.where(is_comparable, np.square(np.diff(y[order], axis=1)), 0)
        is_leaking |= squared_differences.sum(axis=1) / 2 < MAX_RESIDUAL_VARIANCE * pair_counts
    return (is_leaking & (pair_counts > MIN_COMPARABLE_FRACTION * len(columns))).tolist()
