"""One search from end to end: load the warm start, run the study, build the result and record it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from anchors import State
from anchors.surrogate import Surrogate
from anchors.warm_start import WarmStart
from automl.errors import AutoMLError, ClusterError, warn
from automl.execution.protocol import Executor
from automl.search.budget import Budget
from automl.search.context import SearchContext, create_search_context
from automl.search.fallback import fit_fallback_model
from automl.search.members import select_members
from automl.search.options import Options
from automl.search.pipelines import check_genomes_in_space
from automl.search.pruners import Pruner, RacingPruner
from automl.search.recorder import RunRecorder, describe_run
from automl.search.result import FitResult, build_result, create_search_error
from automl.search.samplers.evolution import EvolutionSampler
from automl.search.samplers.portfolio import Portfolio, PortfolioSampler, build_portfolio
from automl.search.samplers.protocol import Sampler
from automl.search.study import Study
from automl.search.training_data import TrainingData, resplit_training_data
from automl.threads import limit_native_threads
from search_spaces import SearchSpace, Stage

type SamplerFactory = Callable[[SearchContext, Portfolio], Sampler]

MAX_TRIAL_BYTES = 1 << 30  # the driver keeps completed trials up to this size, or a quarter of the memory limit


def create_default_sampler(context: SearchContext, portfolio: Portfolio) -> Sampler:
    initial_genomes = [candidate.genome for candidate in portfolio.list_candidates()]
    return PortfolioSampler(context, portfolio, EvolutionSampler(context, initial_genomes))


def run_search(
    data: TrainingData,
    options: Options,
    budget: Budget,
    executor: Executor,
    *,
    create_sampler: SamplerFactory = create_default_sampler,
    pruner: Pruner | None = None,
) -> FitResult:
    """Search for pipelines within `budget`, and return their best ensemble. The default pruner is `RacingPruner`."""
    full_space = options.get_space()
    with limit_native_threads():
        space = _restrict_space(full_space, data)
        run = describe_run(data, full_space, budget.time_budget)
        recorder = RunRecorder(options.store, run, budget, options.writes_to_store)
        warm_start = _load_warm_start(recorder, space, options)
        # Reusing the earlier folds would preserve the selection bias of the earlier best genomes.
        if warm_start.previous_run_count:
            options = replace(
                options, seed=(options.seed + options.config.reseed_step * warm_start.previous_run_count) % 2**30
            )
            data = resplit_training_data(data, options, budget)
            recorder.run = replace(run, seed=options.seed)

        max_trial_bytes = min(options.limits.get_memory_bytes() // 4, MAX_TRIAL_BYTES)
        context = create_search_context(
            data,
            options,
            budget,
            executor,
            space=space,
            surrogate=warm_start.surrogate,
            max_trial_bytes=max_trial_bytes,
        )
        portfolio = build_portfolio(space, warm_start)
        study = Study(
            context,
            sampler=create_sampler(context, portfolio),
            # With media, folds are cheap next to the feature extraction that has already been paid for.
            pruner=pruner or RacingPruner(prunes_initial_candidates=not data.problem.media),
            executor=executor,
            recorder=recorder,
            excluded_ids=portfolio.find_excluded_ids(warm_start.failed_ids),
        )
        with budget.handle_interrupt():
            result = _run_study(study).mark_if_interrupted(budget)

        mutation_effects = []
        if context.ensemble.trials:
            log_cost_model = context.cost_model.log_cost_model
            mutation_effects = context.policy.list_mutation_effects(log_cost_model, not budget.is_deterministic)
        summary = result.summary
        recorder.record_result(summary.score, result.predictor.ensemble.weights, summary.status, mutation_effects)
    return result


def _restrict_space(full_space: SearchSpace, data: TrainingData) -> SearchSpace:
    """Return the components that apply to `data`. Raise `AutoMLError` if they cannot form a pipeline."""
    check_genomes_in_space(full_space.starts, full_space)
    space = full_space.select_applicable(data.problem)
    for stage in (Stage.MODEL, Stage.ENSEMBLING):
        if not space.list_components(stage):
            raise AutoMLError(f"the search space has no {stage} component that applies to this dataset and metric")
    return space


def _load_warm_start(recorder: RunRecorder, space: SearchSpace, options: Options) -> WarmStart:
    config = options.config
    if not config.uses_warm_start:
        return WarmStart()
    warm_start = recorder.load_warm_start(space)
    return replace(
        warm_start,
        similar_candidates=warm_start.similar_candidates[: config.max_similar_candidates],
        surrogate=warm_start.surrogate if config.uses_surrogate else Surrogate(),
        # A pipeline that scored poorly in an earlier run may be the only one within a latency limit.
        evaluated_ids=warm_start.evaluated_ids if options.limits.predict_ms is None else frozenset(),
    )


def _run_study(study: Study) -> FitResult:
    """Run `study`, and return its ensemble or, if no trial completed in time, the fallback model."""
    context = study.context
    try:
        study.run(partial(select_members, context, assumes_refits=True))
    except ClusterError as error:
        if not context.ensemble.trials:
            raise
        warn(f"{error}, so the search ended early")
        study.finish_without_executor()
    if context.ensemble.trials:
        return build_result(study)
    if context.budget.is_interrupted:
        raise KeyboardInterrupt
    if _is_caused_by_failures(study):
        raise create_search_error("every pipeline failed", study.scheduler.failures)
    warn(f"{context.budget.time_budget:g} s was too short for any pipeline, so the model is the linear fallback")
    return fit_fallback_model(context.data, context.options, context.budget, study.recorder)


def _is_caused_by_failures(study: Study) -> bool:
    """Return whether failures, more than the time budget, explain why no trial completed."""
    failures = study.scheduler.failures
    cancelled_count = sum(trial.state is State.CANCELLED for trial in study.recorder.trials)
    error_count = sum(failure.state not in (State.TIMEOUT, State.CANCELLED) for failure in failures)
    return bool(failures) and cancelled_count < max(error_count, 1)
