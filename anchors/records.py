"""The records in the store. None has a field for a data row, a label, a column name or a path."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from search_spaces import Genome, Task

# The origin of a warm-started trial is this prefix and the source dataset's name or short fingerprint.
ANCHOR_ORIGIN_PREFIX = "anchor from "


@dataclass(frozen=True)
class MetaFeatures:
    """Statistics of a dataset that do not depend on the units of its columns."""

    fingerprint: str
    task: Task
    row_count: int
    column_count: int
    output_count: int
    categorical_fraction: float  # the fraction of the columns that are categorical
    max_cardinality: int
    missing_fraction: float  # the fraction of the numeric cells that are missing
    imbalance: float  # 0 for balanced classes or a symmetric target, up to 1 for imbalanced or skewed ones
    linear_landmark: float = 0.0  # the fraction of the target's variance that a linear model explains
    neighbor_landmark: float = 0.0  # the fraction of the target's variance that k-nearest neighbors explain
    modalities: str = "table"  # a space-separated subset of: audio image series table text video


@dataclass(frozen=True)
class Run:
    """The dataset and the settings of one search."""

    metafeatures: MetaFeatures
    name: str | None
    metric: str
    greater_is_better: bool
    time_budget: float | None
    seed: int
    fold_count: int
    excluded_components: tuple[str, ...] = ()  # the names of the components that do not apply to the dataset
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])


@dataclass(frozen=True)
class MutationEffect:
    """One run's estimate of a mutation feature's effects. Each effect is shrunk by its confidence, from 0 to 1."""

    feature_name: str
    gain: float  # the improvement over the parent, from -1 to 1
    gain_confidence: float
    log_cost: float  # the log of the ratio of the offspring's fit time to the parent's
    cost_confidence: float
    failure_probability: float  # the increase over the parent's failure probability


class RunStatus(StrEnum):
    """The outcome of a completed run."""

    FINISHED = "finished"
    NO_GAIN = "no_gain"  # the model is no better than a constant prediction
    FALLBACK = "fallback"  # no pipeline finished within the time budget, so the model is a linear fallback


@dataclass(frozen=True)
class Result:
    """The result of a completed run."""

    score: float
    seconds: float
    weights: Mapping[int, float]  # the ensemble weights, by trial number
    mutation_effects: Sequence[MutationEffect] = ()
    status: RunStatus = RunStatus.FINISHED


class State(StrEnum):
    """The final state of a trial. The values are stored in the database and in model files."""

    FINISHED = "finished"
    TIME_LIMITED = "hurried"  # all folds ran, but a timeout stopped the learner early
    PRUNED = "outraced"  # significantly worse than other trials on its first folds
    CANCELLED = "unfinished"  # its remaining folds did not fit in the budget
    TIMEOUT = "timeout"
    FAILED = "failed"  # raised an exception
    CRASHED = "crashed"  # its worker process exited


@dataclass(frozen=True)
class Trial:
    """The evaluation of one genome in one run."""

    number: int
    genome: Genome
    origin: str
    parent: int | None  # the parent trial's number
    state: State
    seconds: float
    score: float | None = None  # set only if all folds ran
    fold_scores: tuple[float | None, ...] = ()
    failure_cause: str | None = None  # an exception class and a component; never the message, which may quote data
    end_seconds: float = 0.0  # measured from the start of the run
