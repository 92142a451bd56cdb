"""A failed allocation is a crash, since it depends on the machine. Any other exception is a pipeline failure."""

import numpy as np
import pytest

from anchors import State
from automl.execution.evaluator import Evaluator
from search_spaces import Stage, component
from tests import faults
from tests.tasks import make_evaluation_context, make_fold_task

OUT_OF_MEMORY = (State.CRASHED, "out of memory in learner")


def run_failing_task(callback):
    """Return the state and the cause of a fold whose learner calls `callback`."""

    @component(Stage.MODEL)
    def learner(problem):
        return faults.CallbackLearner(callback)

    context = make_evaluation_context(faults.make_space(learner))
    failure = Evaluator(context).run_task(make_fold_task(context, "learner"))
    return failure.state, failure.cause


def raise_error(error):
    raise error


def test_failed_numpy_allocation_is_a_crash():
    assert run_failing_task(lambda: np.empty(1 << 60, np.uint8)) == OUT_OF_MEMORY


@pytest.mark.slow
@pytest.mark.extra
def test_failed_torch_allocation_is_a_crash():
    import torch

    assert run_failing_task(lambda: torch.empty(1 << 60, dtype=torch.uint8)) == OUT_OF_MEMORY
    assert run_failing_task(lambda: raise_error(torch.OutOfMemoryError())) == OUT_OF_MEMORY


@pytest.mark.parametrize("message", ["CUDA error: CUBLAS_STATUS_ALLOC_FAILED", "std::bad_alloc"])
def test_runtime_error_about_an_allocation_is_a_crash(message):
    assert run_failing_task(lambda: raise_error(RuntimeError(message))) == OUT_OF_MEMORY


def test_key_error_that_mentions_out_of_memory_is_not_a_crash():
    error = KeyError("a cell that says out of memory")
    assert run_failing_task(lambda: raise_error(error)) == (State.FAILED, "KeyError in learner")
