"""Optimizers for networks in NumPy. Each updates one float32 array in place, with decoupled weight decay."""

import math

import numpy as np

MOMENTUM = 0.9


class AdamW:
    """`learning_rate` may be an array with one value for each parameter."""

    SECOND_MOMENT_DECAY = 0.95

    def __init__(self, parameters: np.ndarray, learning_rate: float | np.ndarray, weight_decay: float = 0.0) -> None:
        self.parameters = parameters
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.step_count = 0
        self.first_moment = np.zeros_like(parameters)  # both moments lack their factor of 1 - decay
        self.second_moment = np.zeros_like(parameters)

    def update_parameters(self, gradient: np.ndarray, learning_rate_scale: float) -> None:
        """Take one step. `gradient` is overwritten."""
        self.step_count += 1
        gradient += 1e-12  # keeps the moments of dead units out of the subnormal range, which is very slow
        self.first_moment *= MOMENTUM
        self.first_moment += gradient
        self.second_moment *= self.SECOND_MOMENT_DECAY
        self.second_moment += np.square(gradient, out=gradient)
        update = np.sqrt(self.second_moment, out=gradient)
        update += 1e-7
        np.divide(self.first_moment, update, out=update)
        first_correction = (1 - MOMENTUM) / (1 - MOMENTUM**self.step_count)
        second_correction = (1 - self.SECOND_MOMENT_DECAY) / (1 - self.SECOND_MOMENT_DECAY**self.step_count)
        learning_rate = self.learning_rate * learning_rate_scale
        update *= learning_rate * (first_correction / math.sqrt(second_correction))
        if self.weight_decay:
            self.parameters *= 1 - learning_rate * self.weight_decay
        self.parameters -= update


class Muon:
    """Nesterov momentum whose update matrix is orthogonalized (Jordan et al., 2024)."""

    UPDATE_RMS = 0.2  # about that of AdamW, so that both take similar learning rates
    NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
    NEWTON_SCHULZ_STEPS = 4

    def __init__(self, parameters: np.ndarray, learning_rate: float, weight_decay: float) -> None:
        self.parameters = parameters
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.velocity = np.zeros_like(parameters)

    def update_parameters(self, gradient: np.ndarray, learning_rate_scale: float) -> None:
        """Take one step. `gradient` is overwritten."""
        gradient += 1e-12  # as in AdamW
        self.velocity *= MOMENTUM
        self.velocity += gradient
        gradient += MOMENTUM * self.velocity
        row_count, column_count = gradient.shape
        update = (
            self._orthogonalize_matrix(gradient.T).T
            if row_count > column_count
            else self._orthogonalize_matrix(gradient)
        )
        learning_rate = self.learning_rate * learning_rate_scale
        self.parameters *= 1 - learning_rate * self.weight_decay
        self.parameters -= learning_rate * self.UPDATE_RMS * math.sqrt(max(gradient.shape)) * update

    def _orthogonalize_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """Return `matrix`, which is at least as wide as it is tall, with its singular values moved toward 1."""
        linear, cubic, quintic = self.NEWTON_SCHULZ_COEFFICIENTS
        matrix = matrix / (np.linalg.norm(matrix) + 1e-7)
        for _ in range(self.NEWTON_SCHULZ_STEPS):
            gram = matrix @ matrix.T
            polynomial = gram @ gram
            polynomial *= quintic
            polynomial += cubic * gram
            polynomial.flat[:: len(gram) + 1] += linear
            matrix = polynomial @ matrix
        return matrix
