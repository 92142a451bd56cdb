"""Computing the media features that genomes need, in batches on the workers, once for all folds and genomes."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from anchors import State
from automl.data.media import warn_download, warn_unreadable
from automl.errors import DataError, warn
from automl.execution.protocol import EncodingResult, EncodingTask, TaskFailure
from automl.media.cache import FeatureCache
from search_spaces import Genome, Problem, SearchSpace
from search_spaces.core.media import ItemCost, Matrix, Media, MediaEncoder, stack_rows
from search_spaces.readers.pretrained import PretrainedEncoder

type FeatureKey = tuple[int, MediaEncoder]  # the index of a media column, and its encoder
type ShareFeaturesFunction = Callable[[int, MediaEncoder, Matrix], None]

BATCH_SECONDS = 0.7  # longer batches delay the folds that wait for a worker; shorter ones have more overhead
MIN_TIMED_BATCHES = 5  # an extraction is cancelled for being too slow only after this many batches
# Testing for the device file avoids importing PyTorch in the driver.
GPU_DEVICE_PATH = Path("/dev/nvidiactl")
GPU_TIME_FACTOR = 0.1


@dataclass
class Extraction:
    """The state of the extraction for one `FeatureKey`."""

    pinned_encoder: MediaEncoder | None = None
    pending_batches: list[np.ndarray] = field(default_factory=list)  # item indices. An empty batch pins the encoder
    finished_batches: list[tuple[np.ndarray, Matrix]] = field(default_factory=list)
    remaining_item_count: int = 0
    failure: TaskFailure | None = None

    def abort(self, failure: TaskFailure) -> None:
        self.failure = failure
        self.pending_batches = []


class FeatureExtractor:
    """Schedules the batches of each extraction, and passes the complete features to `share_features`.

    With `is_timed`, the measured time of the batches corrects the declared cost of pretrained encoders.
    """

    def __init__(
        self,
        space: SearchSpace,
        problem: Problem,
        media: tuple[Media, ...] = (),
        *,
        is_timed: bool = False,
        share_features: ShareFeaturesFunction = lambda *_: None,
    ) -> None:
        self.space = space
        self.problem = problem
        self.media = media
        self.is_timed = is_timed
        self.share_features = share_features
        self.cache = FeatureCache()
        self.extractions: dict[FeatureKey, Extraction] = {}
        for column, column_media in enumerate(media):
            self.extractions |= {(column, encoder): Extraction() for encoder in column_media.shared_features}
        self.has_precomputed_features = bool(self.extractions)  # if true, no other features are extracted
        self.declared_item_costs: dict[FeatureKey, ItemCost] = {}
        # Totals over the batches of pretrained encoders. The initial values are a prior worth one second.
        self.measured_seconds = GPU_TIME_FACTOR if GPU_DEVICE_PATH.exists() else 1.0
        self.declared_seconds = 1.0
        self.checked_columns: set[int] = set()  # the columns whose unreadable files have been reported
        self.is_offline = False
        self.notes: list[str] = []

    def list_required_keys(self, genome: Genome) -> list[FeatureKey]:
        if not self.media:
            return []
        steps = [self.space[gene.name].build(gene, self.problem) for _, gene in genome if self.space[gene.name].reads]
        keys = []
        for column, media in enumerate(self.media):
            for step in steps:
                if step.modality is media.modality:
                    keys += [(column, encoder) for encoder in step.encoders]
        return keys

    def list_missing_keys(self, genome: Genome) -> list[FeatureKey]:
        """Return the keys that `genome` requires and whose features are not complete."""
        keys = self.list_required_keys(genome)
        return [key for key in keys if key not in self.extractions or self.extractions[key].remaining_item_count]

    def is_busy(self) -> bool:
        return any(
            extraction.remaining_item_count and not extraction.failure for extraction in self.extractions.values()
        )

    def find_failure(self, genome: Genome) -> TaskFailure | None:
        """Return the failure of an extraction that `genome` requires, if there is one."""
        extractions = (self.extractions[key] for key in self.list_required_keys(genome) if key in self.extractions)
        return next((extraction.failure for extraction in extractions if extraction.failure), None)

    def can_start(self, genome: Genome) -> bool:
        """Return whether the features that `genome` lacks could be extracted now, given enough time and memory."""
        if self.has_precomputed_features or self.is_busy() or self.find_failure(genome):
            return False
        return not (
            self.is_offline and any(encoder.get_pending_download() for _, encoder in self.list_missing_keys(genome))
        )

    def estimate_item_seconds(self, key: FeatureKey) -> float:
        """Return the seconds to encode one item on one core."""
        seconds = self._get_declared_item_cost(key).seconds
        _, encoder = key
        correction = self.measured_seconds / self.declared_seconds if isinstance(encoder, PretrainedEncoder) else 1
        return float(seconds * correction)

    def estimate_seconds(self, keys: Iterable[FeatureKey]) -> float:
        """Return the seconds to encode all items for `keys` on one core."""
        return sum(self.estimate_item_seconds(key) * self._count_items(key) for key in keys)

    def estimate_bytes(self, keys: Iterable[FeatureKey]) -> float:
        """Return the size of the features of all items for `keys`."""
        return sum(self._get_declared_item_cost(key).feature_bytes * self._count_items(key) for key in keys)

    def request_features(self, genome: Genome) -> None:
        for key in self.list_required_keys(genome):
            if key in self.extractions:
                continue
            _, encoder = key
            download_name = encoder.get_pending_download()
            if download_name and all(
                other_encoder.get_pending_download() != download_name for _, other_encoder in self.extractions
            ):
                warn_download(download_name)
            self.extractions[key] = Extraction(
                pending_batches=[np.empty(0, int)], remaining_item_count=self._count_items(key)
            )

    def get_next_task(self) -> EncodingTask | None:
        for (column, encoder), extraction in self.extractions.items():
            if extraction.pending_batches:
                name = type(encoder).__name__
                return EncodingTask(
                    name, column, extraction.pinned_encoder or encoder, extraction.pending_batches.pop()
                )
        return None

    def record_result(self, result: EncodingResult | TaskFailure, remaining_core_seconds: float) -> None:
        """Store a batch, and cancel its extraction if the rest would take longer than `remaining_core_seconds`."""
        task = result.task
        assert isinstance(task, EncodingTask)
        key = task.column, task.encoder
        extraction = self.extractions[key]
        if extraction.failure:
            return
        if isinstance(result, TaskFailure):
            extraction.abort(self._classify_failure(task, result))
            return
        if extraction.pinned_encoder is None:
            self._plan_batches(extraction, task.column, result.pinned_encoder)
        else:
            self._store_batch(extraction, result, extraction.pinned_encoder.identity)
        if not extraction.remaining_item_count:
            self._publish_features(extraction, task.column, result.pinned_encoder)
        elif len(extraction.finished_batches) >= MIN_TIMED_BATCHES:
            required_seconds = extraction.remaining_item_count * self.estimate_item_seconds(key)
            if required_seconds > remaining_core_seconds:
                extraction.abort(TaskFailure(task, 0, State.CANCELLED, f"no time for {task.name}"))

    def _plan_batches(self, extraction: Extraction, column: int, pinned_encoder: MediaEncoder) -> None:
        """Take the cached features, and divide the other items into batches of similar item size."""
        media = self.media[column]
        extraction.pinned_encoder = pinned_encoder
        cached_features = (
            self.cache.read_features(identity, media.items.tolist()) if (identity := pinned_encoder.identity) else {}
        )
        if cached_features:
            extraction.finished_batches.append(
                (np.array(list(cached_features)), np.stack(list(cached_features.values())))
            )
        indices = np.setdiff1d(np.arange(len(media.items)), list(cached_features))
        indices = indices[media.argsort_by_length(indices)]
        extraction.remaining_item_count = len(indices)
        seconds = len(indices) * self.estimate_item_seconds((column, pinned_encoder))
        batch_count = math.ceil(seconds / BATCH_SECONDS / 2) * 2
        batches = np.array_split(indices, min(batch_count, len(indices))) if len(indices) else []
        # In random order, the timings of the first batches are representative of the rest.
        extraction.pending_batches = [batches[index] for index in np.random.default_rng(0).permutation(len(batches))]

    def _store_batch(self, extraction: Extraction, result: EncodingResult, identity: str | None) -> None:
        task = result.task
        extraction.finished_batches.append((task.item_indices, result.features))
        extraction.remaining_item_count -= len(task.item_indices)
        if not identity:  # only pretrained encoders have a cache identity
            return
        self.cache.write_features(identity, self.media[task.column].items[task.item_indices].tolist(), result.features)
        if self.is_timed:
            item_seconds = self._get_declared_item_cost((task.column, task.encoder)).seconds
            self.measured_seconds += result.seconds
            self.declared_seconds += item_seconds * len(task.item_indices)

    def _publish_features(self, extraction: Extraction, column: int, pinned_encoder: MediaEncoder) -> None:
        media = self.media[column]
        item_indices, batch_features = zip(*extraction.finished_batches, strict=True)
        features = stack_rows(batch_features)[np.argsort(np.concatenate(item_indices))]
        extraction.finished_batches = []
        self.share_features(column, pinned_encoder, features)
        if column not in self.checked_columns:
            self.checked_columns.add(column)
            _report_unreadable_files(media, features)
        note = f"read {media.modality} with {pinned_encoder}"
        if pinned_encoder.identity and note not in self.notes:
            self.notes.append(note)

    def _classify_failure(self, task: EncodingTask, failure: TaskFailure) -> TaskFailure:
        """Return `failure`, or a cancellation if the weights failed to download, which is not due to the genome."""
        download_name = task.encoder.get_pending_download()
        if not download_name:
            return failure
        self.is_offline = True
        note = f"{download_name} could not be downloaded, so the search used only the extractors that need no download"
        self.notes.append(note)
        warn(f"{note}: {failure.detail}")
        return TaskFailure(task, 0, State.CANCELLED, "no download", failure.detail)

    def _count_items(self, key: FeatureKey) -> int:
        column, _ = key
        return len(self.media[column].items)

    def _get_declared_item_cost(self, key: FeatureKey) -> ItemCost:
        """Return the seconds and bytes per item that the encoder declares for this column."""
        if key not in self.declared_item_costs:
            column, encoder = key
            self.declared_item_costs[key] = self.media[column].estimate_item_cost(encoder)
        return self.declared_item_costs[key]


def _report_unreadable_files(media: Media, item_features: Matrix) -> None:
    """Warn about the unreadable files, or raise `DataError` if no file is readable."""
    unreadable_items = Media(media.modality, media.items, np.arange(len(media.items))).list_unreadable_items(
        item_features
    )
    if unreadable_items and len(unreadable_items) == sum(item is not None for item in media.items):
        raise DataError(f"none of the {media.modality} files can be read, such as {unreadable_items[0]}")
    warn_unreadable(unreadable_items)
