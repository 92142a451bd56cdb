"""Columns of text, images, audio, video or series, and the encoders that turn their items into features."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from search_spaces.problem import Modality

Matrix = Any  # a dense array or a CSR matrix

BATCH_SIZE = 256  # the maximum number of decoded items in memory
# The number of items from which a column's cost is estimated. Other modalities may have to open a file per item.
TEXT_COST_SAMPLE_SIZE = 500
COST_SAMPLE_SIZE = 12


class UnreadableError(Exception):
    """A media file is missing, corrupt or in an unsupported format."""


@contextmanager
def translate_decoder_errors() -> Iterator[None]:
    """Raise `UnreadableError` in place of any error other than `MemoryError`."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # a decoder can raise any exception on a corrupt file
        raise UnreadableError from error


class ItemCost(NamedTuple):
    """The estimated cost of encoding one item."""

    seconds: float  # the time on one core
    feature_bytes: float


@dataclass(frozen=True)
class MediaEncoder(ABC):
    """Computes features that depend on no label and no other row, so each item is encoded once for all folds.

    The fields that `pin` sets are excluded from comparison, so a pinned encoder equals the original.
    """

    @abstractmethod
    def estimate_cost(self, item: Any) -> ItemCost: ...

    @abstractmethod
    def preprocess_item(self, item: Any) -> Any:
        """Return the input of `encode_batch` for `item`, or any valid placeholder if `item` is None."""

    @abstractmethod
    def encode_batch(self, inputs: list[Any]) -> Matrix:
        """Return one row of features per preprocessed item."""

    def pin(self, items: Sequence[Any]) -> Self:
        """Return this encoder with its unresolved settings fixed, such as the weights' revision or series length."""
        return self

    def load(self) -> None:  # noqa: B027
        """Run the one-time initialization, such as loading weights, so that it is not timed with a batch."""

    def get_pending_download(self) -> str | None:
        """Return the name of the model that `pin` would have to download, if any."""
        return None

    @property
    def identity(self) -> str | None:
        """The pinned encoder's key in the feature cache, or None if its features are not cached on disk."""
        return None

    def __call__(self, items: Sequence[Any], thread_count: int = 1) -> Matrix:
        """Return one row of features per item. The row of a missing or unreadable item is NaN."""
        batches = []
        for start in range(0, len(items), BATCH_SIZE):
            inputs, is_readable = self.preprocess_batch(items[start : start + BATCH_SIZE], thread_count)
            features = self.encode_batch(inputs)
            if not is_readable.all():
                features[~is_readable] = np.nan
            batches.append(features)
        return stack_rows(batches)

    def preprocess_batch(self, items: Sequence[Any], thread_count: int) -> tuple[list[Any], np.ndarray]:
        """Return the inputs of `encode_batch`, and a mask that is False for those that are placeholders."""
        self.load()
        with ThreadPoolExecutor(thread_count) as executor:
            map_items = executor.map if thread_count > 1 else map
            results = list(map_items(self._try_preprocess_item, items))
        inputs = [self.preprocess_item(None) if result is None else result for result in results]
        is_readable = np.array([result is not None for result in results])
        return inputs, is_readable

    def _try_preprocess_item(self, item: Any) -> Any:
        with suppress(UnreadableError):
            return None if item is None else self.preprocess_item(item)
        return None


