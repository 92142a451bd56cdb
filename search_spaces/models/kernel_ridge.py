"""Kernel ridge regression. Its centers are means of a few rows, or exact rows with `allow_training_rows`."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from scipy import linalg

from search_spaces import Choice, Float, Int, Needs, Problem, Stage, component
from search_spaces.component import SMOOTH_LEARNER_STEPS
from search_spaces.core.losses import fit_inverse_temperature
from search_spaces.core.state import stored_as
from search_spaces.models.distance_metric import DistanceMetric, iter_squared_distances
from search_spaces.models.microaggregation import CLUSTER_SIZE, build_cluster_matrix, compute_cluster_means
from search_spaces.parts import Learner, Stopping
from search_spaces.table import Matrix, Sample, Table, compute_squared_norms

MAX_EXACT_ROWS = 5500  # the cost of an exact fit is cubic in the row count
MIN_NYSTROEM_ROWS = 8000  # the dataset size from which `nystroem` replaces `kernel_ridge`
GRAM_BLOCK_ROWS = 256
BATCH_ROWS = 2048  # the number of rows that are added to the normal equations at once
MAX_DISTANCE = 30  # a larger distance gives subnormal products, which are slow
INVERSE_TEMPERATURE_BOUNDS = (1, 60)


@stored_as(
    "kernel_ridge",
    "kernel",
    "loss",
    "coefficients",
    "mean",
    "offset",
    "metric",
    "bandwidth",
    "centers",
)
class KernelRidge(Learner):
    """Exact kernel ridge regression under a learned metric. For classification, its scores are calibrated."""

    def __init__(
        self, kernel: str, bandwidth: float, l2: float, importance_exponent: float, rfm_iterations: int
    ) -> None:
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.l2 = l2
        self.importance_exponent = importance_exponent
        self.rfm_iterations = rfm_iterations

    def fit(self, train: Sample, stopping: Stopping) -> None:
        sample = self._initialize_state(train, MAX_EXACT_ROWS)[:MAX_EXACT_ROWS]
        gram = np.zeros((len(sample), len(sample)), np.float32)
        for start in range(0, len(sample), GRAM_BLOCK_ROWS):  # the factorization reads only the lower triangle
            end = start + GRAM_BLOCK_ROWS
            for rows, block in self._iter_kernel_blocks(self.centers[start:end], self.centers[:end]):
                gram[start:end, :end][rows] = block
        # The jitter exceeds the float32 rounding error, which could make the matrix indefinite.
        jitter = 1e-7 * len(sample) + 1e-6 * compute_squared_norms(self.centers)
        gram[np.diag_indices(len(sample))] = 1 + self.l2 / sample.weights + jitter
        cholesky = linalg.cholesky(gram.T, overwrite_a=True, check_finite=False)
        centered_y = (sample.y - self.mean).astype(np.float32)
        innovations = linalg.solve_triangular(cholesky, centered_y, trans="T", check_finite=False)
        self.coefficients = linalg.solve_triangular(cholesky, innovations, check_finite=False).astype(float)
        # The factorization also gives each row's prediction from only the preceding rows, which is out of sample.
        sequential_scores = centered_y - cholesky.diagonal()[:, None] * innovations
        calibration_start = min(self.metric.sample_row_count, len(sample) - 1)
        self._calibrate_coefficients(sample[calibration_start:], sequential_scores[calibration_start:])

    def predict(self, table: Table) -> np.ndarray:
        scores = self._compute_scores(table)
        return self.loss.apply_inverse_link(self.offset + scores) if self.loss.is_classification else self.mean + scores

    def _compute_scores(self, table: Table) -> np.ndarray:
        blocks = self._iter_kernel_blocks(self._embed_rows(table), self.centers)
        return np.vstack([block.astype(float) @ self.coefficients for _, block in blocks])

    def _initialize_state(self, train: Sample, max_centers: int) -> Sample:
        """Fit the metric and the intercept. Return the shuffled rows, whose first `max_centers` become centers."""
        self.metric = DistanceMetric(train, self.importance_exponent, self.rfm_iterations)
        # The metric's subsample uses the same permutation, so its rows come first.
        shuffled_sample = train[train.create_rng().permutation(len(train))]
        self.centers = self._embed_rows(shuffled_sample.table[:max_centers]).astype(np.float32)
        self.loss = train.loss
        self.mean = train.weights @ train.y / train.weights.sum()
        self.offset = self.loss.apply_link(train.compute_baseline())
        return shuffled_sample

    def _embed_rows(self, table: Table) -> Matrix:
        return self.metric.transform(table) / self.bandwidth

    def _calibrate_coefficients(self, holdout: Sample, scores: np.ndarray) -> None:
        if self.loss.is_classification:
            self.coefficients *= self._fit_inverse_temperature(holdout, scores)

    def _fit_inverse_temperature(self, holdout: Sample, scores: np.ndarray) -> float:
        return fit_inverse_temperature(
            self.loss, holdout.y, scores, weights=holdout.weights, bounds=INVERSE_TEMPERATURE_BOUNDS, offset=self.offset
        )

    def _iter_kernel_blocks(self, x: Matrix, centers: Matrix) -> Iterator[tuple[slice, np.ndarray]]:
        for rows, distances in iter_squared_distances(x, centers):
            if self.kernel != "gaussian":
                np.sqrt(distances, out=distances)
            np.minimum(distances, MAX_DISTANCE, out=distances)
            block = np.exp(-distances)
            if self.kernel == "matern":
                block *= np.add(distances, 1, out=distances)
            yield rows, block


@stored_as("nystroem")
class NystroemRidge(KernelRidge):
    """The Nyström approximation: it trains on all rows with `landmark_count` centers, in time linear in the rows."""

    def __init__(self, landmark_count: int, allow_training_rows: bool, **hyperparameters: Any) -> None:
        super().__init__(**hyperparameters)
        self.landmark_count = landmark_count
        self.allow_training_rows = allow_training_rows

    def fit(self, train: Sample, stopping: Stopping) -> None:
        rows_per_landmark = 1 if self.allow_training_rows else CLUSTER_SIZE
        shuffled_sample = self._initialize_state(train, self.landmark_count * rows_per_landmark)
        if not self.allow_training_rows:
            self.centers = compute_cluster_means(self.centers, build_cluster_matrix(self.centers))
        # The normal equations are `gram @ coefficients = moments`.
        gram = self.l2 * self._compute_kernel(self.centers.astype(float))
        gram[np.diag_indices(len(gram))] += 1e-3 * self.l2 + 1e-9 * len(train)
        moments = np.zeros((len(gram), train.y.shape[1]))

        def add_batch(batch: Sample, features: np.ndarray) -> None:
            sqrt_weights = np.sqrt(batch.weights)[:, None]
            weighted_features = features * sqrt_weights
            gram[:] += weighted_features.T @ weighted_features
            moments[:] += weighted_features.T @ ((batch.y - self.mean) * sqrt_weights)

        def solve_equations() -> np.ndarray:
            return linalg.cho_solve(linalg.cho_factor(gram, check_finite=False), moments, check_finite=False)

        holdout_start = len(train) - min(BATCH_ROWS, len(train) // 5 + 1)
        for start in range(0, holdout_start, BATCH_ROWS):
            batch = shuffled_sample[start : min(start + BATCH_ROWS, holdout_start)]
            add_batch(batch, self._compute_kernel(self._embed_rows(batch.table)))
            if stopping.is_past_deadline():
                break
        # The last batch is predicted before it is added, so its scores are out of sample.
        holdout = shuffled_sample[holdout_start:]
        holdout_features = self._compute_kernel(self._embed_rows(holdout.table))
        holdout_scores = holdout_features @ solve_equations()
        add_batch(holdout, holdout_features)
        self.coefficients = solve_equations()
        self._calibrate_coefficients(holdout, holdout_scores)

    def _compute_kernel(self, x: Matrix) -> np.ndarray:
        return np.vstack([block for _, block in self._iter_kernel_blocks(x, self.centers)], dtype=float)


Kernel = Annotated[str, Choice("matern", "laplace", "gaussian")]
Bandwidth = Annotated[float, Float(0.2, 20, log=True)]
L2Penalty = Annotated[float, Float(0.0003, 3, log=True)]
ImportanceExponent = Annotated[float, Float(0, 1)]
RFMIterations = Annotated[int, Int(0, 3)]


@component(
    Stage.MODEL,
    needs=Needs(scaled=True),
    suits=lambda problem: problem.rows < MIN_NYSTROEM_ROWS and not problem.is_asymmetric_quantile,
    starts_with=SMOOTH_LEARNER_STEPS,
    order=1.5,
)
def kernel_ridge(
    problem: Problem,
    kernel: Kernel = "laplace",
    width: Bandwidth = 4.0,
    l2: L2Penalty = 0.02,
    relevance: ImportanceExponent = 0.4,
    turns: RFMIterations = 1,
) -> Learner:
    if problem.allow_training_rows:
        return KernelRidge(kernel=kernel, bandwidth=width, l2=l2, importance_exponent=relevance, rfm_iterations=turns)
    return NystroemRidge(
        landmark_count=MAX_EXACT_ROWS // CLUSTER_SIZE,
        allow_training_rows=False,
        kernel=kernel,
        bandwidth=width,
        l2=l2,
        importance_exponent=relevance,
        rfm_iterations=turns,
    )


@component(
    Stage.MODEL,
    needs=Needs(scaled=True),
    suits=lambda problem: problem.rows >= MIN_NYSTROEM_ROWS and not problem.is_asymmetric_quantile,
    starts_with=SMOOTH_LEARNER_STEPS,
    order=8.5,
)
def nystroem(
    problem: Problem,
    landmarks: Annotated[int, Int(100, 3000, log=True)] = 600,
    kernel: Kernel = "laplace",
    width: Bandwidth = 4.0,
    l2: L2Penalty = 0.02,
    relevance: ImportanceExponent = 0.4,
    turns: RFMIterations = 1,
) -> Learner:
    return NystroemRidge(
        landmark_count=landmarks,
        allow_training_rows=problem.allow_training_rows,
        kernel=kernel,
        bandwidth=width,
        l2=l2,
        importance_exponent=relevance,
        rfm_iterations=turns,
    )
