"""A `Candidate` is a genome to evaluate. It is a `RunningTrial` while its folds run, and a `Trial` afterwards."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from statistics import median

import numpy as np

import anchors
from anchors import State
from automl.execution.protocol import FoldResult
from automl.search.mutation_features import MutationFeatures
from automl.search.origin import TrialOrigin
from search_spaces import Genome
from search_spaces.domains import DEFAULT_STEP_SIZE


@dataclass(frozen=True)
class Candidate:
    genome: Genome
    origin: TrialOrigin
    origin_detail: str = ""  # the name of the anchor's dataset, or of the mutation
    parent: Trial | None = None
    features: MutationFeatures | None = None
    expected_fold_seconds: float = math.inf  # infinite if unknown
    step_size: float = DEFAULT_STEP_SIZE  # its mutation's step size, which its offspring perturb and inherit

    @property
    def origin_label(self) -> str:
        """The origin as it is stored and displayed."""
        return self.origin.value + self.origin_detail


@dataclass
class RunningTrial:
    number: int
    candidate: Candidate
    pending_folds: list[int]
    kept_folds: range  # the folds whose pipelines represent the trial until it is refitted
    needs_refit: bool
    is_waiting_for_features: bool
    encoding_latency_seconds: float  # the encoding time per row, unless the workers include it in their measurement
    results: dict[int, FoldResult] = field(default_factory=dict)  # keyed by fold index
    seconds: float = 0.0
    is_duplicate: bool = False  # whether the first fold's predictions equal those of an earlier trial

    @property
    def fold_seconds(self) -> float:
        return self.seconds / max(len(self.results), 1)

    def concatenate_predictions(self) -> np.ndarray:
        """Return the predictions of the finished folds up to the first unfinished one."""
        return np.vstack([self.results[fold].predictions for fold in takewhile(self.results.__contains__, count())])

    def estimate_latency(self) -> float:
        """Return the seconds per row that this trial would add to a model's predictions."""
        pipeline_count = 1 if self.needs_refit else len(self.kept_folds)
        pipeline_latency = median(result.latency_seconds for result in self.results.values())
        return pipeline_latency * pipeline_count + self.encoding_latency_seconds


@dataclass(frozen=True, eq=False)
class Trial:
    number: int
    candidate: Candidate
    state: State
    seconds: float = 0.0  # the total over all folds
    end_seconds: float = 0.0  # measured from the start of the run
    fold_scores: tuple[float | None, ...] = ()
    cause: str | None = None  # set only if the trial failed

    # These are set if the first fold finished and no fold failed.
    # The out-of-fold predictions for the first validation rows.
    predictions: np.ndarray = field(default_factory=lambda: np.empty(0))
    fold_seconds: float = 0.0
    latency_seconds: float = 0.0  # the prediction time per row, after the refit if the trial needs one

    # These are set if all folds finished.
    score: float | None = None
    objective: float = math.inf
    pipelines: tuple[bytes, ...] = ()  # the refit, or until then the fold pipelines
    fold_pipelines: Mapping[int, bytes] = field(default_factory=dict)
    rounds: int | None = None  # the mean over the folds
    row_bytes: float = 0.0  # estimated memory per training row
    needs_refit: bool = False

    @property
    def genome(self) -> Genome:
        return self.candidate.genome

    @property
    def has_predictions(self) -> bool:
        return len(self.predictions) > 0

    @property
    def nbytes(self) -> int:
        return self.predictions.nbytes + sum(map(len, self.pipelines))

    def to_parent(self) -> Trial:
        """Return a copy that does not keep the fitted pipelines or the ancestors in memory."""
        return replace(self, candidate=replace(self.candidate, parent=None), pipelines=(), fold_pipelines={})

    def to_record(self) -> anchors.Trial:
        """Return the form that the anchor store and the model's header keep."""
        parent = self.candidate.parent
        return anchors.Trial(
            number=self.number,
            genome=self.genome,
            origin=self.candidate.origin_label,
            parent=parent.number if parent else None,
            state=self.state,
            seconds=round(self.seconds, 3),
            score=self.score,
            fold_scores=self.fold_scores,
            failure_cause=self.cause,
            end_seconds=round(self.end_seconds, 1),
        )