@dataclass(frozen=True, eq=False)
class Media:
    """A selection of rows of one media column. Indexing it copies no item."""

    modality: Modality
    # Each object is a string, a `Path`, an image, a series as a tuple of channels, or None for a missing value.
    items: np.ndarray
    item_indices: np.ndarray  # each row's index in `items`
    # For each encoder, its pinned form and its precomputed features of all `items`.
    shared_features: dict[MediaEncoder, tuple[MediaEncoder, Matrix]] = field(default_factory=dict)
    thread_count: int = 1
    failures: dict[int, Any] = field(default_factory=dict)  # missing or unreadable files, by index in `items`
    row_features: dict[MediaEncoder, Matrix] = field(default_factory=dict, init=False)  # the features of these rows

    def __getitem__(self, row_indices: np.ndarray | slice) -> Media:
        return replace(self, item_indices=self.item_indices[row_indices])

    @classmethod
    def stack(cls, chunks: Sequence[Media]) -> Media:
        """Return the concatenated rows of `chunks`."""
        first_chunk = chunks[0]
        if all(chunk.items is first_chunk.items for chunk in chunks):
            return replace(first_chunk, item_indices=np.concatenate([chunk.item_indices for chunk in chunks]))
        offsets = np.cumsum([0, *(len(chunk.items) for chunk in chunks)])
        item_indices = np.concatenate(
            [chunk.item_indices + offset for chunk, offset in zip(chunks, offsets, strict=False)]
        )
        shared_features = {
            encoder: (pinned_encoder, stack_rows([chunk.shared_features[encoder][1] for chunk in chunks]))
            for encoder, (pinned_encoder, _) in first_chunk.shared_features.items()
            if all(encoder in chunk.shared_features for chunk in chunks)
        }
        items = np.concatenate([chunk.items for chunk in chunks])
        return cls(first_chunk.modality, items, item_indices, shared_features=shared_features)

    def compact(self) -> Media:
        """Return these rows with the unreferenced items removed."""
        used_indices, item_indices = np.unique(self.item_indices, return_inverse=True)
        return Media(self.modality, self.items[used_indices], item_indices)

    def pin(self, encoder: MediaEncoder) -> Any:
        """Return `encoder` as it was pinned for the precomputed features, or else pinned to these rows."""
        if encoder in self.shared_features:
            pinned_encoder, _ = self.shared_features[encoder]
            return pinned_encoder
        return encoder.pin(self.items[self.item_indices].tolist())

    def compute_features(self, encoder: MediaEncoder) -> Matrix:
        """Return the features of each row, encoding each distinct item at most once."""
        if encoder in self.shared_features:
            _, item_features = self.shared_features[encoder]
            return item_features[self.item_indices]
        if encoder not in self.row_features:
            compact_media = self.compact()
            order = compact_media.argsort_by_length(np.arange(len(compact_media.items)))
            sorted_features = encoder(compact_media.items[order].tolist(), self.thread_count)
            row_features = sorted_features[np.argsort(order)[compact_media.item_indices]]
            if not sparse.issparse(row_features):
                self.record_failures(np.isnan(row_features[:, 0]))
            self.row_features[encoder] = row_features
        return self.row_features[encoder]

    def record_failures(self, has_failed: np.ndarray) -> None:
        """Add the items of the rows in the mask `has_failed` to `failures`, except missing values."""
        indices = self.item_indices[has_failed].tolist()
        self.failures.update({index: self.items[index] for index in indices if self.items[index] is not None})

    def estimate_item_cost(self, encoder: MediaEncoder) -> ItemCost:
        """Return the mean cost of `encoder` over a sample of the items."""
        sample_size = TEXT_COST_SAMPLE_SIZE if self.modality is Modality.TEXT else COST_SAMPLE_SIZE
        sampled_items = self.items[:: len(self.items) // sample_size + 1]
        return ItemCost(*np.mean([encoder.estimate_cost(item) for item in sampled_items], axis=0))

    def argsort_by_length(self, item_indices: np.ndarray) -> np.ndarray:
        """Return the permutation that sorts `item_indices` by text length, which minimizes the padding of batches."""
        lengths = [len(item) if isinstance(item, str) else 0 for item in self.items[item_indices]]
        return np.argsort(lengths, kind="stable")

    def list_unreadable_items(self, features: Matrix) -> list[Any]:
        """Return the items whose rows of `features` are NaN, except missing values."""
        if sparse.issparse(features):
            return []
        failed_indices = np.unique(self.item_indices[np.isnan(features[:, 0])])
        return [item for item in self.items[failed_indices.astype(int)] if item is not None]


def stack_rows(blocks: Sequence[Matrix]) -> Matrix:
    return sparse.vstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.vstack(blocks)
