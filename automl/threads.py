"""Limiting the native thread pools of the calling process, whose BLAS limit is shared by all of its threads."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from threadpoolctl import threadpool_limits

_owner_lock = threading.RLock()


@contextmanager
def limit_native_threads() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread, unless another thread already holds the limit.

    Otherwise a second thread would record 1 as the original limit, and restore it on exit.
    """
    with ExitStack() as stack:
        if _owner_lock.acquire(blocking=False):
            stack.callback(_owner_lock.release)
            stack.enter_context(threadpool_limits.wrap(1))
        yield


def limit_native_threads_if_alone() -> AbstractContextManager[None]:
    """Apply `limit_native_threads` only if the program has no other non-daemon thread that the limit could affect."""
    program_threads = [
        thread
        for thread in threading.enumerate()
        if not thread.daemon and thread.name != "ExecutorManagerThread"  # each idle loky worker has one such thread
    ]
    return limit_native_threads() if program_threads == [threading.current_thread()] else nullcontext()
