"""Class weighting for imbalanced targets."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from search_spaces import Float, Problem, Stage, Task, component
from search_spaces.core.losses import Softmax
from search_spaces.core.state import stored_as
from search_spaces.parts import Step
from search_spaces.table import Sample


@stored_as("class_rebalancer", "is_binary", factors="class_weights")
class ClassRebalancer(Step):
    """Weights each class by `frequency ** -exponent`, and corrects the predicted probabilities for that."""

    def __init__(self, exponent: float) -> None:
        self.exponent = exponent

    def learn(self, train: Sample) -> None:
        self.is_binary = not isinstance(train.loss, Softmax)
        frequencies = train.weights @ self._to_class_columns(train.y)
        class_weights = (frequencies + 1) ** -self.exponent
        self.class_weights = (class_weights * frequencies.sum() / (frequencies @ class_weights)).astype(np.float32)

    def apply(self, sample: Sample) -> Sample:
        return replace(sample, weights=sample.weights * (self._to_class_columns(sample.y) @ self.class_weights))

    def restore(self, predicted: np.ndarray) -> np.ndarray:
        unnormalized_probabilities = self._to_class_columns(predicted) / self.class_weights
        probabilities = unnormalized_probabilities / unnormalized_probabilities.sum(axis=1, keepdims=True)
        return probabilities[:, 1:] if self.is_binary else probabilities

    def _to_class_columns(self, y: np.ndarray) -> np.ndarray:
        return np.hstack([1 - y, y]) if self.is_binary else y


def _is_imbalanced(problem: Problem) -> bool:
    return problem.task in (Task.BINARY, Task.MULTICLASS) and problem.imbalance > 0.5


@component(Stage.CLEANING, suits=_is_imbalanced, order=6)
def rebalance(problem: Problem, power: Annotated[float, Float(0.1, 1)] = 0.5) -> Step:
    return ClassRebalancer(exponent=power)
