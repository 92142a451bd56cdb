"""Turning a `Dataset` and a metric into the encoded rows, folds and scorer that a study needs."""

import timeit
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from automl.data.columns import Kind
from automl.data.dataset import Dataset
from automl.data.folds import Folds, make_folds, make_splitter_folds
from automl.data.leakage import detect_target_leakage
from automl.data.metafeatures import describe_problem
from automl.data.parsing import ParsedDataset, parse_dataset
from automl.data.raw_table import RawTable
from automl.data.schema import Schema
from automl.data.schema_inference import infer_schema
from automl.data.structure import infer_structure
from automl.data.target import Target, infer_target
from automl.data.validation import append_validation_rows, is_validation_table, parse_validation_table
from automl.ensemble.score_estimation import BLOCK_COUNT
from automl.errors import DataError, format_values, warn
from automl.media.extraction import FeatureExtractor
from automl.metrics.resolution import is_classification_metric, resolve_metric
from automl.metrics.resolved import ResolvedMetric
from automl.metrics.scorer import Scorer
from automl.search.budget import Budget
from automl.search.cost_model import estimate_fold_budget, estimate_readable_fraction
from automl.search.options import Options
from search_spaces import Problem, Task
from search_spaces.core.splits import assign_folds, subsample_rows
from search_spaces.table import Sample, Table

MIN_MEDIA_ROWS = 200  # at least this many rows of media are used, however short the budget
MAX_BASELINE_ROWS = 200_000  # the maximum number of a fold's rows on which the baseline is fitted
MAX_DECISION_ROWS = 3000  # the maximum number of a fold's rows on which the baseline's decision rule is fitted


