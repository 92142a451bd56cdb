"""The code that runs inside a local worker process."""

import atexit
import gc
import importlib
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from automl.execution import shared_files
from automl.execution.protocol import EncodingTask, FunctionTask, Task, TaskResult
from search_spaces.space import load_builtin_components

if TYPE_CHECKING:
    from automl.execution.evaluator import Evaluator

EVALUATOR_MODULE = "automl.execution.evaluator"
FREEZE_MODULE_COUNT = 100  # importing this many new modules triggers another `gc.freeze`
MIN_GC_TASK_SECONDS = 0.1  # a longer task is followed by a garbage collection
WATCHDOG_POLL_SECONDS = 0.1
OUT_OF_MEMORY_STATUS = 77

_evaluators: dict[Path, Evaluator] = {}
_mapped_feature_files: set[Path] = set()
_memory_limit = sys.maxsize
_frozen_module_count = 0


def start_watchdog(driver_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver handles Ctrl-C
    atexit.register(gc.unfreeze)  # otherwise Triton, which PyTorch loads, reports its objects as leaks
    threading.Thread(target=_monitor_process, args=[driver_pid], daemon=True).start()


def reset_state(import_paths: list[str]) -> None:
    """Release the previous context, and import the modules that the next one needs."""
    global _memory_limit
    if _evaluators:
        _evaluators.clear()
        gc.collect()  # reference cycles would keep the context's files mapped
    _mapped_feature_files.clear()
    _memory_limit = sys.maxsize
    sys.path[:] = import_paths
    if EVALUATOR_MODULE not in sys.modules:
        gc.disable()  # objects that imports create are never garbage
        importlib.import_module(EVALUATOR_MODULE)
        load_builtin_components()
        _freeze_objects()
        gc.enable()


def run_task(directory: Path, memory_limit: int, task: Task | FunctionTask) -> TaskResult:
    global _memory_limit
    _memory_limit = memory_limit
    if isinstance(task, FunctionTask):
        return task.function()
    evaluator = _get_evaluator(directory)
    if isinstance(task, EncodingTask):  # the first batch imports many modules, and every batch is short
        gc.disable()
    result = evaluator.run_task(task)
    gc.enable()
    if len(sys.modules) > _frozen_module_count + FREEZE_MODULE_COUNT:
        _freeze_objects()
    elif result.seconds > MIN_GC_TASK_SECONDS:  # automatic collection ignores the size of arrays
        gc.collect()
    return result


def _get_evaluator(directory: Path) -> Evaluator:
    """Return the evaluator of the context in `directory`, with all media features written there so far."""
    if directory not in _evaluators:
        from automl.execution.evaluator import CACHE_BYTES, MEDIA_CACHE_BYTES, Evaluator

        context = shared_files.read_context(directory)
        cache_bytes = MEDIA_CACHE_BYTES if context.problem.media else CACHE_BYTES
        _evaluators[directory] = Evaluator(context, min(cache_bytes, _memory_limit // 8))
    evaluator = _evaluators[directory]
    if media := evaluator.context.sample.table.media:
        for path in set(directory.glob(f"{shared_files.FEATURES_PREFIX}*")) - _mapped_feature_files:
            column, pinned_encoder, features = shared_files.read_features(path)
            media[column].shared_features[pinned_encoder] = pinned_encoder, features
            _mapped_feature_files.add(path)
    return evaluator


def _freeze_objects() -> None:
    """Exclude existing objects from garbage collection. PyTorch's objects would add 0.3 s to each collection."""
    global _frozen_module_count
    gc.collect()
    gc.freeze()
    _frozen_module_count = len(sys.modules)


def _monitor_process(driver_pid: int) -> None:
    """Exit when the driver has exited for any reason, or when this process exceeds the memory limit."""
    process = psutil.Process()
    # Windows keeps reporting a dead parent's pid, so comparing `os.getppid()` is not enough.
    while (parent := process.parent()) and parent.pid == driver_pid:
        memory = process.memory_info()
        if memory.rss - getattr(memory, "shared", 0) > _memory_limit:
            os._exit(OUT_OF_MEMORY_STATUS)
        time.sleep(WATCHDOG_POLL_SECONDS)
    os._exit(1)
