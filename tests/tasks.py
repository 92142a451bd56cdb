"""Fold tasks for testing executors, and the contract that every executor must meet."""

import numpy as np

from anchors import State
from automl.execution.context import EvaluationContext
from automl.execution.evaluator import Evaluator
from automl.execution.protocol import FoldResult, FoldTask
from tests import faults
from tests.polling import wait_until
from tests.tables import make_linear_data, make_training_data

FAILURE_STATES = {
    "segfaulting_learner": State.CRASHED,
    "hanging_learner": State.TIMEOUT,
    "raising_learner": State.FAILED,
}


def make_evaluation_context(space, row_count=200, column_count=4):
    data = make_training_data(make_linear_data(row_count, column_count))
    return EvaluationContext(data.sample, data.folds.splits, data.problem, space.select_applicable(data.problem))


def make_fold_task(context, learner_name="linear", fold=0):
    """Return the task that fits a learner's default pipeline. Its trial number is `fold`."""
    [genome] = (genome for genome in context.space.list_default_genomes() if genome.model.name == learner_name)
    hard_timeout = 0.5 if learner_name == "hanging_learner" else 60
    return FoldTask(fold, genome, fold, 10, hard_timeout)


def run_tasks(executor, tasks):
    """Submit `tasks` as workers become free, and return the results in the order of their arrival."""
    pending_tasks = tasks[::-1]
    results = []
    while len(results) < len(tasks):
        while pending_tasks and executor.has_free_worker():
            executor.submit(pending_tasks.pop())
        results += executor.wait_for_results(1)
    return results


def check_executor_contract(executor, in_order):
    """Assert that an executor of two workers returns one correct result per task.

    With `in_order` the results must keep the order of submission. Otherwise the tasks include every kind of failure.
    """
    space = faults.make_space(faults.raising_learner, faults.segfaulting_learner, faults.hanging_learner)
    context = make_evaluation_context(space)
    failure_states = {} if in_order else FAILURE_STATES
    tasks = [make_fold_task(context, name, fold) for fold, name in enumerate(["linear", *failure_states, "linear"])]
    assert executor.worker_count == 2
    executor.load_context(context)
    results = run_tasks(executor, tasks)
    wait_until(executor.is_idle)

    if not in_order:
        results.sort(key=lambda result: result.task.trial_number)
    assert [result.task for result in results] == tasks
    assert [result.state for result in results[1:-1]] == list(failure_states.values())
    assert isinstance(results[-1], FoldResult), results[-1]
    expected = Evaluator(context).run_task(tasks[-1])
    np.testing.assert_allclose(results[-1].predictions, expected.predictions, rtol=1e-5)
