"""Running one task in the current process."""

import re
import time
import timeit
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from importlib import import_module

import cloudpickle
import numpy as np

from anchors import State
from automl.errors import ignore_warnings
from automl.execution.context import EvaluationContext
from automl.execution.protocol import (
    OUT_OF_MEMORY,
    EncodingResult,
    EncodingTask,
    FoldResult,
    FoldTask,
    Task,
    TaskFailure,
    TaskResult,
)
from search_spaces.core.media import MediaEncoder
from search_spaces.core.splits import subsample_rows
from search_spaces.parts import Stopping
from search_spaces.pipeline import Pipeline, PreparedData, fit_pipeline
from search_spaces.table import Table

CACHE_BYTES = 80 << 20
MEDIA_CACHE_BYTES = 1 << 30
MAX_CACHE_ENTRIES = 200
REFIT_CHECK_ROW_COUNT = 100  # the number of training rows on which a refit's predictions are validated
# Native libraries report a failed allocation as their own exception class, or as a RuntimeError.
ALLOCATION_FAILURE = re.compile(
    r"out of memory|not enough memory|bad[_ ]alloc|alloc_failed|(can't|cannot|could not|failed to|unable to) allocate",
    re.IGNORECASE,
)


@dataclass
class Evaluator:
    """Runs tasks, with an LRU cache of the transformed rows, keyed by fold and by prefix of the pipeline's steps."""

    context: EvaluationContext
    cache_bytes: int = 0
    cache: OrderedDict[Hashable, PreparedData] = field(default_factory=OrderedDict)
    last_encoder: MediaEncoder | None = None  # keeps its network loaded

    def run_task(self, task: Task) -> TaskResult:
        start = time.monotonic()
        try:
            with ignore_warnings():
                return self._fit_fold(task) if isinstance(task, FoldTask) else self._encode_batch(task)
        except Exception as error:
            return _describe_failure(task, time.monotonic() - start, error)

    def _encode_batch(self, task: EncodingTask) -> EncodingResult:
        items = self.context.sample.table.media[task.column].items
        if not len(task.item_indices):
            return EncodingResult(task, 0, task.encoder.pin(items.tolist()), features=None)
        if task.encoder != self.last_encoder or not task.encoder.identity:
            self.last_encoder = task.encoder
        self.last_encoder.load()
        start = time.monotonic()
        features = self.last_encoder(items[task.item_indices].tolist())
        return EncodingResult(task, time.monotonic() - start, task.encoder, features)

    def _fit_fold(self, task: FoldTask) -> FoldResult:
        space = self.context.space
        for module_name in space[task.name].imports:
            import_module(module_name)
        start = time.monotonic()
        row_bytes_by_step = []

        def get_step_output(key: Hashable, compute: Callable[[], PreparedData]) -> PreparedData:
            output = self._get_or_compute((task.fold, task.max_rows, key), compute)
            row_bytes_by_step.append(output.train.table.nbytes / len(output.train))
            return output

        fold_rows = get_step_output(None, lambda: self._select_fold_rows(task))
        fold_rows.train.fold_memo.update(task.fold_memo)
        problem = self.context.problem.with_max_rows(task.max_rows)
        stopping = Stopping(fold_rows.validation, task.rounds, deadline=start + task.soft_timeout)
        pipeline = fit_pipeline(task.genome, space, problem, fold_rows.train, stopping, get_step_output)

        validation = fold_rows.validation or fold_rows.train[:REFIT_CHECK_ROW_COUNT]
        prediction_start = time.monotonic()
        predictions = pipeline.predict(validation.table)
        if predictions.shape != validation.y.shape or not np.isfinite(predictions).all():
            raise ArithmeticError("predictions must be finite, and of the target's shape")
        end = time.monotonic()
        latency_seconds = (end - prediction_start) / len(validation)
        if self.context.measures_single_row_latency:
            latency_seconds = _measure_single_row_latency(pipeline, validation.table)
        return FoldResult(
            task=task,
            seconds=end - start,
            predictions=predictions,
            pipeline=cloudpickle.dumps(pipeline) if task.returns_pipeline else b"",
            latency_seconds=latency_seconds,
            # This counts the input, the largest step's output, a temporary copy of that output, and the gradients.
            row_bytes=row_bytes_by_step[0] + 2 * max(row_bytes_by_step) + 40 * problem.outputs,
            rounds=pipeline.learner.rounds,
            is_time_limited=stopping.is_time_limited,
            fold_memo=dict(fold_rows.train.fold_memo),
        )

    def _select_fold_rows(self, task: FoldTask) -> PreparedData:
        sample = replace(self.context.sample, seed=self.context.sample.seed + task.fold)
        if task.fold == len(self.context.splits):
            train_indices, validation = np.arange(len(sample)), None
        else:
            train_indices, validation_indices = self.context.splits[task.fold]
            validation = sample[validation_indices]
        train = subsample_rows(sample, train_indices, task.max_rows)
        return PreparedData(train, validation)

    def _get_or_compute(self, key: Hashable, compute: Callable[[], PreparedData]) -> PreparedData:
        output = self.cache[key] if key in self.cache else compute()
        self.cache[key] = output
        self.cache.move_to_end(key)
        total_bytes = sum(entry.nbytes for entry in self.cache.values())
        while total_bytes > self.cache_bytes or len(self.cache) > MAX_CACHE_ENTRIES:
            _, evicted_entry = self.cache.popitem(last=False)
            total_bytes -= evicted_entry.nbytes
        return output


def _measure_single_row_latency(pipeline: Pipeline, table: Table) -> float:
    """Return the seconds to predict one row, including the encoding of its media."""
    row = replace(table[:1], media=tuple(replace(media[:1], shared_features={}) for media in table.media))
    return min(timeit.repeat(lambda: pipeline.predict(row[:]), number=1, repeat=3))


def _describe_failure(task: Task, seconds: float, error: BaseException) -> TaskFailure:
    """Return the result for `error`. Running out of memory depends on the machine, so it is CRASHED, not FAILED."""
    if _is_out_of_memory(error):
        return TaskFailure(task, seconds, State.CRASHED, f"{OUT_OF_MEMORY} in {task.name}", str(error))
    return TaskFailure(task, seconds, State.FAILED, f"{type(error).__name__} in {task.name}", str(error))


def _is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    may_quote_data = isinstance(error, LookupError | TypeError | ValueError)
    if not may_quote_data and ALLOCATION_FAILURE.search(str(error)):
        return True
    return error.__cause__ is not None and _is_out_of_memory(error.__cause__)
