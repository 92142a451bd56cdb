"""Monotonic transformations that reduce the influence of extreme numeric values."""

from typing import Annotated

import numpy as np
from scipy.special import ndtri

from search_spaces import Choice, Problem, Stage, component
from search_spaces.core.quantiles import compute_quantiles
from search_spaces.core.state import stored_as
from search_spaces.parts import Step
from search_spaces.table import Sample, Table

KNOT_QUANTILES = np.linspace(0.005, 0.995, 64)


@stored_as("asinh_scaler", "center", "scale", "is_binary")
class AsinhScaler(Step):
    """Applies asinh, which is linear near the median and logarithmic in the tails, to each nonbinary column."""

    def learn(self, train: Sample) -> None:
        minimum, low, median, high, maximum = compute_quantiles(train.table.numbers, [0, 0.1, 0.5, 0.9, 1])
        scale = np.where(low < high, high - low, (maximum - minimum) / 20) / 2
        self.center = median
        self.scale = np.where(scale > 0, scale, 1).astype(float)
        self.is_binary = (minimum == 0) & (maximum == 1)

    def transform(self, table: Table) -> Table:
        scaled_numbers = np.arcsinh((table.numbers - self.center) / self.scale)
        return table.with_numbers(np.where(self.is_binary, table.numbers, scaled_numbers))


@stored_as("quantile_transformer", curves="knots_by_column")
class QuantileTransformer(Step):
    """Maps each nonbinary numeric column to a uniform or normal distribution, by linear interpolation."""

    def __init__(self, is_normal: bool) -> None:
        self.is_normal = is_normal

    def learn(self, train: Sample) -> None:
        outputs = ndtri(KNOT_QUANTILES) if self.is_normal else KNOT_QUANTILES
        self.knots_by_column = {}
        for column, quantiles in enumerate(compute_quantiles(train.table.numbers, KNOT_QUANTILES).T):
            inputs, inverse, counts = np.unique(quantiles, return_inverse=True, return_counts=True)
            if len(inputs) > 2:
                mean_outputs = np.bincount(inverse, outputs) / counts  # averages the outputs of tied quantiles
                self.knots_by_column[column] = inputs, mean_outputs

    def transform(self, table: Table) -> Table:
        values = table.numbers.copy()
        for column, (inputs, outputs) in self.knots_by_column.items():
            values[:, column] = np.interp(values[:, column], inputs, outputs)
        return table.with_numbers(values)


@component(Stage.CLEANING, suits=lambda problem: problem.numbers, order=4, for_numeric=True)
def rescale(problem: Problem, shape: Annotated[str, Choice("squashed", "normal", "uniform")] = "squashed") -> Step:
    return AsinhScaler() if shape == "squashed" else QuantileTransformer(is_normal=shape == "normal")
