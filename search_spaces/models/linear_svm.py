"""A linear support vector machine for sparse n-gram features."""

from typing import Annotated

import numpy as np
from scipy import sparse

from search_spaces import Float, Modality, Needs, Problem, Stage, component
from search_spaces.core.losses import Softmax
from search_spaces.core.state import stored_as
from search_spaces.parts import Learner, Stopping
from search_spaces.table import Matrix, Sample, Table

MAX_ITERATIONS = 100
MAX_ITERATIONS_PAST_DEADLINE = 2


@stored_as("linear_svm", "loss", "intercepts", "coefficients", "dense_weight", "inverse_temperature")
class LinearSVM(Learner):
    """Fits one linear SVM per output.

    Each n-gram block has a norm of about 1, and the other columns together are scaled to `dense_weight`. For
    classification, each column is scaled by its naive Bayes log-count ratio, to the power `naive_bayes_exponent`.
    """

    def __init__(
        self,
        c: float = 0.5,
        naive_bayes_exponent: float = 0.0,
        dense_weight: float = 0.5,
        inverse_temperature: float = 3.0,
    ) -> None:
        self.c = c
        self.naive_bayes_exponent = naive_bayes_exponent
        self.dense_weight = dense_weight
        self.inverse_temperature = inverse_temperature

    def fit(self, train: Sample, stopping: Stopping) -> None:
        from sklearn.svm import LinearSVC, LinearSVR

        self.loss = train.loss
        x = self._build_matrix(train.table).astype(float)
        self.coefficients = np.zeros((x.shape[1], train.y.shape[1]), np.float32)
        self.intercepts = 2.0 * train.y[0] - 1  # the initial margin of -1 or 1 is kept if the label is constant
        uses_naive_bayes = self.loss.is_classification and self.naive_bayes_exponent != 0
        occurrences = _replace_values(x, np.ones(x.nnz)).T if uses_naive_bayes else None
        for output, y in enumerate(train.y.T):
            max_iterations = MAX_ITERATIONS_PAST_DEADLINE if stopping.is_past_deadline() else MAX_ITERATIONS
            if self.loss.is_classification and not np.ptp(y):
                continue
            column_scales = np.ones(x.shape[1])
            scaled_x = x
            if occurrences is not None:
                column_scales = _compute_log_count_ratios(occurrences @ np.c_[y, 1 - y]) ** self.naive_bayes_exponent
                scaled_x = _replace_values(x, x.data * column_scales[x.indices])
            svm = LinearSVC() if self.loss.is_classification else LinearSVR(loss="squared_epsilon_insensitive")
            svm.set_params(C=self.c, dual=True, tol=0.1, max_iter=max_iterations, random_state=train.seed)
            svm.fit(scaled_x, y, train.weights)
            self.coefficients[:, output] = svm.coef_.ravel() * column_scales
            self.intercepts[output] = svm.intercept_[0]

    def predict(self, table: Table) -> np.ndarray:
        margins = self._build_matrix(table) @ self.coefficients + self.intercepts
        if not self.loss.is_classification:
            return margins
        # With more classes, the softmax needs larger scores to give the same probability.
        class_count_scale = 0.45 + np.log(margins.shape[1]) / 3 if isinstance(self.loss, Softmax) else 1
        return self.loss.apply_inverse_link(self.inverse_temperature * class_count_scale * margins)

    def _build_matrix(self, table: Table) -> Matrix:
        dense_scale = np.float32(self.dense_weight / max(table.numbers.shape[1], 1) ** 0.5)
        return sparse.hstack([sparse.csr_matrix(table.to_matrix()) * dense_scale, *table.wide], "csr")


def _replace_values(x: sparse.csr_matrix, values: np.ndarray) -> sparse.csr_matrix:
    """Return a matrix with the sparsity pattern of `x` and the stored entries `values`."""
    return sparse.csr_matrix((values, x.indices, x.indptr), x.shape)


def _compute_log_count_ratios(counts: np.ndarray) -> np.ndarray:
    """Return smoothed absolute log-count ratios (Wang and Manning, 2012) from (columns, 2) `counts` per class."""
    frequencies = (counts + 1) / (counts + 1).sum(axis=0)
    return np.abs(np.log(frequencies[:, 0] / frequencies[:, 1])) + 0.25


@component(
    Stage.MODEL,
    needs=Needs(scaled=True, sparse=True),
    suits=lambda problem: Modality.TEXT in problem.media and not problem.is_asymmetric_quantile,
    starts_with=("screen_columns", "flag_blanks", "rescale", "date_parts", "one_hot"),
    order=-2,
    cost=0.5,
    imports=("sklearn.svm",),
)
def linear_svm(
    problem: Problem,
    c: Annotated[float, Float(0.01, 5, log=True)] = 0.3,
    bayes: Annotated[float, Float(0, 1.5)] = 0.0,
    others: Annotated[float, Float(0.05, 3, log=True)] = 0.5,
    sharpness: Annotated[float, Float(1, 8, log=True)] = 3.0,
) -> Learner:
    return LinearSVM(c=c, naive_bayes_exponent=bayes, dense_weight=others, inverse_temperature=sharpness)
