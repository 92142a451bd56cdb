"""The public functions `fit`, `suggest` and `load`. Each imports pandas and the search only when it is called."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anchors import Store
from automl.arguments import as_dataset, as_store, as_task, check_fit_arguments, explain_misplaced_arguments
from automl.fitting import launch_fit
from automl.limits import Limits
from automl.search.budget import Budget
from automl.search.options import Options
from search_spaces import SearchSpace

if TYPE_CHECKING:
    import pandas as pd

    from automl.execution.protocol import Executor
    from automl.model.model import Model
    from automl.search.training_data import TrainingData


@explain_misplaced_arguments
def fit(
    dataset: Any,
    metric: Any = None,
    *,
    target: Any = None,
    task: str | None = None,
    time_budget: float | None = 60,
    max_trials: int | None = None,
    n_jobs: int = -1,
    client: Any = None,
    store: Store | str | os.PathLike[str] | None = "default",
    space: SearchSpace | None = None,
    cv: Any = None,
    limits: Limits | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> "Model":
    """Search for pipelines on `dataset`, and return the best ensemble of them.

    Args:
        dataset: A pandas, polars or Arrow table, a path, a scikit-learn `Bunch`, `(X, y)`, or an `automl.Dataset`.
        metric: A metric name, a scikit-learn scorer, a function or an `automl.Metric`. The default is `roc_auc` for
            binary classification, `rmse` for regression, and `log_loss` otherwise.
        target: A column name, or a list of names. The default is the one column named `target`, `label` or `class`.
        task: `"binary"`, `"multiclass"`, `"multilabel"` or `"regression"`. By default, it is inferred.
        time_budget: The wall-clock seconds from the call to its return. `None` requires `max_trials`, and makes the
            fit repeatable unless `limits` sets `predict_ms`.
        max_trials: The maximum number of pipelines to evaluate.
        n_jobs: The number of worker processes: -1 for all cores, -2 for all but one. Fewer start if memory is low.
        client: A Dask client or a scheduler's address, whose workers run the search. The default is the client of an
            active joblib `dask` backend, if there is one.
        store: The anchor store to read and write, as a path or an `anchors.Store`. With `None`, the fit reads only
            the bundled anchors, and writes nothing.
        space: The components to search, and the genomes to evaluate first. The default is all built-in components.
        cv: A fold count, a scikit-learn splitter, a list of (training, validation) indices, or a validation table.
        limits: Limits on memory and prediction latency, as an `automl.Limits`.
        seed: The random seed for the folds, the search and the learners.
        progress: Whether to show a progress line. By default, it is shown in terminals and notebooks.

    Returns:
        The fitted `Model`.

    Raises:
        AutoMLError: If an argument is invalid.
        DataError: If the data cannot be read or used.
        SearchError: If every trial fails.
        ClusterError: If the Dask scheduler is lost before there is a model.
    """
    check_fit_arguments(time_budget, max_trials, n_jobs, seed)
    options = Options(
        metric=metric,
        task=as_task(task),
        cv=cv,
        space=space,
        store=as_store(store),
        limits=limits or Limits(),
        seed=int(seed) % 2**30,  # leaves room for the seeds derived from it
        progress=progress,
    )
    budget = Budget(time_budget, max_trials)
    return launch_fit(search_model, as_dataset(dataset, target), options, budget, n_jobs=n_jobs, client=client)


def search_model(data: TrainingData, options: Options, budget: Budget, executor: Executor, **strategy: Any) -> Model:
    """Return the model that `run_search` finds. `strategy` may override `create_sampler` and `pruner`."""
    from automl.model.model import Model
    from automl.search.run import run_search

    return Model.from_result(run_search(data, options, budget, executor, **strategy), options)


def suggest(
    dataset: Any,
    metric: Any = None,
    *,
    target: Any = None,
    task: str | None = None,
    store: Store | str | os.PathLike[str] | None = "default",
    space: SearchSpace | None = None,
) -> "pd.DataFrame":
    """List the pipelines that `fit` would start from, without fitting or storing anything.

    Args:
        dataset: The data, in any form that `fit` accepts.
        metric: The metric, as in `fit`.
        target: The target column or columns, as in `fit`.
        task: The task, as in `fit`.
        store: The anchor store to read, as in `fit`.
        space: The search space, as in `fit`.

    Returns:
        A DataFrame with the columns `origin`, `genome`, `pipeline` and `json`, with the most promising pipeline first.
        `Genome.from_json` parses the column `json`.
    """
    import pandas as pd

    from anchors.warm_start import load_warm_start
    from automl.search.recorder import describe_run
    from automl.search.samplers.portfolio import build_portfolio
    from automl.search.training_data import prepare_training_data

    options = Options(metric=metric, task=as_task(task), space=space)
    data = prepare_training_data(as_dataset(dataset, target), options, Budget(None, 1))
    full_space = options.get_space()
    applicable_space = full_space.select_applicable(data.problem)
    warm_start = load_warm_start(as_store(store), describe_run(data, full_space, None), applicable_space)
    rows = [
        (candidate.origin_label, candidate.genome.id, str(candidate.genome), candidate.genome.to_json())
        for candidate in build_portfolio(applicable_space, warm_start).list_candidates()
        if candidate.genome.id not in warm_start.failed_ids
    ]
    suggestions = pd.DataFrame(rows, columns=["origin", "genome", "pipeline", "json"])
    return suggestions.drop_duplicates("genome", ignore_index=True)


def load(path: str | os.PathLike[str], *, trusted: bool = False, header_only: bool = False) -> "Model":
    """Load a saved model.

    Loading runs no code from the file unless `trusted` is set or the file is from release 0.1.0, which used pickle.

    Args:
        path: The model file.
        trusted: Whether to load custom components. They are pickles, so this runs code from the file.
        header_only: Whether to skip the fitted pipelines. The model then has its summary and `refit`, but cannot
            predict.

    Returns:
        The `Model`.

    Raises:
        ModelFileError: If the file is damaged, or the model in it cannot predict.
    """
    from automl.model.file import read_model
    from automl.model.model import Model

    return Model(*read_model(Path(path).expanduser(), trusted, header_only))
