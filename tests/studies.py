"""A fake clock and a fake executor, which simulate a timed search without waiting or fitting pipelines."""

import pickle
from dataclasses import dataclass, field

import numpy as np

from anchors import State
from anchors.surrogate import Surrogate
from automl.execution.inline import InlineExecutor
from automl.execution.protocol import FoldResult, TaskFailure
from automl.search.budget import Budget
from automl.search.context import create_search_context
from automl.search.options import Options
from search_spaces.pipeline import Pipeline


@dataclass
class FakeClock:
    seconds: float = 1000.0

    def __call__(self):
        return self.seconds


@dataclass(frozen=True)
class SubmittedTask:
    task: object
    start_seconds: float  # measured from the creation of the executor
    end_seconds: float


@dataclass
class FakeExecutor:
    """Predicts each fold as its target plus seeded noise, and advances `clock` by the duration of the task.

    `get_seconds` and `get_error` take the task, and return its duration and the standard deviation of the noise. The
    result's pipeline holds the task in place of a learner.
    """

    clock: FakeClock
    get_seconds: object = lambda task: 1.0
    get_error: object = lambda task: 1.0
    worker_count: int = 2
    worker_memory_bytes: int = 1 << 32
    history: list = field(default_factory=list)
    running_tasks: list = field(default_factory=list)

    def __post_init__(self):
        self.start_time = self.clock()

    def load_context(self, context):
        self.context = context

    def share_features(self, column, pinned_encoder, features):
        raise AssertionError("a table without media has no features to share")

    def has_free_worker(self):
        return len(self.running_tasks) < self.worker_count

    def is_idle(self):
        return not self.running_tasks

    def submit(self, task):
        start_seconds = self.clock() - self.start_time
        end_seconds = start_seconds + min(self.get_seconds(task), task.hard_timeout)
        submitted_task = SubmittedTask(task, start_seconds, end_seconds)
        self.history.append(submitted_task)
        self.running_tasks.append(submitted_task)

    def wait_for_results(self, timeout):
        earliest_task = min(self.running_tasks, key=lambda submitted_task: submitted_task.end_seconds)
        if self.start_time + earliest_task.end_seconds > self.clock() + timeout:
            self.clock.seconds += timeout
            return []
        self.clock.seconds = self.start_time + earliest_task.end_seconds
        self.running_tasks.remove(earliest_task)
        return [self._create_result(earliest_task.task)]

    def stop(self):
        self.running_tasks.clear()

    def _create_result(self, task):
        seconds = self.get_seconds(task)
        if seconds > task.hard_timeout:
            return TaskFailure(task, task.hard_timeout, State.TIMEOUT, f"timeout in {task.name}")
        _, validation_indices = self.context.splits[task.fold % len(self.context.splits)]
        y = self.context.sample.y[validation_indices]
        noise = np.random.default_rng([task.trial_number, task.fold]).normal(size=y.shape)
        return FoldResult(
            task=task,
            seconds=seconds,
            predictions=y + self.get_error(task) * noise,
            pipeline=pickle.dumps(Pipeline(steps=(), learner=task, loss=None)),
            latency_seconds=1e-6,
            row_bytes=1,
            rounds=None,
            is_time_limited=False,
        )


def make_context(data, space, time_budget=None, **option_fields):
    """Return the context of a study with one worker, whose clock never advances."""
    budget = Budget(time_budget, None, FakeClock())
    options = Options(**option_fields)
    return create_search_context(data, options, budget, InlineExecutor(), space=space, surrogate=Surrogate())
