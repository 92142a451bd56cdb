"""The step and the decorator that all feature extractors share."""

from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from search_spaces import Component, Gene, Modality, Problem, Stage, component
from search_spaces.component import Reads
from search_spaces.core.media import Matrix, MediaEncoder
from search_spaces.core.state import stored_as
from search_spaces.parts import Step
from search_spaces.table import Sample, Table

BASE_ORDER = 20  # feature extractors run after all other steps

# Extracted features are about equally informative, so the kernels do not weight them by importance.
_ISOTROPIC_KERNEL: dict[str, Any] = {"relevance": 0.0, "turns": 0, "kernel": "matern", "width": 1.0}
# A head is a learner that the search first tries on an extractor's features.
RIDGE_HEADS = (Gene("ridge"), Gene("kernel_ridge").with_arguments(**_ISOTROPIC_KERNEL))
DEFAULT_HEADS = (
    *RIDGE_HEADS,
    Gene("nystroem").with_arguments(**_ISOTROPIC_KERNEL, landmarks=2000),
    Gene("linear").with_arguments(l2=30.0),
    Gene("neural_network").with_arguments(width=256, depth=1, epochs=12, rate=0.002, decay=0.1, dropout=0.3, waves=0),
)
HEADS_WITH_TREES = (*DEFAULT_HEADS, Gene("extra_trees").with_arguments(min_rows=1))


@stored_as("media_features", "statistics", encodings="pinned_encoders")
class MediaFeatures(Step):
    """Appends a block of features for each column of one modality. A missing item gets the training rows' mean."""

    def __init__(self, modality: Modality, *encoders: MediaEncoder) -> None:
        self.modality = modality
        self.encoders = encoders

    def fit(self, train: Sample) -> Sample:
        self.pinned_encoders = {
            column: [media.pin(encoder) for encoder in self.encoders]
            for column, media in enumerate(train.table.media)
            if media.modality is self.modality
        }
        blocks = self._extract_blocks(train.table)
        self.statistics = [self.fit_block(block) for block in blocks]
        return replace(train, table=self._append_blocks(train.table, blocks))

    def transform(self, table: Table) -> Table:
        return self._append_blocks(table, self._extract_blocks(table))

    def build_block(self, features: list[Matrix]) -> Matrix:
        """Return one column's block, given its `features` from each encoder."""
        return np.hstack(features, dtype=np.float32)

    def fit_block(self, block: Matrix) -> Any:
        """Return the statistics of the training rows that `transform_block` needs."""
        is_present = ~np.isnan(block[:, :1])
        return block.sum(axis=0, where=is_present) / np.float32(max(is_present.sum(), 1))

    def transform_block(self, block: Matrix, statistics: Any) -> Matrix:
        block[np.isnan(block[:, 0])] = statistics
        return block

    def _extract_blocks(self, table: Table) -> list[Matrix]:
        return [
            self.build_block([table.media[column].compute_features(encoder) for encoder in encoders])
            for column, encoders in self.pinned_encoders.items()
        ]

    def _append_blocks(self, table: Table, blocks: list[Matrix]) -> Table:
        transformed_blocks = map(self.transform_block, blocks, self.statistics, strict=True)
        return replace(table, wide=(*table.wide, *transformed_blocks))


def feature_extractor(
    reads: Reads,
    *,
    order: float,
    libraries: tuple[str, ...] = (),
    is_applicable: Callable[[Problem], object] = lambda problem: True,
    starts_with: tuple[str, ...] = (),
) -> Callable[[Callable[..., MediaFeatures]], Component]:
    """Return a decorator that declares a feature extractor, which applies only if its `libraries` are installed.

    Each modality's extractor with the lowest `order` is part of every default pipeline.
    """
    return component(
        Stage.FEATURES,
        reads=reads,
        suits=lambda problem: is_applicable(problem) and all(map(find_spec, libraries)),
        starts_with=starts_with,
        order=BASE_ORDER + order,
    )
