"""Creating an executor. An executor's dependencies are imported only when it is used."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from automl.limits import Limits, get_allotted_cores

if TYPE_CHECKING:
    from automl.execution.local import LocalExecutor
    from automl.execution.protocol import Executor


def create_executor(client: Any, n_jobs: int, limits: Limits, in_order: bool) -> AbstractContextManager[Executor]:
    """Return an executor on the Dask `client`, or a local one. With `in_order`, results keep submission order."""
    if not client:
        return create_local_executor(n_jobs, limits, in_order)
    from automl.execution.dask import DaskExecutor

    return DaskExecutor(client, limits, in_order)


def create_local_executor(n_jobs: int, limits: Limits, in_order: bool = False) -> LocalExecutor:
    from automl.execution.local import LocalExecutor

    core_count = int(n_jobs) if n_jobs > 0 else get_allotted_cores() + 1 + int(n_jobs)
    return LocalExecutor(core_count, limits.get_memory_bytes(), in_order)
