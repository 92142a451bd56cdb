"""Transformations of a skewed regression target."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from search_spaces import Choice, Problem, Stage, Task, component
from search_spaces.core.losses import Poisson, Squared
from search_spaces.core.state import stored_as
from search_spaces.parts import Step
from search_spaces.table import Sample

# Each function with its inverse. "log link" changes the loss instead of the values.
FUNCTIONS = {"log": (np.arcsinh, np.sinh), "root": (np.sqrt, np.square), "log link": (np.positive, np.positive)}
MAX_EXTRAPOLATION = 1.1  # the maximum prediction, as a multiple of the largest transformed training target


@stored_as("target_transformer", "origin", "unit", "maximum", function="function_name")
class TargetTransformer(Step):
    """Compresses a long tail with a concave function, or with a Poisson loss, which still estimates the mean."""

    def __init__(self, function_name: str) -> None:
        self.function_name = function_name

    def learn(self, train: Sample) -> None:
        tail_sign = np.where(train.y.mean(axis=0) >= np.median(train.y, axis=0), 1, -1)
        self.origin = tail_sign * (tail_sign * train.y).min(axis=0)
        mean_distance = np.abs(train.y - self.origin).mean(axis=0)
        self.unit = tail_sign * np.where(mean_distance > 0, mean_distance, 1) / 4
        self.maximum = self.apply(train).y.max(axis=0)

    def apply(self, sample: Sample) -> Sample:
        function, _ = FUNCTIONS[self.function_name]
        y = function(np.maximum((sample.y - self.origin) / self.unit, 0))
        return replace(sample, y=y, loss=Poisson() if self.function_name == "log link" else Squared())

    def restore(self, predicted: np.ndarray) -> np.ndarray:
        _, inverse = FUNCTIONS[self.function_name]
        return self.origin + self.unit * inverse(np.clip(predicted, 0, MAX_EXTRAPOLATION * self.maximum))


def _is_skewed(problem: Problem) -> bool:
    return problem.task is Task.REGRESSION and problem.imbalance > 0.05 and not problem.is_asymmetric_quantile


@component(Stage.CLEANING, suits=_is_skewed, order=6)
def transform_target(problem: Problem, shape: Annotated[str, Choice(*FUNCTIONS)] = "log link") -> Step:
    return TargetTransformer(function_name=shape)
