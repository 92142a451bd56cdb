"""A linear layer on top of the weighted average. Unlike the average, it can subtract a member and shift a class."""

from dataclasses import dataclass

import numpy as np
import scipy

from automl.metrics.scorer import Scorer
from search_spaces.core.losses import Loss, Poisson
from search_spaces.core.state import stored_as

PRIOR_STD = 0.4  # the standard deviation of the Gaussian prior on each parameter
MIN_GAIN_Z_SCORE = 0.5  # the minimum z-score of the stack's gain over the average, in two-fold cross-validation
MIN_ROWS_PER_HALF = 150
MAX_LOG_DEVIATION = 3


@stored_as("linear_stack", "loss", "coefficients", "intercepts")
@dataclass(frozen=True)
class LinearStack:
    loss: Loss
    coefficients: np.ndarray  # one for each member's deviation from the average
    intercepts: np.ndarray  # one for each output

    def predict(self, average: np.ndarray, members: np.ndarray) -> np.ndarray:
        raw_average, deviations = _compute_raw_inputs(self.loss, average, members)
        return self.loss.apply_inverse_link(
            raw_average + np.tensordot(self.coefficients, deviations, 1) + self.intercepts
        )


def fit_stack_if_better(
    scorer: Scorer, average: np.ndarray, members: np.ndarray, is_upper_half: np.ndarray
) -> LinearStack | None:
    """Return a fitted stack if stacking outperforms `average` in two-fold cross-validation, and otherwise None."""
    if len(members) < 2 or min(is_upper_half.sum(), (~is_upper_half).sum()) < MIN_ROWS_PER_HALF:
        return None
    stacked_predictions = np.empty_like(average)
    for is_train in (is_upper_half, ~is_upper_half):
        stack = _fit_stack(scorer[is_train], average[is_train], members[:, is_train])
        stacked_predictions[~is_train] = stack.predict(average[~is_train], members[:, ~is_train])
    is_significant = scorer.compute_gain_z_score(average, stacked_predictions) > MIN_GAIN_Z_SCORE
    if is_significant and scorer.compute_objective(stacked_predictions) < scorer.compute_objective(average):
        return _fit_stack(scorer, average, members)
    return None


def _compute_raw_inputs(loss: Loss, average: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the average and each member's deviation from it, on the scale of the linear predictor."""
    raw_average = loss.apply_link(average.astype(float))
    deviations = loss.apply_link(members.astype(float)) - raw_average
    if loss.is_classification or isinstance(loss, Poisson):  # on a log scale, one prediction near zero would dominate
        deviations = np.clip(deviations, -MAX_LOG_DEVIATION, MAX_LOG_DEVIATION)
    return raw_average, deviations


def _fit_stack(scorer: Scorer, average: np.ndarray, members: np.ndarray) -> LinearStack:
    """Return the maximum a posteriori stack."""
    loss = scorer.metric.loss
    member_count = len(members)
    raw_average, deviations = _compute_raw_inputs(loss, average, members)
    # Dividing a regression loss by the noise variance makes it a negative log-likelihood.
    noise_variance = 1 if loss.is_classification else 2 * loss.compute_row_losses(scorer.y, average).mean() + 1e-300
    weights = scorer.weights / noise_variance
    # A regression has no intercepts, since the prior's scale is meaningless in the target's unit.
    intercept_scale = 1.0 if loss.is_classification else 0.0

    def compute_objective_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients, intercepts = np.split(parameters, [member_count])
        predicted = loss.apply_inverse_link(
            raw_average + np.tensordot(coefficients, deviations, 1) + intercept_scale * intercepts
        )
        row_gradients = weights[:, None] * loss.compute_gradient(scorer.y, predicted)
        gradient = np.r_[np.tensordot(deviations, row_gradients, 2), intercept_scale * row_gradients.sum(axis=0)]
        objective = weights @ loss.compute_row_losses(scorer.y, predicted) + parameters @ parameters / PRIOR_STD**2 / 2
        return objective, gradient + parameters / PRIOR_STD**2

    initial_parameters = np.zeros(member_count + scorer.y.shape[1])
    solution = scipy.optimize.minimize(
        compute_objective_and_gradient, initial_parameters, jac=True, method="L-BFGS-B", options={"maxiter": 12}
    )
    return LinearStack(loss, solution.x[:member_count], solution.x[member_count:])
