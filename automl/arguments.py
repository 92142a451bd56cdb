"""Validating and converting the arguments that the public functions share."""

import math
import os
from collections.abc import Callable
from dataclasses import fields, replace
from functools import wraps
from numbers import Integral, Real
from typing import Any

from anchors import Store
from automl.data.dataset import Dataset
from automl.errors import AutoMLError, suggest_alternative
from search_spaces import Task


def explain_misplaced_arguments[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Wrap `function(dataset, metric, ...)` so that a call in another library's style raises an explanatory error."""
    dataset_fields = {field.name for field in fields(Dataset)} - {"data", "target"}

    @wraps(function)
    def call_with_checks(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        if name := next((name for name in keywords if name in dataset_fields), None):
            raise AutoMLError(f"{name}= belongs to the dataset: call automl.fit(automl.Dataset(data, {name}=...), ...)")
        if "y" in keywords or any(isinstance(value, list) or hasattr(value, "shape") for value in arguments[1:2]):
            raise AutoMLError("the second argument is the metric, not the labels: call automl.fit((X, y))")
        return function(*arguments, **keywords)

    return call_with_checks


def check_fit_arguments(time_budget: float | None, max_trials: int | None, n_jobs: int, seed: int) -> None:
    if time_budget is None and max_trials is None:
        raise AutoMLError("with time_budget=None, max_trials must be given")
    if time_budget is not None and not (isinstance(time_budget, Real) and 0 < time_budget < math.inf):
        raise AutoMLError(f"time_budget must be a positive number of seconds, not {time_budget!r}")
    if max_trials is not None and not (isinstance(max_trials, Integral) and max_trials > 0):
        raise AutoMLError(f"max_trials must be a positive integer, not {max_trials!r}")
    if not (isinstance(seed, Integral) and 0 <= seed < 2**32):
        raise AutoMLError(f"seed must be an integer from 0 to 2**32 - 1, not {seed!r}")
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise AutoMLError(f"n_jobs must be a number of cores, or -1 for all, not {n_jobs!r}")


def as_dataset(dataset: Any, target: Any = None) -> Dataset:
    dataset = dataset if isinstance(dataset, Dataset) else Dataset(dataset)
    return dataset if target is None else replace(dataset, target=target)


def as_task(task: str | None) -> Task | None:
    if task is not None and task not in list(Task):
        raise AutoMLError(f"there is no task {task!r}. {suggest_alternative(task, map(str, Task))}")
    return None if task is None else Task(task)


def as_store(store: Store | str | os.PathLike[str] | None) -> Store:
    return store if isinstance(store, Store) else Store(store)
