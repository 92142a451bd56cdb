"""`automl.discover`, which starts the clock and the workers before it imports any slow module."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from anchors import Store
from automl.arguments import as_store, check_fit_arguments
from automl.errors import AutoMLError, format_values, suggest_alternative
from automl.execution.factory import create_local_executor
from automl.limits import Limits
from automl.search.budget import Budget
from search_spaces.programs.instructions import OP_SETS, OPS

if TYPE_CHECKING:
    from search_spaces.programs.estimators import Discovered


def discover(
    tasks: str | list[Any],
    *,
    target: Any = None,
    ops: str | Sequence[str] = "linear",
    time_budget: float = 60,
    n_jobs: int = -1,
    store: Store | str | os.PathLike[str] | None = "default",
    seed: int = 0,
    progress: bool | None = None,
) -> "Discovered":
    """Evolve a learning algorithm from basic mathematical operations. Requires the `discover` extra.

    Args:
        tasks: A list of `(X, y)` pairs, tables or files, or the name of a built-in task family: `"linear"`,
            `"affine"`, `"nonlinear"` or `"digits"`.
        target: The column to predict, in tables and files.
        ops: The instructions that programs can use: the set `"linear"`, `"network"` or `"full"`, or a list of the
            names of sets and instructions.
        time_budget: Wall-clock seconds. The search ends earlier once a program's cost is below 0.0001.
        n_jobs: The number of cores to use, or -1 for all. Each evolves one island of programs.
        store: The anchor store or its path, or None for no store. Its programs warm-start the search, and the
            search is recorded in it.
        seed: The random seed for generating a family's tasks, splitting the tasks, and mutating programs.
        progress: Whether to show a progress line. By default, it is shown in terminals and notebooks.

    Returns:
        An unfitted `DiscoveredClassifier` if every task has two classes, and otherwise a `DiscoveredRegressor`.
        It prints as NumPy code, and its `discovery` attribute describes the search.

    Raises:
        AutoMLError: If an argument is invalid.
        DataError: If a task is not a table of finite numbers with one numeric or binary target.
        SearchError: If a worker fails.
    """
    if time_budget is None:
        raise AutoMLError("time_budget=None is not supported by discover. Pass a number of seconds.")
    check_fit_arguments(time_budget, None, n_jobs, seed)
    op_names = _resolve_op_names(ops)
    budget = Budget(time_budget, None)
    with create_local_executor(n_jobs, Limits()) as executor:
        from automl.discovery.families import family
        from automl.discovery.search import search_programs
        from automl.discovery.tasks import load_tasks

        family_name = tasks if isinstance(tasks, str) else None
        datasets = tasks if family_name is None else family(family_name, seed=seed)
        return search_programs(
            load_tasks(datasets, target, seed),
            op_names,
            run_name=family_name,
            budget=budget,
            executor=executor,
            store=as_store(store),
            seed=int(seed),
            progress=progress,
        )


def _resolve_op_names(ops: str | Sequence[str]) -> tuple[str, ...]:
    """Return the distinct operations that `ops` names, directly or through a set."""
    names = [ops] if isinstance(ops, str) else list(ops)
    if not names:
        raise AutoMLError(f"ops is empty. Pass the names of instructions, or one of {format_values(OP_SETS)}.")
    op_names: list[str] = []
    for name in names:
        if name not in OP_SETS and name not in OPS:
            suggestion = suggest_alternative(name, [*OP_SETS, *OPS])
            raise AutoMLError(f"ops has the unknown instruction or set {name!r}. {suggestion}")
        op_names += OP_SETS.get(name, [name])
    return tuple(dict.fromkeys(op_names))
