"""Kernel ridge regression for long tables: one small model for each k-means cell, trained on overlapping rows."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from scipy import linalg

from search_spaces import Float, Int, Needs, Problem, Stage, component
from search_spaces.component import SMOOTH_LEARNER_STEPS
from search_spaces.core.state import stored_as
from search_spaces.models.distance_metric import iter_squared_distances
from search_spaces.models.kernel_ridge import (
    MIN_NYSTROEM_ROWS,
    Bandwidth,
    ImportanceExponent,
    Kernel,
    KernelRidge,
    L2Penalty,
    RFMIterations,
)
from search_spaces.models.microaggregation import (
    CLUSTER_SIZE,
    build_cluster_matrix,
    compute_cluster_means,
    partition_rows,
)
from search_spaces.parts import Learner, Stopping
from search_spaces.table import Sample, Table

MAX_ROWS = 100_000
MAX_COLUMNS = 100
MAX_CALIBRATION_ROWS = 1000
MAX_WHITENING_ROWS = 5000
WHITENING_RIDGE = 0.003  # added to each eigenvalue of the covariance
LLOYD_ITERATIONS = 3
PAST_DEADLINE_CELL_ROWS = 150
MIN_CELL_ROWS = 30  # the centroid and the centers of a smaller cell could together reveal a row
MAX_OUTPUTS = 20


@stored_as("local_kernel_ridge", "whitening", "centroids", "center_indices", "intercepts")
class LocalKernelRidge(KernelRidge):
    """Each cell has a Nyström model of the `cell_rows` rows closest to it, about twice as many as it contains.

    The columns are first whitened partially: `whitening_exponent` is 0 for no whitening, and 0.5 for full whitening.
    """

    def __init__(
        self, cell_rows: int, whitening_exponent: float, allow_training_rows: bool, **hyperparameters: Any
    ) -> None:
        super().__init__(**hyperparameters)
        self.cell_rows = cell_rows
        self.whitening_exponent = whitening_exponent
        self.allow_training_rows = allow_training_rows

    def fit(self, train: Sample, stopping: Stopping) -> None:
        train = train.subsample(MAX_ROWS)
        self.whitening = _fit_whitening(train.subsample(MAX_WHITENING_ROWS).table, self.whitening_exponent)
        shuffled = self._initialize_state(replace(train, table=self._whiten_table(train.table)), len(train))
        holdout_count = min(MAX_CALIBRATION_ROWS, len(train) // 5) if self.loss.is_classification else 0
        holdout = shuffled[len(train) - holdout_count :]
        train = shuffled[: len(train) - holdout_count]
        x = self.centers = self.centers[: len(train)]
        if not self.allow_training_rows:
            self.centers = compute_cluster_means(x, build_cluster_matrix(x))
        self.centroids = _fit_centroids(x, max_cell_rows=self.cell_rows * 2 // 3)
        row_distances = _compute_excess_distances(x, self.centroids)
        center_distances = _compute_excess_distances(self.centers, self.centroids)

        self.center_indices = []
        solutions = []
        for cell in range(len(self.centroids)):
            member_count = np.count_nonzero(row_distances[:, cell] == 0)
            row_count = int(np.clip(1.3 * member_count, self.cell_rows, 2 * self.cell_rows))
            if stopping.is_past_deadline():
                row_count = PAST_DEADLINE_CELL_ROWS
            rows = np.argsort(row_distances[:, cell], kind="stable")[:row_count]
            center_count = len(rows) // (2 if self.allow_training_rows else CLUSTER_SIZE) + 1
            self.center_indices.append(np.argsort(center_distances[:, cell], kind="stable")[:center_count])
            solutions.append(self._solve_cell(cell, x[rows], train.y[rows] - self.mean, train.weights[rows]))
        self.intercepts = np.array([intercept for intercept, _ in solutions])
        self.coefficients = np.zeros((len(solutions), max(map(len, self.center_indices)), train.y.shape[1]))
        for cell, (_, coefficients) in enumerate(solutions):
            self.coefficients[cell, : len(coefficients)] = coefficients
        if holdout_count:
            inverse_temperature = self._fit_inverse_temperature(holdout, self._compute_scores(holdout.table))
            self.coefficients *= inverse_temperature
            self.intercepts *= inverse_temperature

    def predict(self, table: Table) -> np.ndarray:
        return super().predict(self._whiten_table(table))

    def _compute_scores(self, table: Table) -> np.ndarray:
        x = self._embed_rows(table)
        cells = _compute_excess_distances(x, self.centroids).argmin(axis=1)
        scores = self.intercepts[cells]
        for cell in np.unique(cells):
            features = self._compute_cell_kernel(cell, x[cells == cell])
            scores[cells == cell] += features @ self.coefficients[cell, : features.shape[1]]
        return scores

    def _solve_cell(
        self, cell: int, x: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the intercept and the coefficients of the cell's model."""
        intercept = weights @ y / weights.sum()
        sqrt_weights = np.sqrt(weights)[:, None]
        features = self._compute_cell_kernel(cell, x) * sqrt_weights
        gram = features.T @ features
        gram += self.l2 * self._compute_cell_kernel(cell, self.centers[self.center_indices[cell]].astype(float))
        gram[np.diag_indices(len(gram))] += 1e-3 * self.l2 + 1e-6
        moments = features.T @ ((y - intercept) * sqrt_weights)
        return intercept, linalg.cho_solve(linalg.cho_factor(gram, check_finite=False), moments, check_finite=False)

    def _compute_cell_kernel(self, cell: int, x: np.ndarray) -> np.ndarray:
        centroid = self.centroids[cell]  # as the origin, it keeps short distances accurate in float32
        blocks = self._iter_kernel_blocks(x - centroid, self.centers[self.center_indices[cell]] - centroid)
        return np.vstack([block for _, block in blocks], dtype=float)

    def _whiten_table(self, table: Table) -> Table:
        return replace(table.with_numbers(_get_dense_matrix(table) @ self.whitening), sparse=None)


