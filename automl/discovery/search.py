"""The island model: each worker evolves one population, and the best program migrates between epochs."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

from anchors import ANCHOR_ORIGIN_PREFIX, Run, RunStatus, State, Store, Trial
from automl.discovery.island import Island
from automl.discovery.scoring import SOLVED_COST, TaskSet
from automl.discovery.tasks import compute_metafeatures
from automl.errors import SearchError, warn
from automl.execution.local import LocalExecutor
from automl.execution.protocol import FunctionTask, TaskFailure
from automl.search.budget import Budget
from automl.search.progress import ProgressLine
from automl.search.recorder import RunRecorder
from search_spaces import Gene, Genome
from search_spaces.programs.estimators import Discovered, DiscoveredClassifier, DiscoveredRegressor
from search_spaces.programs.mutation import MutationSpace
from search_spaces.programs.program import Program

EPOCH_SECONDS = 0.5
RESERVED_SECONDS = 0.15  # the time reserved for recording the result
SHORTENING_SECONDS = 2 * EPOCH_SECONDS  # after solving the tasks, the search waits this long for a shorter program
# The probability that an island restarts from the anchors. The others restart empty, in case the anchors mislead.
WARM_RESTART_PROBABILITY = 0.7
MAX_USEFUL_COST = 0.47  # a constant prediction costs about 0.5, and does not reach this by chance


@dataclass(frozen=True)
class Discovery:
    """The summary of the search that found a program.

    Attributes:
        cost: The program's cost, from 0 to 1. A constant prediction costs about 0.5.
        programs: The number of programs that were evaluated.
        seconds: The wall-clock duration of the search.
        run: The run's ID in the anchor store.
        origin: `"evolution"`, or the anchor that the program came from.
    """

    cost: float
    programs: int
    seconds: float
    run: str
    origin: str


def search_programs(
    tasks: TaskSet,
    op_names: Collection[str],
    *,
    run_name: str | None,
    budget: Budget,
    executor: LocalExecutor,
    store: Store,
    seed: int,
    progress: bool | None,
) -> Discovered:
    """Return the best program as an unfitted estimator. Each new best program is recorded as a trial."""
    run = Run(
        compute_metafeatures(tasks),
        run_name,
        metric="program_cost",
        greater_is_better=False,
        time_budget=budget.time_budget,
        seed=seed,
        fold_count=len(tasks.column_counts),
    )
    recorder = RunRecorder(store, run, budget)
    trials = recorder.trials
    space = MutationSpace.from_op_names(op_names)
    rng = Random(seed)
    anchor_origins = _load_anchor_origins(recorder, op_names)
    anchor_programs = tuple(reversed(anchor_origins))
    idle_islands = [Island.create(anchor_programs) for _ in range(executor.worker_count)]
    best_program = Program()
    best_cost = math.inf
    evaluation_count = 0
    budget.reserved_seconds = RESERVED_SECONDS
    with budget.handle_interrupt(), ProgressLine(progress, recorder, budget) as progress_line:
        while not _should_stop(budget, trials, best_cost):
            while idle_islands and executor.has_free_worker():
                seconds = min(EPOCH_SECONDS, budget.get_remaining_seconds() - RESERVED_SECONDS)
                epoch = partial(idle_islands.pop().run_epoch, tasks, space, seconds=seconds, seed=rng.getrandbits(32))
                executor.submit(FunctionTask("an island", epoch))
            results: list[Any] = executor.wait_for_results(EPOCH_SECONDS)
            for island in results:
                if isinstance(island, TaskFailure):
                    raise SearchError(f"the discovery failed: {island.cause}. {island.detail}".strip())
                evaluation_count += island.epoch_evaluation_count
                if island.best_cost < best_cost:
                    best_program = island.best_program
                    best_cost = island.best_cost
                    origin = anchor_origins.get(best_program, "evolution")
                    elapsed_seconds = budget.get_elapsed_seconds()
                    trial = create_trial(
                        trials, best_program, best_cost, origin=origin, elapsed_seconds=elapsed_seconds
                    )
                    recorder.add_trial(trial)
                restart_programs = anchor_programs if rng.random() < WARM_RESTART_PROBABILITY else ()
                idle_islands.append(
                    island.migrate_or_restart(space, best_program, best_cost, restart_programs=restart_programs)
                )
            recorder.flush_trials()
            progress_line.refresh()
    if not trials:
        raise KeyboardInterrupt
    executor.stop()
    best_trial = trials[-1]
    status = RunStatus.NO_GAIN if best_cost > MAX_USEFUL_COST else RunStatus.FINISHED
    recorder.record_result(best_cost, {best_trial.number: 1.0}, status)
    if status is RunStatus.NO_GAIN:
        warn(
            f"the best program is little better than a constant prediction: its cost is {best_cost:.2f}. "
            "Increase time_budget, or standardize the tasks' columns."
        )
    estimator_class = DiscoveredClassifier if tasks.is_classification else DiscoveredRegressor
    estimator = estimator_class(str(best_program))
    estimator.discovery = Discovery(
        best_cost, evaluation_count, seconds=budget.get_elapsed_seconds(), run=run.id, origin=best_trial.origin
    )
    return estimator


def _should_stop(budget: Budget, trials: list[Trial], best_cost: float) -> bool:
    if not trials:  # the first epoch may have to compile the interpreter, so only an interrupt cancels it
        return budget.is_exhausted() and budget.is_interrupted
    is_solved = best_cost < SOLVED_COST and budget.get_elapsed_seconds() > trials[-1].end_seconds + SHORTENING_SECONDS
    return budget.is_exhausted() or is_solved


def _load_anchor_origins(recorder: RunRecorder, op_names: Collection[str]) -> dict[Program, str]:
    """Return the origin of each stored program that is valid and uses only `op_names`.

    The most similar run comes last, so its origin is kept for a program that several runs found.
    """
    origins = {}
    for candidate in reversed(recorder.load_nearest_best_genomes()):
        try:
            program = Program.parse(str(dict(candidate.genome.model.arguments).get("program")))
        except ValueError:
            continue
        if program.op_names <= set(op_names):
            origins[program] = ANCHOR_ORIGIN_PREFIX + candidate.source
    return origins


def create_trial(
    previous_trials: list[Trial], program: Program, cost: float, *, origin: str, elapsed_seconds: float
) -> Trial:
    """Return the trial for a new best program. Its duration is the time since the previous trial ended."""
    learner = Gene("discovered").with_arguments(program=str(program))
    start_seconds = previous_trials[-1].end_seconds if previous_trials else 0
    return Trial(
        number=len(previous_trials),
        genome=Genome((), (), learner, Gene("refit")),
        origin=origin,
        parent=None,
        state=State.FINISHED,
        seconds=elapsed_seconds - start_seconds,
        score=cost,
        end_seconds=elapsed_seconds,
    )
