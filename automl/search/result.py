"""Building the predictor, its score estimate and its summary from a finished study."""

import pickle
from collections import Counter
from dataclasses import dataclass, replace
from numbers import Integral

import anchors
from anchors import RunStatus
from automl.data.schema import Schema
from automl.data.target import Target
from automl.ensemble.calibration import fit_postprocessing
from automl.ensemble.predictor import Predictor
from automl.ensemble.score_estimation import ScoreEstimate, estimate_score
from automl.ensemble.validation_data import ValidationData
from automl.errors import SearchError, get_collected_warnings, warn
from automl.execution.protocol import TaskFailure
from automl.search.budget import Budget
from automl.search.context import LATENCY_LIMIT_FRACTION
from automl.search.members import create_member_penalty, select_members
from automl.search.options import Options
from automl.search.study import Study
from automl.search.summary import RefitConfig, Summary
from automl.search.training_data import TrainingData
from automl.search.validation_sampling import sample_validation_data
from search_spaces import Task
from search_spaces.features.evolved import format_evolved_features

INTERRUPTION_NOTE = "the search was interrupted by Ctrl-C, so this is the best model found until then"


@dataclass(frozen=True)
class FitResult:
    """Everything that a `Model` is made from."""

    summary: Summary
    refit_config: RefitConfig
    target: Target
    schema: Schema
    trials: tuple[anchors.Trial, ...]
    predictor: Predictor
    validation_data: ValidationData

    def mark_if_interrupted(self, budget: Budget) -> FitResult:
        if not budget.is_interrupted:
            return self
        summary = replace(self.summary, interrupted=True, notes=(*self.summary.notes, INTERRUPTION_NOTE))
        return replace(self, summary=summary)


def build_result(study: Study, fixed_weights: dict[int, float] | None = None) -> FitResult:
    """Select the ensemble unless its weights are fixed, fit its post-processing, and estimate its score."""
    context = study.context
    data = context.data
    budget = context.budget
    min_seconds = context.config.min_selection_seconds
    weights = fixed_weights or select_members(context, budget.get_final_deadline(min_seconds).shorten_to(0.5))
    members = [context.ensemble.trials[number] for number in weights]
    predictions = context.ensemble.get_trial_predictions()
    ensemble = fit_postprocessing(data.scorer, predictions, data.blocks, weights)

    penalty = create_member_penalty(context.ensemble)
    latency_seconds = penalty.sum_latencies(weights)
    if latency_seconds > penalty.max_seconds / LATENCY_LIMIT_FRACTION:
        predict_ms = context.options.limits.predict_ms
        warn(f"no pipeline predicts a row in {predict_ms:g} ms, so this is the fastest that was found")
    if data.folds.requires_refit and any(member.needs_refit for member in members):
        warn("every refit on all rows failed, so the model has not learned from the latest validation rows")

    pipelines = {member.number: tuple(map(pickle.loads, member.pipelines)) for member in members}
    ranked_pipelines = [pipelines[number][0] for number in sorted(weights, key=weights.__getitem__, reverse=True)]
    evolved_features = format_evolved_features(ranked_pipelines, [column.name for column in data.schema.dense_columns])
    estimate = estimate_score(
        data.scorer,
        predictions,
        deadline=budget.get_final_deadline(min_seconds),
        reference_trials=_list_reference_trials(study),
        blocks=data.blocks,
        baseline_output=data.baseline_output,
        penalty=penalty,
        fixed_weights=fixed_weights,
    )
    return FitResult(
        summary=_build_summary(study, estimate, latency_seconds, evolved_features),
        refit_config=_build_refit_config(data, context.options),
        target=data.target,
        schema=data.schema,
        trials=tuple(study.recorder.trials),
        predictor=Predictor(pipelines, ensemble, budget.worker_count),
        validation_data=sample_validation_data(data, members, estimate),
    )


def create_search_error(message: str, failures: list[TaskFailure]) -> SearchError:
    """Return an error with `message` and the most frequent cause among `failures`."""
    [(cause, _)] = Counter(failure.cause for failure in failures).most_common(1)
    detail = next(failure.detail for failure in failures if failure.cause == cause)
    return SearchError(f"{message}. The most frequent cause was {cause}: {detail}".rstrip(": "))


def _list_reference_trials(study: Study) -> list[int]:
    """Return the first completed trials of genomes that were not evolved. With media, the best of those start late."""
    context = study.context
    initial_ids = {trial.genome.id for trial in study.recorder.trials if trial.parent is None}
    numbers = sorted(number for number, trial in context.ensemble.trials.items() if trial.genome.id in initial_ids)
    return numbers if context.data.problem.media else numbers[: context.config.reference_trial_count]


def _build_summary(
    study: Study, estimate: ScoreEstimate, latency_seconds: float, evolved_features: tuple[str, ...]
) -> Summary:
    context = study.context
    data = context.data
    return Summary(
        metric=data.metric.name,
        greater_is_better=data.metric.greater_is_better,
        score=estimate.score,
        baseline=data.baseline,
        rows=data.problem.rows,
        validation=data.folds.description,
        notes=(*data.notes, *context.extractor.notes),
        seconds=context.budget.get_elapsed_seconds(),
        busy_seconds=study.scheduler.busy_seconds,
        dataset=study.recorder.run.metafeatures.fingerprint,
        run=study.recorder.run.id,
        pruned=len(context.policy.pruned_ids - study.scheduler.excluded_ids),
        warnings=get_collected_warnings(),
        latency_seconds=latency_seconds,
        is_single_row_latency=context.options.limits.predict_ms is not None,
        status=RunStatus.FINISHED if estimate.has_gain else RunStatus.NO_GAIN,
        margin=estimate.margin,
        evolved_features=evolved_features,
        class_fractions=_compute_class_fractions(data),
    )


def _compute_class_fractions(data: TrainingData) -> tuple[float, ...]:
    """Return the fraction of the training rows in each class, in the order of the labels."""
    if data.target.task not in (Task.BINARY, Task.MULTICLASS):
        return ()
    mean_target = data.sample.y[: data.problem.rows].mean(axis=0, dtype=float, keepdims=True)
    return tuple(data.target.format_probabilities(mean_target)[0].tolist())


def _build_refit_config(data: TrainingData, options: Options) -> RefitConfig:
    return RefitConfig(
        metric=data.metric.name if data.metric.is_named else None,
        roles=data.roles,
        kinds=data.kinds,
        fold_count=int(options.cv) if isinstance(options.cv, Integral) else None,
        seed=options.seed,
        inferred_roles=data.inferred_roles,
        allow_training_rows=data.problem.allow_training_rows,
    )