def _get_dense_matrix(table: Table) -> np.ndarray:
    """Return the columns without the sparse block that one-hot encoding of many categories adds."""
    return replace(table, sparse=None).to_matrix()


def _fit_whitening(table: Table, exponent: float) -> np.ndarray:
    """Return the symmetric (ZCA) matrix, which keeps each output close to one column."""
    eigenvalues, eigenvectors = np.linalg.eigh(np.atleast_2d(np.cov(_get_dense_matrix(table).T, ddof=0)))
    return (eigenvectors * (np.maximum(eigenvalues, 0) + WHITENING_RIDGE) ** -exponent) @ eigenvectors.T


def _fit_centroids(x: np.ndarray, max_cell_rows: int) -> np.ndarray:
    """Return k-means centroids, initialized by recursive bisection. Each is the mean of several rows."""
    centroids = np.array([x[rows].mean(axis=0) for rows in partition_rows(x, np.arange(len(x)), max_cell_rows)])
    for _ in range(LLOYD_ITERATIONS):
        cells = _compute_excess_distances(x, centroids).argmin(axis=1)
        large_cells = np.flatnonzero(np.bincount(cells) >= min(MIN_CELL_ROWS, len(x)))
        centroids = np.array([x[cells == cell].mean(axis=0) for cell in large_cells])
    return centroids


def _compute_excess_distances(x: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """Return each row's squared distance to each centroid, less that to its closest centroid."""
    distances = np.vstack([block for _, block in iter_squared_distances(x, centroids)])
    return distances - distances.min(axis=1, keepdims=True)


def _is_applicable(problem: Problem) -> bool:
    is_dense = not (problem.sparse or problem.media)
    is_narrow = problem.columns <= MAX_COLUMNS and problem.outputs <= MAX_OUTPUTS
    return problem.rows >= MIN_NYSTROEM_ROWS and is_dense and is_narrow and not problem.is_asymmetric_quantile


@component(
    Stage.MODEL, needs=Needs(scaled=True), suits=_is_applicable, starts_with=SMOOTH_LEARNER_STEPS, order=6.5, cost=1.2
)
def local_kernel_ridge(
    problem: Problem,
    cell_rows: Annotated[int, Int(600, 4000, log=True)] = 1800,
    whitening: Annotated[float, Float(0, 0.5)] = 0.25,
    kernel: Kernel = "laplace",
    bandwidth: Bandwidth = 4.0,
    l2: L2Penalty = 0.02,
    importance_exponent: ImportanceExponent = 0.4,
    rfm_iterations: RFMIterations = 1,
) -> Learner:
    return LocalKernelRidge(
        cell_rows=cell_rows,
        whitening_exponent=whitening,
        allow_training_rows=problem.allow_training_rows,
        kernel=kernel,
        bandwidth=bandwidth,
        l2=l2,
        importance_exponent=importance_exponent,
        rfm_iterations=rfm_iterations,
    )
