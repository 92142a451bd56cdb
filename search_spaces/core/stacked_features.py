"""Conversion of the extracted media features in `Table.wide` into columns that a learner accepts."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from search_spaces.component import Needs
from search_spaces.core.losses import Squared
from search_spaces.core.scaling import StandardScaler, TargetScaler
from search_spaces.core.splits import make_cross_fit_splits
from search_spaces.core.state import stored_as
from search_spaces.models.linear_svm import LinearSVM
from search_spaces.models.ridge import Ridge
from search_spaces.parts import Step, Stopping
from search_spaces.table import Matrix, Sample, Table

FOLD_COUNT = 3

type BlockModel = tuple[Step, LinearSVM | Ridge]  # a scaler and a learner


@stored_as("stacked_features", scorers="block_models")
class StackedFeatures(Step):
    """Replaces each block that the learner does not accept with the cross-fitted scores of a linear model."""

    def __init__(self, needs: Needs) -> None:
        self.needs = needs

    def __str__(self) -> str:
        return f"StackedFeatures({self.needs})"

    def fit(self, train: Sample) -> Sample:
        scaled_train = train if train.loss.is_classification else replace(TargetScaler().fit(train), loss=Squared())
        self.block_models = {}
        block_scores = []
        for index, block in enumerate(train.table.wide):
            is_accepted = self.needs.sparse if sparse.issparse(block) else self.needs.is_numeric
            if not is_accepted:
                block_train = replace(scaled_train, table=_block_to_table(block))
                self.block_models[index] = _fit_block_model(block_train)
                block_scores.append(_predict_out_of_fold_scores(block_train))
        return replace(train, table=self._replace_blocks(train.table, block_scores))

    def transform(self, table: Table) -> Table:
        block_scores = [
            _predict_scores(model, _block_to_table(table.wide[index])) for index, model in self.block_models.items()
        ]
        return self._replace_blocks(table, block_scores)

    def _replace_blocks(self, table: Table, block_scores: list[np.ndarray]) -> Table:
        remaining_blocks = tuple(block for index, block in enumerate(table.wide) if index not in self.block_models)
        return replace(table.with_numbers(table.numbers, *block_scores), wide=remaining_blocks)


@stored_as("embedding_join")
class EmbeddingJoiner(Step):
    """Moves the dense blocks of `Table.wide` into the numeric columns."""

    def transform(self, table: Table) -> Table:
        dense_blocks = [block for block in table.wide if not sparse.issparse(block)]
        sparse_blocks = tuple(filter(sparse.issparse, table.wide))
        return replace(table.with_numbers(table.numbers, *dense_blocks), wide=sparse_blocks)


def _block_to_table(block: Matrix) -> Table:
    empty_block = np.empty((block.shape[0], 0), np.float32)
    return (
        Table(empty_block, empty_block, empty_block, wide=(block,))
        if sparse.issparse(block)
        else Table(block, empty_block, empty_block)
    )


def _fit_block_model(train: Sample) -> BlockModel:
    scaler, learner = (Step(), LinearSVM()) if train.table.wide else (StandardScaler(), Ridge())
    learner.fit(scaler.fit(train), Stopping())
    return scaler, learner


def _predict_scores(model: BlockModel, table: Table) -> np.ndarray:
    scaler, learner = model
    return learner.loss.apply_link(learner.predict(scaler.transform(table)))


def _predict_out_of_fold_scores(train: Sample) -> np.ndarray:
    scores = np.full(train.y.shape, np.nan, np.float32)
    for train_indices, validation_indices in make_cross_fit_splits(train, FOLD_COUNT):
        model = _fit_block_model(train[train_indices])
        scores[validation_indices] = _predict_scores(model, train.table[validation_indices])
    return scores
