"""Fitting given genomes, without a search."""

from collections.abc import Iterable, Mapping

from anchors.surrogate import Surrogate
from automl.errors import AutoMLError
from automl.execution.protocol import Executor
from automl.search.budget import Budget
from automl.search.context import create_search_context
from automl.search.options import Options
from automl.search.origin import TrialOrigin
from automl.search.recorder import RunRecorder, describe_run
from automl.search.result import FitResult, build_result, create_search_error
from automl.search.samplers.fixed import FixedSampler
from automl.search.study import Study
from automl.search.training_data import TrainingData
from automl.search.trial import Candidate
from automl.threads import limit_native_threads
from search_spaces import Genome, SearchSpace


def fit_pipelines(
    genomes: Mapping[Genome, float],
    data: TrainingData,
    options: Options,
    budget: Budget,
    executor: Executor,
    *,
    origin: TrialOrigin = TrialOrigin.REFIT,
    recorder: RunRecorder | None = None,
) -> FitResult:
    """Cross-fit, refit and calibrate an ensemble of `genomes` with the given weights.

    `budget` must be deterministic. The store is not used, unless the trials continue the run of a `recorder`.

    Raises:
        SearchError: if any genome fails.
    """
    space = options.get_space()
    check_genomes_in_space(genomes, space)
    with limit_native_threads(), budget.handle_interrupt():
        context = create_search_context(data, options, budget, executor, space=space, surrogate=Surrogate())
        recorder = recorder or RunRecorder(
            options.store, describe_run(data, space, None), budget, writes_to_store=False
        )
        sampler = FixedSampler(Candidate(genome, origin) for genome in genomes)
        study = Study(context, sampler=sampler, pruner=None, executor=executor, recorder=recorder)

        def get_weights() -> dict[int, float]:
            return {number: genomes[trial.genome] for number, trial in context.ensemble.trials.items()}

        study.run(lambda deadline: get_weights())
        if budget.is_interrupted:
            raise KeyboardInterrupt
        if study.scheduler.failures:
            raise create_search_error("a pipeline could not be fitted", study.scheduler.failures)
        return build_result(study, get_weights()).mark_if_interrupted(budget)


def check_genomes_in_space(genomes: Iterable[Genome], space: SearchSpace) -> None:
    for genome in genomes:
        adapted_genome = space.adapt(genome)
        if adapted_genome is None or set(adapted_genome) != set(genome):
            raise AutoMLError(f"the search space lacks a component, version or value of '{genome}'. Pass it in space=.")
