"""The facts about a fit that are saved in a model's header."""

import math
from dataclasses import dataclass

from anchors import RunStatus


@dataclass(frozen=True)
class Summary:
    """The outcome of a fit."""

    metric: str
    greater_is_better: bool
    score: float
    baseline: float  # the score of a constant prediction
    rows: int
    validation: str
    notes: tuple[str, ...]
    seconds: float
    busy_seconds: float  # the time that workers spent fitting and predicting
    dataset: str  # the dataset's fingerprint
    run: str
    pruned: int = 0  # offspring that the surrogate rejected, and that were never evaluated
    warnings: tuple[str, ...] = ()
    latency_seconds: float = 0.0  # the time to predict a row on one core
    is_single_row_latency: bool = False  # if false, the latency was measured within a batch
    status: RunStatus = RunStatus.FINISHED
    margin: float = math.inf  # half the width of the score's 95% interval
    class_fractions: tuple[float, ...] = ()  # the fraction of the rows in each class, in label order
    interrupted: bool = False  # whether Ctrl-C ended the search
    evolved_features: tuple[str, ...] = ()  # formulas of the fittest features that the ensemble uses


@dataclass(frozen=True)
class RefitConfig:
    """The settings that `refit` repeats, in addition to the schema and the genomes."""

    metric: str | None  # None if it was a function, which is not stored
    roles: dict[str, str | None]
    kinds: dict[str, str]
    fold_count: int | None
    seed: int
    inferred_roles: dict[str, str]
    allow_training_rows: bool
