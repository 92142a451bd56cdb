"""Small generated tables, and functions that fit or prepare them."""

import numpy as np
import pandas as pd

import automl
from anchors import Store
from automl.search.budget import Budget
from automl.search.options import Options
from automl.search.training_data import prepare_training_data
from search_spaces import SearchSpace

SLOW_LEARNERS = {"catboost", "tabm"}
FAST_LEARNER_TRIAL_COUNT = 8  # a search can run this many trials before it reaches a slow learner


def make_churn_table(row_count=300, seed=0):
    """Return numeric, categorical and date columns, and the target `churned`, which depends on `spend` and `plan`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "spend": rng.gamma(4, 400, row_count).round(2),
            "visits": rng.poisson(5, row_count),
            "age": np.where(rng.random(row_count) < 0.1, np.nan, rng.integers(18, 80, row_count)),
            "plan": rng.choice(["basic", "plus", "café"], row_count),
            "city": rng.choice([f"town {index}" for index in range(14)], row_count),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, row_count), unit="D"),
        }
    )
    risk = (table["spend"] - 1600) / 400 + 2 * (table["plan"] == "basic") - 0.7 + rng.normal(0, 0.7, row_count)
    return table.assign(churned=np.where(risk > 0, "yes", "no"))


def make_linear_data(row_count=200, column_count=4, seed=0):
    """Return standard normal features, and a target that is the sum of the first two plus noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, column_count))
    return x, x[:, 0] + x[:, 1] + rng.normal(0, 0.3, row_count)


def fit_small_model(dataset, metric=None, *, max_trials=2, only=(), store=None, **options):
    """Run a small deterministic search, and return its model. Later fits reuse the worker processes.

    The search omits `SLOW_LEARNERS` unless `only` or `space` includes them. It omits the bundled anchors unless
    `store` is a `Store` that includes them.
    """
    options = {"time_budget": None, "max_trials": max_trials, "n_jobs": 2} | options
    options["store"] = store if isinstance(store, Store) else Store(store, shipped=False)
    if only:
        options["space"] = SearchSpace().only(*only)
    elif max_trials > FAST_LEARNER_TRIAL_COUNT and "space" not in options:
        components = SearchSpace().components.values()
        options["space"] = SearchSpace(component for component in components if component.name not in SLOW_LEARNERS)
    return automl.fit(dataset, metric, **options)


def make_training_data(data, metric=None, cv=None, task=None, time_budget=None, **roles):
    """Return `data` as a search with `time_budget` would prepare it."""
    options = Options(metric=metric, cv=cv, task=task)
    return prepare_training_data(automl.Dataset(data, **roles), options, Budget(time_budget, 1))
