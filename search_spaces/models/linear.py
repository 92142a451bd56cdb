"""A generalized linear model."""

from typing import Annotated

import numpy as np
from scipy.optimize import minimize

from search_spaces import Float, Needs, Problem, Stage, component
from search_spaces.core.state import stored_as
from search_spaces.parts import Learner, Stopping
from search_spaces.table import Sample, Table


@stored_as("linear", "loss", "coefficients", "offset")
class LinearLearner(Learner):
    """An L2-regularized linear model, fitted by L-BFGS. The last row of `coefficients` is the intercept."""

    def __init__(self, l2: float) -> None:
        self.l2 = l2

    def fit(self, train: Sample, stopping: Stopping) -> None:
        self.loss = train.loss
        self.offset = train.loss.apply_link(train.compute_baseline()).astype(np.float32)
        x = train.table.to_matrix()
        squared_x = x * x if train.table.sparse is None else x.multiply(x)
        # With this diagonal preconditioner, rare binary columns need far fewer iterations.
        preconditioner = np.sqrt(np.r_[train.weights @ squared_x, train.weights.sum()] / 4 + self.l2)[:, None]

        def to_coefficients(parameters: np.ndarray) -> np.ndarray:
            return (parameters.reshape(len(preconditioner), -1) / preconditioner).astype(np.float32)

        def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            coefficients = to_coefficients(parameters)
            slopes = coefficients[:-1]
            predictions = self.loss.apply_inverse_link(x @ slopes + coefficients[-1] + self.offset)
            loss = (train.weights * self.loss.compute_row_losses(train.y, predictions)).sum(dtype=float)
            penalty = self.l2 / 2 * np.square(slopes).sum(dtype=float)
            score_gradient = train.weights[:, None] * self.loss.compute_gradient(train.y, predictions)
            gradient = np.vstack([x.T @ score_gradient + self.l2 * slopes, score_gradient.sum(axis=0)])
            return loss + penalty, (gradient / preconditioner).ravel().astype(float)

        def check_deadline(_: np.ndarray) -> None:
            if stopping.is_past_deadline():
                raise StopIteration

        result = minimize(
            compute_loss_and_gradient,
            x0=np.zeros(len(preconditioner) * train.y.shape[1]),
            jac=True,
            method="L-BFGS-B",
            callback=check_deadline,
            options={"maxiter": 150, "ftol": 1e-6},
        )
        self.coefficients = to_coefficients(result.x)

    def predict(self, table: Table) -> np.ndarray:
        scores = table.to_matrix() @ self.coefficients[:-1].astype(float) + self.coefficients[-1] + self.offset
        return self.loss.apply_inverse_link(scores)


@component(
    Stage.MODEL,
    needs=Needs(scaled=True),
    starts_with=("screen_columns", "flag_blanks", "date_parts", "splines", "one_hot"),
    order=1,
)
def linear(problem: Problem, l2: Annotated[float, Float(0.01, 3000, log=True)] = 10.0) -> Learner:
    return LinearLearner(l2)
