"""The pipelines that score the unlabeled rows. A search selects them periodically, and each batch refits them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from automl.active_learning.features import PoolFeatures
from automl.api import search_model
from automl.data.folds import make_folds
from automl.data.labels import MAX_INFERRED_CLASS_COUNT
from automl.data.metafeatures import describe_problem
from automl.data.target import infer_target
from automl.execution.inline import InlineExecutor
from automl.metrics.resolution import is_classification_metric, resolve_metric
from automl.model.model import Model, fit_genomes
from automl.search.budget import Budget
from automl.search.options import Options
from automl.search.training_data import TrainingData
from search_spaces import Genome, Task
from search_spaces.parts import Stopping
from search_spaces.pipeline import Pipeline, fit_pipeline
from search_spaces.table import Sample, Table

TRIAL_COUNT = 10
FOLD_COUNT = 3
SEARCH_GROWTH_FACTOR = 2.5  # the search is repeated when the label count has grown by this factor
UNIFORM_LEARNER_COUNT = 4  # learners that always join the ensemble, since few labels cannot identify the best
MAX_MEMBERS = 5
MIN_VOTERS = 3
VOTER_SUBSAMPLE_FRACTION = 0.75
MAX_DISTINCT_LABEL_FRACTION = 0.9  # above this fraction of distinct labels, they are treated as text or identifiers
MIN_LABELS = 4
MAX_TRAINING_ROWS = 5000
SAMPLING_BIAS_NOTE = (
    "queried rows are harder than average, so the score is biased. Use audit() for an unbiased score on the pool"
)


@dataclass(frozen=True)
class CommitteePlan:
    """The result of a search. A project stores the fields in this order."""

    task: str
    label_count: int
    members: tuple[tuple[str, float, int | None], ...]  # each member's genome as JSON, weight and round count

    def is_valid_for(self, data: TrainingData, features: PoolFeatures) -> bool:
        genomes = (Genome.from_json(genome_json) for genome_json, _, _ in self.members)
        is_in_space = all(features.space.adapt(genome) == genome for genome in genomes)
        is_recent = len(data.sample) < SEARCH_GROWTH_FACTOR * self.label_count
        return is_in_space and is_recent and self.task == data.target.task


def is_classification(labels: list[Any], options: Options) -> bool:
    """Return whether `labels` are classes. Integers in a small range are classes even if none is repeated."""
    if options.task:
        return options.task is not Task.REGRESSION
    if (metric_implies_classes := is_classification_metric(options.metric)) is not None:
        return metric_implies_classes
    if not all(isinstance(label, int | float) for label in labels):
        return True
    are_integers = all(isinstance(label, int) for label in labels)
    return are_integers and (len(set(labels)) <= 2 or max(labels) - min(labels) < MAX_INFERRED_CLASS_COUNT)


def create_label_frame(labels: list[Any], name: str) -> pd.DataFrame:
    """Return `labels` as one column. A mix of numbers and strings becomes all strings."""
    has_mixed_types = len({isinstance(label, str) for label in labels}) > 1
    return pd.DataFrame({name: list(map(str, labels)) if has_mixed_types else labels})


def build_training_data(labels: Mapping[int, Any], features: PoolFeatures, options: Options) -> TrainingData | None:
    """Return the labeled rows, or None if the number of labels or of distinct labels does not allow a fit."""
    values = list(labels.values())
    are_classes = is_classification(values, options)
    distinct_count = len(set(values))
    max_class_count = max(MAX_INFERRED_CLASS_COUNT, MAX_DISTINCT_LABEL_FRACTION * len(values))
    has_too_many_classes = are_classes and distinct_count > max_class_count
    if distinct_count < 2 or len(values) < MIN_LABELS or has_too_many_classes:
        return None
    frame = create_label_frame(values, features.pool.target or "label")
    target = infer_target(frame, options.task, are_classes, None)
    metric = resolve_metric(options.metric, target, frame)
    table = features.take_rows(list(labels))
    weights = np.ones(len(frame), np.float32)
    sample = Sample(table, metric.target.encode(frame), weights, metric.loss, seed=options.seed)
    return TrainingData(
        schema=features.schema,
        target=metric.target,
        metric=metric,
        sample=sample,
        problem=replace(describe_problem(sample, target.task), english=features.problem.english),
        folds=make_folds(sample, FOLD_COUNT, np.inf),
        roles={},
        kinds={column.name: column.get_declared_kind() for column in features.schema.used_columns},
        notes=(*features.pool.notes, SAMPLING_BIAS_NOTE),
        nbytes=table.nbytes,
    )


def search_committee_plan(data: TrainingData, features: PoolFeatures, options: Options) -> CommitteePlan:
    sample = data.sample.subsample(MAX_TRAINING_ROWS)
    subsample = replace(data, sample=sample, folds=replace(make_folds(sample, FOLD_COUNT, np.inf), allows_refit=False))
    config = replace(options.config, uniform_learner_count=UNIFORM_LEARNER_COUNT)
    options = replace(options, space=features.space, config=config)
    model = search_model(subsample, options, Budget(None, TRIAL_COUNT), InlineExecutor())
    genomes = {trial.number: trial.genome for trial in model.description.trials}
    weights = model.description.weights
    members = tuple(
        (genomes[number].to_json(), weights[number], model.get_predictor().compute_mean_rounds(number))
        for number in sorted(weights, key=lambda number: -weights[number])[:MAX_MEMBERS]
    )
    return CommitteePlan(data.target.task, len(data.sample), members)


class Committee:
    def __init__(self, data: TrainingData, features: PoolFeatures, plan: CommitteePlan, options: Options) -> None:
        self.data = data
        self.space = features.space
        self.options = replace(options, space=features.space)
        self.members = [(Genome.from_json(genome_json), rounds) for genome_json, _, rounds in plan.members]
        self.weights = np.array([weight for _, weight, _ in plan.members])
        self.weights /= self.weights.sum()

    def predict(self, table: Table) -> np.ndarray:
        step_outputs: dict[str, Table] = {}
        member_predictions = [pipeline.predict(table, step_outputs) for pipeline in self._pipelines]
        return np.tensordot(self.weights, member_predictions, 1)

    def predict_proba(self, table: Table) -> np.ndarray:
        return self.data.target.format_probabilities(self.predict(table))

    def predict_votes(self, table: Table) -> np.ndarray:
        """Return each voter's predictions, as an array of shape (voters, rows, outputs)."""
        return np.stack([pipeline.predict(table) for pipeline in self._pipelines + self._extra_voters])

    @cached_property
    def model(self) -> Model:
        """The members, cross-fitted and calibrated on all labels."""
        genomes = {genome: float(weight) for (genome, _), weight in zip(self.members, self.weights, strict=True)}
        return fit_genomes(genomes, self.data, self.options, Budget(None, len(genomes)), InlineExecutor())

    @cached_property
    def _pipelines(self) -> list[Pipeline]:
        return [self._fit_member(member, self.data.sample.subsample(MAX_TRAINING_ROWS)) for member in self.members]

    @cached_property
    def _extra_voters(self) -> list[Pipeline]:
        """Refits of the first member on random subsamples, so that there are at least `MIN_VOTERS` voters."""
        sample = self.data.sample
        row_count = min(MAX_TRAINING_ROWS, round(VOTER_SUBSAMPLE_FRACTION * len(sample)))
        seeds = range(sample.seed + 1, sample.seed + 1 + MIN_VOTERS - len(self.members))
        return [self._fit_member(self.members[0], replace(sample, seed=seed).subsample(row_count)) for seed in seeds]

    def _fit_member(self, member: tuple[Genome, int | None], sample: Sample) -> Pipeline:
        genome, rounds = member
        return fit_pipeline(genome, self.space, self.data.problem, sample, Stopping(rounds=rounds))
