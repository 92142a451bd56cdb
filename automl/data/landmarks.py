"""Landmarking meta-features: the scores of two very fast learners, which characterize a dataset beyond its shape."""

import numpy as np

from search_spaces.table import Sample

# These limits bound the running time.
MAX_ROW_COUNT = 600
MAX_NUMERIC_COLUMNS = 100
MAX_CATEGORICAL_COLUMNS = 20
MAX_OUTPUT_COUNT = 20
BUCKET_COUNT = 8  # the number of one-hot columns for each categorical column

MAX_Z_SCORE = 4
RIDGE_PENALTY = 20
NEIGHBOR_COUNT = 7


def compute_landmarks(sample: Sample) -> tuple[float, float]:
    """Return the leave-one-out R² of ridge regression and of k-nearest neighbors, clipped at 0."""
    row_count = min(len(sample), MAX_ROW_COUNT)
    rows = np.sort(np.random.default_rng(0).choice(len(sample), row_count, replace=False))
    column_step = sample.table.numbers.shape[1] // MAX_NUMERIC_COLUMNS + 1
    numbers = _standardize_columns(sample.table.numbers[rows, ::column_step])
    one_hot = sample.table.categories[rows, :MAX_CATEGORICAL_COLUMNS, None] % BUCKET_COUNT == np.arange(BUCKET_COUNT)
    x = np.hstack([numbers, one_hot.reshape(row_count, -1)])
    x = x - x.mean(axis=0)
    y = _standardize_columns(sample.y[rows, :MAX_OUTPUT_COUNT])
    y -= y.mean(axis=0)
    if row_count <= NEIGHBOR_COUNT or not x.size or not y.any():
        return 0.0, 0.0
    return _compute_r2(_compute_ridge_residuals(x, y), y), _compute_r2(_compute_neighbor_residuals(x, y), y)


def _standardize_columns(columns: np.ndarray) -> np.ndarray:
    """Return clipped z-scores, with 0 for missing values and constant columns."""
    masked_columns = np.ma.masked_invalid(columns.astype(float))
    if not masked_columns.size:
        return masked_columns.data
    z_scores = (masked_columns - masked_columns.mean(axis=0)) / masked_columns.std(axis=0)
    return np.clip(z_scores.filled(0), -MAX_Z_SCORE, MAX_Z_SCORE)


def _compute_ridge_residuals(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    pseudoinverse = np.linalg.solve(x.T @ x + RIDGE_PENALTY * np.eye(x.shape[1]), x.T)
    leverages = np.einsum("ij,ji->i", x, pseudoinverse)
    return (y - x @ (pseudoinverse @ y)) / (1 - leverages)[:, None]


def _compute_neighbor_residuals(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    distances = np.square(x).sum(axis=1) - 2 * x @ x.T  # squared distances, omitting a constant term in each row
    np.fill_diagonal(distances, np.inf)
    neighbor_indices = np.argpartition(distances, NEIGHBOR_COUNT, axis=1)[:, :NEIGHBOR_COUNT]
    return y - y[neighbor_indices].mean(axis=1)


def _compute_r2(residuals: np.ndarray, centered_y: np.ndarray) -> float:
    r2 = 1 - np.square(residuals).sum() / np.square(centered_y).sum()
    return round(max(float(r2), 0), 2)
