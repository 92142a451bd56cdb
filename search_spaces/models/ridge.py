"""Ridge regression for dense embeddings."""

import numpy as np
from scipy import linalg

from search_spaces import Needs, Problem, Stage, component
from search_spaces.component import SMOOTH_LEARNER_STEPS
from search_spaces.core.losses import fit_inverse_temperature
from search_spaces.core.state import stored_as
from search_spaces.parts import Learner, Stopping
from search_spaces.table import Sample, Table

PENALTIES = np.geomspace(0.003, 30, 9).tolist()  # each is multiplied by the column count
INVERSE_TEMPERATURE_BOUNDS = (1, 100)


@stored_as("ridge", "loss", "intercepts", "coefficients")
class Ridge(Learner):
    """Ridge regression that selects its penalty, and calibrates its probabilities, on leave-one-out predictions.

    It decomposes the smaller Gram matrix in float32, which is several times faster than scikit-learn's `RidgeCV`.
    """

    def fit(self, train: Sample, stopping: Stopping) -> None:
        self.loss = train.loss
        x = train.table.to_matrix()
        row_count, column_count = x.shape
        normalized_weights = train.weights / train.weights.sum()
        sqrt_weights = np.sqrt(train.weights)[:, None]
        x_mean = normalized_weights @ x
        y_mean = normalized_weights @ train.y
        x = (x - x_mean) * sqrt_weights
        y = (train.y - y_mean).astype(np.float32) * sqrt_weights

        is_primal = row_count > column_count
        eigenvalues, eigenvectors = linalg.eigh(x.T @ x if is_primal else x @ x.T, driver="evd", check_finite=False)
        eigenvalues = np.maximum(eigenvalues, 0)
        rotated_x = x @ eigenvectors if is_primal else eigenvectors * np.sqrt(eigenvalues)
        squared_rotated_x = np.square(rotated_x)
        moments = rotated_x.T @ y

        def compute_leave_one_out_residuals(penalty: float) -> np.ndarray:
            leverages = squared_rotated_x @ (1 / (eigenvalues + penalty)) + normalized_weights
            residuals = y - rotated_x @ (moments / (eigenvalues + penalty)[:, None])
            return residuals / np.maximum(1 - leverages, 1e-4)[:, None]

        penalties = [penalty * column_count for penalty in PENALTIES]
        best_penalty = min(penalties, key=lambda penalty: np.square(compute_leave_one_out_residuals(penalty)).sum())
        regularized_eigenvalues = (eigenvalues + best_penalty)[:, None]
        if is_primal:
            coefficients = eigenvectors @ (moments / regularized_eigenvalues)
        else:
            coefficients = x.T @ (eigenvectors @ (eigenvectors.T @ y / regularized_eigenvalues))
        self.coefficients = coefficients.astype(float)

        offset = y_mean
        if self.loss.is_classification:
            offset = self.loss.apply_link(train.compute_baseline())
            scores = (y - compute_leave_one_out_residuals(best_penalty)) / sqrt_weights
            self.coefficients *= fit_inverse_temperature(
                self.loss, train.y, scores, weights=train.weights, bounds=INVERSE_TEMPERATURE_BOUNDS, offset=offset
            )
        self.intercepts = offset - x_mean @ self.coefficients

    def predict(self, table: Table) -> np.ndarray:
        scores = table.to_matrix() @ self.coefficients + self.intercepts
        return self.loss.apply_inverse_link(scores) if self.loss.is_classification else scores


@component(
    Stage.MODEL,
    needs=Needs(scaled=True),
    suits=lambda problem: problem.media and not problem.is_asymmetric_quantile,
    starts_with=SMOOTH_LEARNER_STEPS,
    order=-1,
    cost=0.5,
)
def ridge(problem: Problem) -> Learner:
    return Ridge()
