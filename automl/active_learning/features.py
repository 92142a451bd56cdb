"""The pool as encoded rows. A row's media are encoded once, when the row is first needed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from automl.active_learning.pool import Pool
from automl.data.media import warn_download, warn_unreadable
from automl.data.metafeatures import describe_problem
from automl.data.raw_table import RawTable
from automl.errors import warn
from automl.limits import get_allotted_cores
from automl.media.cache import FeatureCache
from search_spaces import Component, Needs, SearchSpace, Stage, Task
from search_spaces.cleaning.rescaling import AsinhScaler
from search_spaces.core.adapters import build_input_adapters
from search_spaces.core.losses import Squared
from search_spaces.core.media import Matrix, Media, MediaEncoder
from search_spaces.pipeline import PreparedData
from search_spaces.readers.pretrained import PooledEmbeddings
from search_spaces.table import Sample, Table

INITIAL_MEDIA_ROWS = 20_000  # the number of rows with media that are encoded initially
ENCODING_BATCH_SIZE = 2048
MAX_EMBEDDING_ROWS = 4000  # the maximum number of rows on which the embedding is fitted
EMBEDDING_DIMENSIONS = 48  # the dimension count for each block of columns
MAX_LEARNER_COST = 1.5  # a slower learner would delay each query


class PoolFeatures:
    def __init__(self, pool: Pool, seed: int) -> None:
        self.pool = pool
        self.cache = FeatureCache()
        self.rng = np.random.default_rng(seed)
        self.schema, pool_table = pool.encoded
        self.problem = describe_problem(create_unlabeled_sample(pool_table), Task.REGRESSION)
        self.extractors: list[Component] = []
        # One list for each media column.
        self.pinned_encoders: list[list[MediaEncoder]] = [[] for _ in pool_table.media]
        for modality in dict.fromkeys(self.problem.media):
            components = SearchSpace().select_applicable(self.problem).list_components(Stage.FEATURES)
            fastest_extractor, *slower_extractors = (
                component for component in components if component.reads and component.reads.modality is modality
            )
            pretrained_extractors = [
                extractor
                for extractor in slower_extractors
                if isinstance(extractor.build(extractor.default, self.problem), PooledEmbeddings)
            ]
            for extractor in (fastest_extractor, *(pretrained_extractors[:1] or slower_extractors[-1:])):
                self._add_extractor(extractor, pool_table)
        rows = np.arange(len(pool))
        if pool_table.media and len(pool) > INITIAL_MEDIA_ROWS:
            rows = np.sort(self.rng.choice(rows, INITIAL_MEDIA_ROWS, replace=False))
        self.table = self._encode_media(pool_table[rows] if pool_table.media else pool_table)
        self.table_indices = np.full(len(pool), -1)  # each pool row's index in `table`, or -1
        self.table_indices[rows] = np.arange(len(rows))
        self.added_table_indices: dict[int, int] = {}

    @cached_property
    def space(self) -> SearchSpace:
        """The fast learners, and the feature extractors that have been run on the pool."""
        return SearchSpace(
            component
            for component in SearchSpace().components.values()
            if component in self.extractors or not (component.reads or component.cost > MAX_LEARNER_COST)
        )

    def get_encoded_indices(self, is_eligible: np.ndarray, min_count: int) -> np.ndarray:
        """Return the indices of the eligible encoded rows. If there are fewer than `min_count`, encode more first."""
        is_encoded = self.table_indices >= 0
        encoded_rows = np.flatnonzero(is_eligible & is_encoded)
        other_rows = np.flatnonzero(is_eligible & ~is_encoded)
        if len(encoded_rows) >= min_count or not len(other_rows):
            return encoded_rows
        new_rows = self.rng.permutation(other_rows)[: max(min_count, INITIAL_MEDIA_ROWS // 4)]
        self.take_rows(new_rows)
        return np.r_[encoded_rows, new_rows]

    def take_rows(self, rows: Sequence[int] | np.ndarray) -> Table:
        """Return the encoded form of these pool rows. Negative indices refer to rows that were added to the pool."""
        rows = np.asarray(rows, int)
        is_added = rows < 0
        may_be_unencoded = is_added | (self.table_indices[rows.clip(0)] < 0)
        if unencoded_rows := [row for row in rows[may_be_unencoded].tolist() if row not in self.added_table_indices]:
            for index, row in enumerate(unencoded_rows, start=len(self.table)):
                (self.added_table_indices if row < 0 else self.table_indices)[row] = index
            new_table = self.encode_raw_table(replace(self.pool.take_rows(unencoded_rows), has_column_names=True))
            self.table = Table.stack([self.table, new_table])
        indices = self.table_indices[rows.clip(0)]
        indices[is_added] = [self.added_table_indices[row] for row in rows[is_added].tolist()]
        return self.table[indices]

    def encode_raw_table(self, raw_table: RawTable) -> Table:
        return self._encode_media(self.schema.encode(raw_table))

    def embed_rows(self, table: Table) -> np.ndarray:
        """Return the rows in a low-dimensional embedding, in which similar rows are close."""
        preprocessing, projections = self._embedding
        for _, step in preprocessing.steps:
            table = step.transform(table)
        blocks = _list_column_blocks(table)
        return np.hstack([block @ axes - center for block, (axes, center) in zip(blocks, projections, strict=True)])

    @cached_property
    def _embedding(self) -> tuple[PreparedData, list[tuple[np.ndarray, np.ndarray]]]:
        """The truncated SVDs of the tabular columns and of each media column, each scaled to unit total variance."""
        best_extractors = {
            extractor.reads.modality: extractor.build(extractor.default, self.problem)
            for extractor in self.extractors
            if extractor.reads
        }
        sample = create_unlabeled_sample(self.table).subsample(MAX_EMBEDDING_ROWS)
        preprocessing = PreparedData(sample).fit_steps(
            [AsinhScaler(), *build_input_adapters(Needs(scaled=True)), *best_extractors.values()]
        )
        projections = []
        for block in _list_column_blocks(preprocessing.train.table):
            centered_block = block if sparse.issparse(block) else block - block.mean(axis=0)
            _, _, components = randomized_svd(centered_block, EMBEDDING_DIMENSIONS, n_iter=2, random_state=0)
            axes = components.T.astype(float)
            points = block @ axes
            scale = np.sqrt(points.var(axis=0).sum()) or 1
            projections.append((axes / scale, points.mean(axis=0) / scale))
        return preprocessing, projections

    def _add_extractor(self, extractor: Component, table: Table) -> None:
        step = extractor.build(extractor.default, self.problem)
        [encoder] = step.encoders
        if download_name := encoder.get_pending_download():
            warn_download(download_name)
        columns = [column for column, media in enumerate(table.media) if media.modality is step.modality]
        try:
            pinned_encoders = {column: table.media[column].pin(encoder) for column in columns}
        except OSError as error:
            warn(
                f"{download_name} could not be downloaded, so only the features that need no download are used: {error}"
            )
            return
        self.extractors.append(extractor)
        for column, pinned_encoder in pinned_encoders.items():
            self.pinned_encoders[column].append(pinned_encoder)

    def _encode_media(self, table: Table) -> Table:
        """Return `table` with the features of its media."""
        columns = tuple(media.compact() for media in table.media)
        for media, encoders in zip(columns, self.pinned_encoders, strict=True):
            media.shared_features.update(
                {encoder: (encoder, self._extract_features(media, encoder)) for encoder in encoders}
            )
            warn_unreadable(media.list_unreadable_items(media.compute_features(encoders[0])))
        return replace(table, media=columns)

    def _extract_features(self, media: Media, encoder: MediaEncoder) -> Matrix:
        """Return the features of each distinct item, from the cache where possible."""
        all_items = replace(
            media, item_indices=np.arange(len(media.items)), thread_count=get_allotted_cores(), shared_features={}
        )
        if not (identity := encoder.identity):
            return all_items.compute_features(encoder)
        features_by_index = self.cache.read_features(identity, media.items.tolist())
        missing_indices = np.setdiff1d(all_items.item_indices, list(features_by_index))
        for start in range(0, len(missing_indices), ENCODING_BATCH_SIZE):
            batch = missing_indices[start : start + ENCODING_BATCH_SIZE]
            features = all_items[batch].compute_features(encoder)
            self.cache.write_features(identity, media.items[batch].tolist(), features)
            features_by_index |= zip(batch.tolist(), features, strict=True)
        return np.stack([features_by_index[index] for index in range(len(media.items))])


def create_unlabeled_sample(table: Table) -> Sample:
    return Sample(table, np.zeros((len(table), 1)), np.ones(len(table), np.float32), Squared())


def _list_column_blocks(table: Table) -> list[Matrix]:
    return [table.to_matrix(), *table.wide]
