"""Supervised metric learning, and pairwise distances."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse

from search_spaces.core.state import stored_as
from search_spaces.features.importance import compute_importance
from search_spaces.table import Matrix, Sample, Table, compute_squared_norms

BLOCK_SIZE = 100_000  # the number of distances that are computed at once, chosen to fit in the CPU cache
MAX_SAMPLE_ROWS = 1200
MAX_SAMPLE_FRACTION = 0.7  # the other rows remain available for calibration
MAX_RFM_COLUMNS = 600  # with more columns, an iteration costs more than the learner's fit
MAX_RFM_OUTPUTS = 8  # a wider target is randomly projected
# The exponent of the eigenvalues. The paper uses 0.5; a lower value is more robust to noise.
RFM_EXPONENT = 0.25


@stored_as("distance_metric", "axes", "feature_weights")
class DistanceMetric:
    """A linear map under which rows have a mean squared norm of 1, and predictive directions dominate distances.

    Each column is first weighted by its importance, to the power `importance_exponent / 2`. Then `rfm_iterations`
    of a recursive feature machine (RFM; Radhakrishnan et al., 2024) fit a kernel model on a subsample, and scale
    up the directions in which its gradient is largest.
    """

    def __init__(self, train: Sample, importance_exponent: float, rfm_iterations: int) -> None:
        self.feature_weights = np.ones(1)
        self.axes: np.ndarray | None = None
        if importance_exponent:
            importance = compute_importance(train)
            self.feature_weights = (importance + 0.05 / len(importance)) ** (importance_exponent / 2)
        sample = train.subsample(min(MAX_SAMPLE_ROWS, round(MAX_SAMPLE_FRACTION * len(train))))
        self.sample_row_count = len(sample)
        self.feature_weights /= _compute_rms_norm(self.transform(sample.table))
        x = self.transform(sample.table)
        if train.table.sparse is None and x.shape[1] <= MAX_RFM_COLUMNS:
            for _ in range(rfm_iterations):
                axes = _run_rfm_iteration(x, self.axes, sample)
                self.axes = axes / _compute_rms_norm(x @ axes)

    def transform(self, table: Table) -> Matrix:
        """Return the rows of `table` in the space whose Euclidean distance is this metric."""
        if table.sparse is not None:
            return table.to_matrix().multiply(self.feature_weights[None]).tocsr()
        x = table.to_matrix() * self.feature_weights
        return x if self.axes is None else x @ self.axes


def iter_squared_distances(x: Matrix, centers: Matrix) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield slices of the rows of `x`, each with its float32 squared distances to all `centers`.

    Products use the dtype of `x`. In float64, the rounding error that depends on the batch size is negligible.
    """
    centers = centers.astype(x.dtype)
    center_norms = compute_squared_norms(centers)
    block_rows = max(32, BLOCK_SIZE // centers.shape[0])
    for start in range(0, x.shape[0], block_rows):
        block = x[start : start + block_rows]
        products = (block * -2) @ centers.T
        distances = products.toarray() if sparse.issparse(products) else products
        distances += center_norms
        distances += compute_squared_norms(block)[:, None]
        distances = distances.astype(np.float32, copy=False)
        yield slice(start, start + block.shape[0]), np.abs(distances, out=distances)


def compute_pairwise_squared_distances(x: Matrix) -> np.ndarray:
    """Return the float32 squared distances between all rows of `x`."""
    return np.vstack([block for _, block in iter_squared_distances(x, x)])


def _compute_rms_norm(x: Matrix) -> float:
    return float(np.sqrt(compute_squared_norms(x).mean())) or 1.0


def _run_rfm_iteration(x: np.ndarray, axes: np.ndarray | None, sample: Sample) -> np.ndarray:
    """Fit Matérn kernel ridge on `x @ axes`, and return new axes from its average gradient outer product."""
    if axes is None:
        axes = np.eye(x.shape[1])
    centers = (x @ axes).astype(np.float32)
    y = sample.y - sample.y.mean(axis=0)
    if y.shape[1] > MAX_RFM_OUTPUTS:
        y = y @ sample.create_rng().normal(size=(y.shape[1], MAX_RFM_OUTPUTS))
    distances = np.sqrt(compute_pairwise_squared_distances(centers))
    gradient_weights = np.exp(-distances)
    gram = gradient_weights * (1 + distances)
    gram[np.diag_indices(len(gram))] = 1 + 0.1 / sample.weights + 1e-6 * compute_squared_norms(centers)
    cholesky = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
    outer_product = np.zeros((axes.shape[1], axes.shape[1]))
    for coefficients in linalg.cho_solve(cholesky, y.astype(np.float32), check_finite=False).T:
        weighted_centers = gradient_weights @ (coefficients[:, None] * centers)
        gradients = weighted_centers - (gradient_weights @ coefficients)[:, None] * centers
        outer_product += gradients.T @ gradients
    eigenvalues, eigenvectors = np.linalg.eigh(axes @ outer_product @ axes.T)
    relative_eigenvalues = np.maximum(eigenvalues, 0) / (eigenvalues.max() + 1e-30)
    return eigenvectors * (relative_eigenvalues + 1e-4) ** RFM_EXPONENT
