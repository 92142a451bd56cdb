"""Standardization of features and targets."""

from dataclasses import replace

import numpy as np

from search_spaces.core.losses import Poisson
from search_spaces.core.state import stored_as
from search_spaces.parts import Step
from search_spaces.table import Sample, Table

MAX_SAMPLE_ROWS = 100_000
MAX_Z_SCORE = 20


@stored_as("standard_scaler", "center", "scale", "sparse_scale")
class StandardScaler(Step):
    """Standardizes the numeric columns, and divides each sparse column by its maximum absolute value.

    Binary columns are only centered, because scaling would turn a rare value into an outlier.
    """

    def learn(self, train: Sample) -> None:
        values = train.subsample(MAX_SAMPLE_ROWS).table.numbers
        self.center = values.mean(axis=0, dtype=float).astype(np.float32)
        std = values.std(axis=0, dtype=float).astype(np.float32)
        is_binary = ((values == 0) | (values == 1)).all(axis=0)
        self.scale = np.where(is_binary | (std == 0), 1, std)
        sparse_block = train.table.sparse
        self.sparse_scale = None if sparse_block is None else abs(sparse_block).max(axis=0).toarray().ravel()

    def transform(self, table: Table) -> Table:
        table = table.with_numbers(np.clip((table.numbers - self.center) / self.scale, -MAX_Z_SCORE, MAX_Z_SCORE))
        if table.sparse is None or self.sparse_scale is None:
            return table
        sparse_block = table.sparse.copy()
        sparse_block.data /= np.where(self.sparse_scale > 0, self.sparse_scale, np.inf)[sparse_block.indices]
        return replace(table, sparse=sparse_block)


@stored_as("target_scaler", "center", "scale")
class TargetScaler(Step):
    """Standardizes a regression target, so that penalties and learning rates do not depend on its unit.

    A Poisson rate must stay nonnegative, so it is only divided by its mean.
    """

    def learn(self, train: Sample) -> None:
        is_rate = isinstance(train.loss, Poisson)
        self.center = 0 if is_rate else train.y.mean(axis=0)
        scale = train.y.mean(axis=0) if is_rate else train.y.std(axis=0)
        self.scale = np.where(scale > 0, scale, 1)

    def apply(self, sample: Sample) -> Sample:
        return replace(sample, y=((sample.y - self.center) / self.scale).astype(np.float32))

    def restore(self, predicted: np.ndarray) -> np.ndarray:
        return predicted * self.scale + self.center