@dataclass(frozen=True)
class TrainingData:
    schema: Schema
    target: Target
    metric: ResolvedMetric
    sample: Sample
    problem: Problem
    folds: Folds
    roles: dict[str, str | None]
    kinds: dict[str, str]  # the column kinds that a refit declares
    notes: tuple[str, ...]  # messages about what was inferred, merged or omitted
    nbytes: int  # the size of the input table
    name: str | None = None
    row_encoding_seconds: float = 0.0  # measured only if prediction latency is limited
    inferred_roles: dict[str, str] = field(default_factory=dict)  # the column inferred as "groups" or "time"

    @cached_property
    def scorer(self) -> Scorer:
        """The scorer of the validation rows."""
        return Scorer(
            self.metric,
            self.sample.y[self.folds.validation_indices],
            self.sample.weights[self.folds.validation_indices],
        )

    @cached_property
    def baseline_output(self) -> np.ndarray:
        """The best constant for each validation row, fitted on its fold's training rows, in the metric's form."""
        # Constants that differ between folds would give a ranking metric a spurious order.
        is_rank_metric = self.metric.prediction_type == "probabilities" and not self.metric.follows_loss
        first_train_indices, _ = self.folds.splits[0]
        outputs = []
        for train_indices, validation_indices in self.folds.splits:
            constant = self._fit_constant(first_train_indices if is_rank_metric else train_indices)
            outputs.append(np.repeat(constant, len(validation_indices), axis=0))
        return np.concatenate(outputs)

    @cached_property
    def baseline(self) -> float:
        """The score of `baseline_output`. An error in the user's own metric is raised."""
        return self.scorer.score_formatted(self.baseline_output, strict=not self.metric.is_named)

    @cached_property
    def blocks(self) -> np.ndarray:
        """A block for each validation row, keeping groups and timestamps whole. With time, blocks are in its order."""
        sample = self.sample
        rows = self.folds.validation_indices
        if self.is_ordered_by_time:
            time = np.asarray(sample.time)[rows]
            edges = np.quantile(time, np.arange(1, BLOCK_COUNT) / BLOCK_COUNT, method="higher")
            return np.digitize(time, np.unique(edges))
        groups = rows if sample.groups is None else sample.groups[rows]  # a splitter may repeat rows
        partitions = assign_folds(replace(sample[rows], groups=groups, seed=sample.seed + 1), BLOCK_COUNT)
        # Consecutive partitions go to different halves, so that both halves contain even a tiny class.
        return partitions // 2 + partitions % 2 * (BLOCK_COUNT // 2)

    @property
    def is_ordered_by_time(self) -> bool:
        return self.sample.time is not None and self.sample.groups is None

    def _fit_constant(self, train_indices: np.ndarray) -> np.ndarray:
        train_indices = train_indices[:: len(train_indices) // MAX_BASELINE_ROWS + 1]
        scorer = Scorer(self.metric, self.sample.y[train_indices], self.sample.weights[train_indices])
        constant = scorer.baseline_predictions
        step = len(scorer) // MAX_DECISION_ROWS + 1
        return scorer.format_predictions(constant[:1], scorer[::step].fit_decision_rule(constant[::step]))


def prepare_training_data(dataset: Dataset, options: Options, budget: Budget) -> TrainingData:
    """Read and encode `dataset`, and split it into as many folds as `budget` allows."""
    notes: list[str] = []
    cv = options.cv
    metric_implies_classes = is_classification_metric(options.metric)
    is_classification = options.task is not Task.REGRESSION if options.task else metric_implies_classes
    parsed = parse_dataset(dataset, notes, is_classification, options.get_read_options())
    if len(parsed.labels) < 2:
        raise DataError(f"{parsed.raw_table.title} has 1 sample; training and validation require at least two rows")
    target = infer_target(parsed.labels, options.task, metric_implies_classes, dataset.positive)
    resolved_metric = resolve_metric(options.metric, target, parsed.labels)
    if (
        dataset.positive is None
        and not target.positive_index
        and _assumes_later_class_is_positive(options.metric, resolved_metric)
    ):
        resolved_metric = resolve_metric(options.metric, replace(target, positive_index=1), parsed.labels)
    target = resolved_metric.target

    schema, table = _encode_features(parsed, options.schema, notes)
    time_ranks = None if parsed.time is None else np.unique(parsed.time, return_inverse=True)[1]
    y = target.encode(parsed.labels)
    sample = Sample(
        table, y, parsed.weights, resolved_metric.loss, groups=parsed.groups, time=time_ranks, seed=options.seed
    )
    inferred_roles: dict[str, str] = {}
    if cv is None and sample.groups is None and sample.time is None:
        structure = infer_structure(sample, schema, parsed, _get_index(dataset), options.inferred_roles)
        sample = structure.sample
        schema = structure.schema
        inferred_roles = structure.roles
        notes += structure.notes
    time_name = (options.inferred_roles | inferred_roles | parsed.roles).get("time")
    numeric_names = schema.numeric_names
    time_column = numeric_names.index(time_name) if time_name in numeric_names else None
    problem = describe_problem(sample, target.task, time_column)
    _warn_of_target_leakage(sample, schema, time_name)

    if _is_fold_count(cv):
        if cv is not None and cv < 2:
            raise DataError(f"cv must be 2 folds or more, not {cv}")
        if problem.media and (row_count := _count_readable_rows(sample, problem, options, budget)) < len(sample):
            sample = _subsample_media_rows(sample, row_count, notes)
            problem = describe_problem(sample, target.task, time_column)
        folds = _create_folds(sample, resolved_metric, cv, estimate_fold_budget(problem, budget, options.config))
    elif is_validation_table(cv):
        validation = parse_validation_table(cv, dataset, parsed, schema, target, notes)
        sample, folds = append_validation_rows(sample, parsed, validation, schema, target)
    else:
        labels = sample.y.argmax(axis=1) if target.task is Task.MULTICLASS else sample.y[:, 0]
        folds = make_splitter_folds(cv, sample, parsed.is_kept, labels)

    kinds = parsed.kinds | {column.name: column.get_declared_kind() for column in schema.columns}
    data = TrainingData(
        schema=schema,
        target=target,
        metric=resolved_metric,
        sample=sample,
        problem=replace(problem, allow_training_rows=options.limits.allow_training_rows),
        folds=folds.limit_to_budget(estimate_fold_budget(problem, budget, options.config)),
        roles=parsed.roles,
        kinds={name: kind for name, kind in kinds.items() if kind != Kind.IGNORE},
        notes=tuple(notes),
        nbytes=max(table.nbytes, parsed.raw_table.nbytes),
        name=dataset.name,
        row_encoding_seconds=_measure_row_encoding_seconds(schema, parsed.raw_table)
        if options.limits.predict_ms
        else 0.0,
        inferred_roles=inferred_roles,
    )
    _check_metric_is_defined(data)
    return data


def resplit_training_data(data: TrainingData, options: Options, budget: Budget) -> TrainingData:
    """Return `data` with new folds for `options.seed`. Splits that the user chose are kept."""
    data = replace(data, sample=replace(data.sample, seed=options.seed))
    if not _is_fold_count(options.cv):
        return data
    fold_budget = estimate_fold_budget(data.problem, budget, options.config)
    folds = _create_folds(data.sample, data.metric, options.cv, fold_budget)
    return replace(data, folds=folds.limit_to_budget(fold_budget))


def _is_fold_count(cv: Any) -> bool:
    """Return whether `cv` is a number of folds or None, and not a splitter or a table."""
    return cv is None or isinstance(cv, int | np.integer)


def _get_index(dataset: Dataset) -> pd.Index | None:
    features = dataset.data[0] if isinstance(dataset.data, tuple) else dataset.data
    return features.index if isinstance(features, pd.DataFrame) else None


def _assumes_later_class_is_positive(metric: Any, resolved_metric: ResolvedMetric) -> bool:
    """Return whether `metric` is a user's function of probabilities, which is not told the inferred positive class."""
    if resolved_metric.is_named or resolved_metric.prediction_type != "probabilities":
        return False
    from automl.metrics.adapters import as_callable, unwrap_partial  # imports scikit-learn, which is slow

    function, _ = unwrap_partial(as_callable(metric))
    module_name = getattr(function, "__module__", None) or ""
    return not module_name.startswith("sklearn.")


def _encode_features(parsed: ParsedDataset, previous_schema: Schema | None, notes: list[str]) -> tuple[Schema, Table]:
    """Infer the schema and encode the rows. A refit keeps the columns of `previous_schema`, even the ignored ones."""
    if previous_schema is None:
        return infer_schema(parsed.raw_table, parsed.feature_names, parsed.kinds, notes)
    names = [parsed.raw_table.require_column(column.name, "the") for column in previous_schema.used_columns]
    schema, table = infer_schema(parsed.raw_table, names, parsed.kinds, notes, previous_schema)
    new_columns = iter(schema.columns)
    columns = tuple(column if column.kind is Kind.IGNORE else next(new_columns) for column in previous_schema.columns)
    return replace(schema, columns=columns), table


def _warn_of_target_leakage(sample: Sample, schema: Schema, time_name: str | None) -> None:
    if leaking_names := [name for name in detect_target_leakage(sample, schema) if name != time_name]:
        warn(
            f"the target can be predicted almost perfectly from {format_values(leaking_names)} alone. "
            f"If that column is unavailable at prediction time, give it the kind 'ignore'."
        )


def _count_readable_rows(sample: Sample, problem: Problem, options: Options, budget: Budget) -> int:
    """Return the number of media rows that the fastest extractors can encode within the time and memory limits."""
    space = options.get_space().select_applicable(problem)
    fraction = 1.0
    if default_genomes := space.list_default_genomes():
        extractor = FeatureExtractor(space, problem, sample.table.media)
        memory_bytes = options.limits.get_memory_bytes()
        fraction = estimate_readable_fraction(default_genomes[0], extractor, budget, options.config, memory_bytes)
    return max(MIN_MEDIA_ROWS, int(len(sample) * fraction))


def _subsample_media_rows(sample: Sample, row_count: int, notes: list[str]) -> Sample:
    note = f"about {row_count:,} of {len(sample):,} rows were used, because of the time and memory limits"
    notes.append(note)
    warn(note)
    sample = subsample_rows(sample, np.arange(len(sample)), row_count)
    return replace(sample, table=replace(sample.table, media=tuple(media.compact() for media in sample.table.media)))


def _create_folds(sample: Sample, resolved_metric: ResolvedMetric, fold_count: int | None, fold_budget: float) -> Folds:
    averages_classes = resolved_metric.name not in ("log_loss", "accuracy", "f1_micro")
    return make_folds(sample, None if fold_count is None else int(fold_count), fold_budget, averages_classes)


def _measure_row_encoding_seconds(schema: Schema, raw_table: RawTable) -> float:
    first_row = raw_table.take(np.arange(len(raw_table)) == 0)
    return min(timeit.repeat(lambda: schema.encode(replace(first_row)), number=1, repeat=3))


def _check_metric_is_defined(data: TrainingData) -> None:
    metric = data.metric
    if np.isnan(data.baseline) and (metric.is_named or np.isnan(data.scorer.score(data.scorer.y))):
        raise DataError(
            f"{metric.name} is undefined on the validation rows ({data.folds.description}), which may lack a class "
            f"or contain targets outside the metric's domain. Choose another metric or cv."
        )
