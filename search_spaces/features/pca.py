"""Principal component analysis, which lets trees make oblique splits."""

from typing import Annotated

import numpy as np

from search_spaces import Int, Problem, Stage, component
from search_spaces.core.quantiles import compute_quantiles
from search_spaces.core.state import stored_as
from search_spaces.features.importance import select_numeric_columns
from search_spaces.parts import Step
from search_spaces.table import Sample, Table

MAX_INPUT_COLUMNS = 500
MAX_SAMPLE_ROWS = 10_000


@stored_as("pca", "columns", "low", "high", "axes", "center")
class PCA(Step):
    """Appends the first principal components of the winsorized and standardized numeric columns."""

    def __init__(self, component_count: int) -> None:
        self.component_count = component_count

    def learn(self, train: Sample) -> None:
        self.columns = select_numeric_columns(train, MAX_INPUT_COLUMNS)
        values = train.subsample(MAX_SAMPLE_ROWS).table.numbers[:, self.columns]
        self.low, self.center, self.high = compute_quantiles(values, [0.002, 0.5, 0.998])
        centered_values = self._clip_and_center(values)
        scale = np.where(self.low < self.high, centered_values.std(axis=0), np.inf)
        z_scores = (centered_values - centered_values.mean(axis=0)) / scale
        eigenvectors = np.linalg.eigh(z_scores.T @ z_scores).eigenvectors[:, ::-1]
        self.axes = eigenvectors[:, : min(self.component_count, len(z_scores))] / scale[:, None]

    def transform(self, table: Table) -> Table:
        return table.with_numbers(table.numbers, self._clip_and_center(table.numbers[:, self.columns]) @ self.axes)

    def _clip_and_center(self, values: np.ndarray) -> np.ndarray:
        # In float32, the product's rounding error depends on the batch size and can move a row across a tree's split.
        return np.nan_to_num(np.clip(values, self.low, self.high).astype(float) - self.center)


@component(Stage.FEATURES, suits=lambda problem: problem.numbers > 2, order=2)
def principal_components(problem: Problem, components: Annotated[int, Int(2, 40, log=True)] = 8) -> Step:
    return PCA(component_count=components)
