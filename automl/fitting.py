"""Starting the workers and preparing the data for a fit. The workers start before anything slow is imported."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from automl.data.dataset import Dataset
from automl.errors import collect_warnings
from automl.search.budget import Budget
from automl.search.options import Options

if TYPE_CHECKING:
    from automl.execution.protocol import Executor
    from automl.search.training_data import TrainingData

type FitFunction[Result] = Callable[[TrainingData, Options, Budget, Executor], Result]

LARGE_FILE_BYTES = 100_000_000


def launch_fit[Result](
    fit_function: FitFunction[Result],
    dataset: Dataset,
    options: Options,
    budget: Budget,
    *,
    n_jobs: int,
    client: Any = None,
) -> Result:
    """Call `fit_function` with the prepared `dataset` and an executor on `client`, or on `n_jobs` local cores."""
    from automl.execution.dask_client import connect_client
    from automl.execution.factory import create_executor

    with connect_client(client) as dask_client, collect_warnings():
        dataset = _load_large_file(dataset, options)
        with create_executor(dask_client, n_jobs, options.limits, in_order=budget.is_deterministic) as executor:
            return fit_on_executor(fit_function, dataset, options, budget, executor)


def fit_on_executor[Result](
    fit_function: FitFunction[Result], dataset: Dataset, options: Options, budget: Budget, executor: Executor
) -> Result:
    """Call `fit_function` with `dataset` split into folds that suit `budget` and the workers of `executor`."""
    from automl.search.training_data import prepare_training_data
    from automl.threads import limit_native_threads

    budget.worker_count = executor.worker_count
    with limit_native_threads():
        data = prepare_training_data(dataset, options, budget)
    return fit_function(data, options, budget, executor)


def _load_large_file(dataset: Dataset, options: Options) -> Dataset:
    """Read a large file before the workers start. Parsing uses two cores, but type inference only one."""
    path = Path(dataset.data).expanduser() if isinstance(dataset.data, str | os.PathLike) else None
    if not path or not path.is_file() or path.stat().st_size < LARGE_FILE_BYTES:
        return dataset
    from automl.data.parsing import load_raw_table

    return replace(dataset, data=load_raw_table(dataset, options.get_read_options()))
