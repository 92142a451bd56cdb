"""Training losses and their link functions. Targets and predictions are always (rows, outputs) arrays.

A binary target is one column of 0 and 1, a multilabel target several, and a multiclass target is one-hot.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy
from scipy.special import expit, softmax

from search_spaces.core.state import stored_as

EPSILON = 1e-7  # the minimum predicted probability or rate
MAX_LOG_RATE = 20


@dataclass(frozen=True)
class Loss(ABC):
    """A loss with a link function, as in a generalized linear model. The default link is the identity."""

    is_classification: ClassVar[bool] = False

    @abstractmethod
    def compute_row_losses(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return the loss of each row."""

    def apply_inverse_link(self, raw_scores: np.ndarray) -> np.ndarray:
        """Return the predictions for a learner's unbounded raw scores."""
        return raw_scores

    def apply_link(self, predictions: np.ndarray) -> np.ndarray:
        """Return the raw scores for `predictions`."""
        return predictions

    def clip(self, predictions: np.ndarray) -> np.ndarray:
        """Return the nearest predictions whose loss is finite."""
        return predictions

    def compute_gradient(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return the gradient of each row's loss with respect to its raw scores."""
        return predictions - y

    def compute_hessian(self, predictions: np.ndarray) -> np.ndarray:
        """Return the diagonal of the Hessian of each row's loss with respect to its raw scores."""
        return predictions * (1 - predictions) if self.is_classification else np.ones_like(predictions)

    def compute_baseline(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the constant prediction that minimizes the loss, of shape (1, outputs)."""
        return self.clip((weights @ y / weights.sum())[None])


@stored_as("squared_loss")
class Squared(Loss):
    def compute_row_losses(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return np.square(y - predictions).sum(axis=1) / 2


@stored_as("pinball_loss", "quantile")
@dataclass(frozen=True)
class Pinball(Loss):
    quantile: float = 0.5

    def compute_row_losses(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return ((predictions - y) * self.compute_gradient(y, predictions)).sum(axis=1)

    def compute_gradient(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return (predictions > y).astype(predictions.dtype) - self.quantile

    def compute_baseline(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.quantile(y, [self.quantile], axis=0, weights=weights, method="inverted_cdf")


@stored_as("poisson_loss")
class Poisson(Loss):
    def compute_row_losses(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return (predictions - y + y * (self.apply_link(y) - self.apply_link(predictions))).sum(axis=1)

    def apply_inverse_link(self, raw_scores: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(raw_scores, MAX_LOG_RATE))

    def apply_link(self, predictions: np.ndarray) -> np.ndarray:
        return np.log(self.clip(predictions))

    def clip(self, predictions: np.ndarray) -> np.ndarray:
        return np.maximum(predictions, EPSILON)

    def compute_hessian(self, predictions: np.ndarray) -> np.ndarray:
        return predictions


@stored_as("logistic_loss")
class Logistic(Loss):
    is_classification = True

    def compute_row_losses(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(np.abs(1 - y - predictions), EPSILON)).sum(axis=1)

    def apply_inverse_link(self, raw_scores: np.ndarray) -> np.ndarray:
        return expit(raw_scores)

    def apply_link(self, predictions: np.ndarray) -> np.ndarray:
        probabilities = self.clip(predictions)
        return np.log(probabilities / (1 - probabilities))

    def clip(self, predictions: np.ndarray) -> np.ndarray:
        return np.clip(predictions, EPSILON, 1 - EPSILON)


@stored_as("softmax_loss")
class Softmax(Loss):
    is_classification = True

    def compute_row_losses(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(np.einsum("ij,ij->i", y, predictions), EPSILON))

    def apply_inverse_link(self, raw_scores: np.ndarray) -> np.ndarray:
        return softmax(raw_scores, axis=1)

    def apply_link(self, predictions: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(predictions, EPSILON))

    def clip(self, predictions: np.ndarray) -> np.ndarray:
        positive_predictions = np.maximum(predictions, EPSILON)
        return positive_predictions / positive_predictions.sum(axis=1, keepdims=True)


def fit_inverse_temperature(
    loss: Loss,
    y: np.ndarray,
    raw_scores: np.ndarray,
    weights: np.ndarray,
    bounds: tuple[float, float],
    offset: np.ndarray,
) -> float:
    """Return the factor within `bounds` that minimizes the loss of the scores `offset + factor * raw_scores`."""

    def compute_objective(log_factor: float) -> float:
        predictions = loss.apply_inverse_link(offset + float(np.exp(log_factor)) * raw_scores)
        # This prior has the weight of about one row. Without it, a few separable rows would give the upper bound.
        penalty = 0.5 * (log_factor - np.log(bounds).mean()) ** 2
        return float(weights @ loss.compute_row_losses(y, predictions) + penalty)

    result = scipy.optimize.minimize_scalar(compute_objective, bounds=np.log(bounds), options={"xatol": 0.01})
    return float(np.exp(result.x))
