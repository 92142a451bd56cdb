"""The tasks, their results and the executor interface."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from anchors import State
from search_spaces import Genome

if TYPE_CHECKING:  # these imports would delay the start of the workers
    import numpy as np

    from automl.execution.context import EvaluationContext
    from search_spaces.core.media import Matrix, MediaEncoder

OUT_OF_MEMORY = "out of memory"  # a prefix of `TaskFailure.cause`
HANG_TIMEOUT_SECONDS = 1800  # the hard timeout of a task that no time budget bounds


@dataclass(frozen=True)
class FoldTask:
    """Fit one genome on one fold. The fold index after the last one means the refit on all rows."""

    trial_number: int
    genome: Genome
    fold: int
    soft_timeout: float  # seconds after which the learner should stop
    hard_timeout: float  # seconds after which the worker is killed
    expected_seconds: float = math.inf  # infinite if unknown
    max_rows: int | None = None  # the maximum number of training rows
    returns_pipeline: bool = True  # whether the result includes the fitted pipeline as well as the predictions
    rounds: int | None = None  # set for a refit, which has no validation rows for early stopping
    fold_memo: Mapping[Any, Any] = field(default_factory=dict, compare=False)  # see `Sample.fold_memo`

    @property
    def name(self) -> str:
        return self.genome.model.name


@dataclass(frozen=True)
class EncodingTask:
    """Encode a batch of items of one media column. An empty batch only pins the encoder."""

    name: str
    column: int
    encoder: MediaEncoder
    item_indices: np.ndarray
    hard_timeout: float = HANG_TIMEOUT_SECONDS
    expected_seconds: float = math.inf


@dataclass(frozen=True)
class FunctionTask:
    """Call a function that needs no evaluation context. The result is its return value."""

    name: str
    function: Callable[[], Any]
    hard_timeout: float = HANG_TIMEOUT_SECONDS
    expected_seconds: float = math.inf


@dataclass(frozen=True)
class FoldResult:
    task: FoldTask
    seconds: float  # the time to fit and predict
    predictions: np.ndarray
    pipeline: bytes
    latency_seconds: float  # the time per row, measured within a batch unless the context asks for single-row latency
    row_bytes: float  # estimated memory per training row
    rounds: int | None
    is_time_limited: bool  # the learner reached the soft timeout
    fold_memo: Mapping[Any, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class EncodingResult:
    task: EncodingTask
    seconds: float  # the encoding time, excluding the time to load the encoder
    pinned_encoder: MediaEncoder
    features: Matrix


@dataclass(frozen=True)
class TaskFailure:
    task: Task | FunctionTask
    seconds: float
    state: State
    cause: str  # contains no data, so it can be stored
    detail: str = ""  # may quote data


type Task = FoldTask | EncodingTask
type TaskResult = FoldResult | EncodingResult | TaskFailure


class Executor(Protocol):
    worker_count: int  # may change on a cluster
    worker_memory_bytes: int

    def load_context(self, context: EvaluationContext) -> None:
        """Give `context` to the workers, and limit `worker_count` to the number that fit in memory with it."""

    def share_features(self, column: int, pinned_encoder: MediaEncoder, features: Matrix) -> None:
        """Give the workers the features of all items of a media column."""

    def has_free_worker(self) -> bool:
        """Return whether a task can be submitted now."""

    def is_idle(self) -> bool:
        """Return whether no worker is starting or running a task."""

    def submit(self, task: Task) -> None:
        """Start `task`. It produces exactly one result, even if its worker dies."""

    def wait_for_results(self, timeout: float) -> list[TaskResult]:
        """Wait up to `timeout` seconds for a result, and return all available results."""

    def stop(self) -> None:
        """Cancel all running tasks."""
