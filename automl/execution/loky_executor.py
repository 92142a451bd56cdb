"""A loky executor of one worker process."""

import multiprocessing
import os
import signal
import sys
import threading
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor, process_executor
from joblib.externals.loky.backend.context import LokyContext
from joblib.externals.loky.backend.process import LokyProcess

from automl.execution import worker
from automl.execution.protocol import OUT_OF_MEMORY

IDLE_TIMEOUT_SECONDS = 120  # how long an idle worker waits for the next fit
THREADED_LIBRARIES = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA", "RAYON")
WORKER_ENVIRONMENT = {
    **{f"{library}_NUM_THREADS": "1" for library in THREADED_LIBRARIES},
    "VECLIB_MAXIMUM_THREADS": "1",
    # The upper limits of glibc's dynamic thresholds. With Dask's lower settings, every array allocates new pages.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "PYTHONFAULTHANDLER": "",  # a crash is reported as its trial's cause, not on the user's terminal
}

_daemon_flag_lock = threading.Lock()


class NonDaemonicProcess(LokyProcess):
    def start(self) -> None:
        """Start the process even if the parent is daemonic. This is safe, since a worker exits with its driver."""
        parent = multiprocessing.current_process()
        with _daemon_flag_lock:
            is_daemon = parent.daemon
            self.daemon = parent.daemon = False
            try:
                super().start()
            finally:
                parent.daemon = is_daemon


class ProcessTrackingContext(LokyContext):
    """Keeps the latest process, since loky reports an exit status only as text, and not on Windows."""

    def Process(self, **arguments: Any) -> NonDaemonicProcess:
        self.process = NonDaemonicProcess(**arguments)
        return self.process


class SingleProcessExecutor(ProcessPoolExecutor):
    def __init__(self) -> None:
        self.context = ProcessTrackingContext()
        super().__init__(
            1,
            context=self.context,
            timeout=IDLE_TIMEOUT_SECONDS,
            initializer=_initialize_worker,
            initargs=(os.getpid(),),
            env=WORKER_ENVIRONMENT,
        )

    def describe_error(self, error: BaseException) -> str:
        """Return the cause of a task's `error`. Call it after `shutdown`, when the exit status is known."""
        has_exited = isinstance(error, process_executor.TerminatedWorkerError)
        exit_status = self.context.process.exitcode if has_exited else None
        if isinstance(error, MemoryError) or exit_status == worker.OUT_OF_MEMORY_STATUS:
            return OUT_OF_MEMORY
        if exit_status is None:
            return type(error).__name__
        return signal.Signals(-exit_status).name if -exit_status in signal.Signals else "EXIT"


def _initialize_worker(driver_pid: int) -> None:
    # loky would replace a worker that has grown by 300 MB, and lose its caches. The watchdog limits memory instead.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    worker.start_watchdog(driver_pid)
