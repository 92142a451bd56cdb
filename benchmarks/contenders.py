"""Measure one fit of one system on one table, and print the result as a line of JSON. run.py starts this script.

It runs in each system's own environment, so the top-level imports are limited to packages that all of them have.
Except for ablations and baselines, it must also work with release 0.1.0 of anchor-automl.
"""

import json
import shutil
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn import metrics

CORE_COUNT = 2
DEFAULT_METRICS = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}
LABEL_METRICS = ("accuracy", "f1_macro")  # computed from labels, not probabilities
TARGET_COLUMN_PATTERN = "^target(_|$)"
LATENCY_SAMPLE_COUNT = 7
MEMORY_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class FitSettings:
    task: str
    metric: str
    time_budget: float
    seed: int

    @property
    def needs_probabilities(self) -> bool:
        return self.task != "regression" and self.metric not in LABEL_METRICS


class Contender(ABC):
    """A system under test. Its constructor does the imports, so that they are not timed."""

    def __init__(self, settings: FitSettings) -> None:
        self.settings = settings

    @abstractmethod
    def fit(self, train: pd.DataFrame) -> None: ...

    @abstractmethod
    def predict(self, features: pd.DataFrame) -> Any:
        """Return values, labels, or probabilities with the classes sorted as strings, as `settings` requires."""

    def compute_statistics(self, test: pd.DataFrame) -> dict[str, float]:
        """Return the result columns that are specific to this system. This call is not timed."""
        return {}


class AnchorAutoML(Contender):
    def __init__(
        self,
        settings: FitSettings,
        *,
        table_name: str,
        ablation: str | None,
        store_path: str | None,
        use_bundled_anchors: bool,
        allow_training_rows: bool,
    ) -> None:
        super().__init__(settings)
        self.automl = import_module("automl")
        self.fit_model = import_module("ablations").ABLATIONS[ablation].fit if ablation else self.automl.fit
        self.table_name = table_name
        self.store = open_store(store_path, use_bundled_anchors, excluded_dataset=table_name)
        self.allow_training_rows = allow_training_rows

    def fit(self, train: pd.DataFrame) -> None:
        settings = self.settings
        target = list(train.filter(regex=TARGET_COLUMN_PATTERN)) if settings.task == "multilabel" else "target"
        # Release 0.1.0 has no `allow_training_rows`, so it is passed only when it is set.
        limits = self.automl.Limits(allow_training_rows=True) if self.allow_training_rows else self.automl.Limits()
        self.model = self.fit_model(
            self.automl.Dataset(train, target=target, name=self.table_name),
            settings.metric,
            task=settings.task,
            time_budget=settings.time_budget,
            n_jobs=CORE_COUNT,
            store=self.store,
            seed=settings.seed,
            limits=limits,
        )
        if settings.needs_probabilities:
            # Labels from a CSV file may have been parsed as numbers, which sort differently.
            self.class_order = np.argsort(self.model.classes_.astype(str))

    def predict(self, features: pd.DataFrame) -> Any:
        if self.settings.needs_probabilities:
            return self.model.predict_proba(features)[:, self.class_order]
        return self.model.predict(features)

    def compute_statistics(self, test: pd.DataFrame) -> dict[str, float]:
        statistics = {
            "trials": len(self.model.leaderboard),
            "busy": self.model.summary.busy_seconds / (CORE_COUNT * self.settings.time_budget),
        }
        if self.settings.metric in LABEL_METRICS:
            return statistics | {"curve_area": self._compute_curve_area()}
        score = self.model.validation_score
        expected_loss = 1 - score if self.settings.task == "binary" else score
        return statistics | {"covered": compute_coverage(self.model, test), "expected": expected_loss}

    def _compute_curve_area(self) -> float:
        """Return the time average of the best validation score so far, scaled so that the baseline is 0."""
        baseline = self.model.summary.baseline
        time_budget = self.settings.time_budget
        trials = [trial for trial in self.model.description.trials if trial.score]
        # Release 0.1.0 names the attribute `ended`.
        end_times = [trial.ended if hasattr(trial, "ended") else trial.end_seconds for trial in trials]
        durations = np.diff([0, *end_times, time_budget])
        best_scores = np.maximum.accumulate([baseline, *(trial.score for trial in trials)])
        return float((best_scores - baseline) @ durations / time_budget / (1 - baseline))


class AutoGluon(Contender):
    def __init__(self, settings: FitSettings) -> None:
        super().__init__(settings)
        self.predictor_class = import_module("autogluon.tabular").TabularPredictor

    def fit(self, train: pd.DataFrame) -> None:
        settings = self.settings
        self.model = self.predictor_class(
            "target", problem_type=settings.task, eval_metric=settings.metric, verbosity=0
        )
        self.model.fit(
            train,
            time_limit=settings.time_budget,
            num_cpus=CORE_COUNT,
            presets="best",
            dynamic_stacking=False,
            num_stack_levels=0,
            ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
        )
        self.model.persist()

    def predict(self, features: pd.DataFrame) -> Any:
        if self.settings.needs_probabilities:
            return self.model.predict_proba(features).sort_index(axis=1)
        return self.model.predict(features)


class LightGBMBasedContender(Contender):
    """A system with scikit-learn's prediction methods and LightGBM's restrictions on input."""

    model: Any

    def predict(self, features: pd.DataFrame) -> Any:
        predict = self.model.predict_proba if self.settings.needs_probabilities else self.model.predict
        return predict(convert_for_lightgbm(features))


class FLAML(LightGBMBasedContender):
    def __init__(self, settings: FitSettings) -> None:
        super().__init__(settings)
        self.model = import_module("flaml").AutoML()

    def fit(self, train: pd.DataFrame) -> None:
        self.model.fit(
            convert_for_lightgbm(train.drop(columns="target")),
            train["target"].to_numpy(),
            task="regression" if self.settings.task == "regression" else "classification",
            metric=self.settings.metric,
            time_budget=self.settings.time_budget,
            n_jobs=CORE_COUNT,
            seed=self.settings.seed,
            verbose=0,
        )


class LightGBM(LightGBMBasedContender):
    def __init__(self, settings: FitSettings) -> None:
        super().__init__(settings)
        lightgbm = import_module("lightgbm")
        model_class = lightgbm.LGBMRegressor if settings.task == "regression" else lightgbm.LGBMClassifier
        self.model = model_class(n_jobs=CORE_COUNT, verbose=-1)

    def fit(self, train: pd.DataFrame) -> None:
        self.model.fit(convert_for_lightgbm(train.drop(columns="target")), train["target"])


class Baseline(Contender):
    def __init__(self, settings: FitSettings, name: str) -> None:
        super().__init__(settings)
        self.model = import_module("baselines").LinearBaseline(name, settings.task)

    def fit(self, train: pd.DataFrame) -> None:
        self.model.fit(train)

    def predict(self, features: pd.DataFrame) -> Any:
        return self.model.predict(features)


def create_contender(name: str, settings: FitSettings, **automl_options: Any) -> Contender:
    if name == "anchor-automl":
        return AnchorAutoML(settings, **automl_options)
    if name in ("simple", "frozen"):
        return Baseline(settings, name)
    return {"autogluon": AutoGluon, "flaml": FLAML, "lightgbm": LightGBM}[name](settings)


def open_store(path: str | None, use_bundled_anchors: bool, excluded_dataset: str) -> Any:
    """Return a store whose bundled anchors omit `excluded_dataset`, so that a table cannot warm-start itself."""
    from anchors import SHIPPED, Store

    if not use_bundled_anchors or excluded_dataset not in set(Store(SHIPPED).runs()["name"]):
        return Store(path, use_bundled_anchors)
    bundled_copy = Store(shutil.copyfile(SHIPPED, "bundled_copy.db"), shipped=False)
    bundled_copy.forget(dataset=excluded_dataset)

    class LeaveOneOutStore(Store):
        def list_stores(self) -> list[Store]:
            return [self, bundled_copy]

        with_shipped = list_stores  # the method's name in release 0.1.0

    return LeaveOneOutStore(path)


def convert_for_lightgbm(features: pd.DataFrame) -> pd.DataFrame:
    """Convert dates to integers and strings to categories, and simplify the column names, as LightGBM requires."""
    features = features.astype(dict.fromkeys(features.select_dtypes("datetime"), "int64"))
    features = features.set_axis([f"c{index}" for index in range(features.shape[1])], axis=1)
    return features.astype(dict.fromkeys(features.select_dtypes(exclude=["number", "bool"]), "category"))


def compute_coverage(model: Any, test: pd.DataFrame) -> float:
    """Return the fraction of the targets in `test` that are in the model's 90% prediction intervals or sets."""
    targets = test["target"].to_numpy()
    if model.task == "regression":
        lower, upper = model.predict_interval(test).T
        return float(np.mean((lower <= targets) & (targets <= upper)))
    is_true_class = model.classes_.astype(str) == targets.astype(str)[:, None]
    return float((model.predict_set(test) & is_true_class).any(axis=1).mean())


def compute_loss(settings: FitSettings, targets: pd.DataFrame, predictions: np.ndarray, classes: np.ndarray) -> float:
    if settings.metric == "f1_macro":
        return float(1 - metrics.f1_score(targets, predictions.astype(int), average="macro", zero_division=0))
    target = targets["target"]
    if settings.metric == "accuracy":
        return float(np.mean(target != predictions))
    predictions = predictions.astype(float)
    if settings.task == "regression":
        return float(metrics.root_mean_squared_error(target, predictions))
    if settings.task == "binary":
        return float(1 - metrics.roc_auc_score(target == classes[1], predictions[:, 1]))
    return float(metrics.log_loss(target, predictions / predictions.sum(axis=1, keepdims=True), labels=classes))


def time_call(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Return the result of the call and its duration in seconds."""
    start_time = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start_time


@contextmanager
def record_peak_memory(statistics: dict[str, float]) -> Iterator[None]:
    """Set `statistics["peak_gb"]` to the peak proportional set size of this process and its descendants."""
    import psutil

    main_process = psutil.Process()
    stop_event = threading.Event()

    def poll_memory() -> None:
        while not stop_event.wait(MEMORY_POLL_SECONDS):
            with suppress(psutil.NoSuchProcess):
                processes = [main_process, *main_process.children(recursive=True)]
                total_bytes = sum(process.memory_full_info().pss for process in processes)
                statistics["peak_gb"] = max(statistics.get("peak_gb", 0), total_bytes / 1e9)

    threading.Thread(target=poll_memory, daemon=True).start()
    yield
    stop_event.set()


def read_train_and_test(path: str, task: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = pd.read_parquet(path)
    if task in ("binary", "multiclass"):
        table = table.astype({"target": str})
    split = table.pop("split")
    return table[split == "train"], table[split == "test"]


def measure_fit(
    *,
    contender: str,
    table_path: str,
    task: str,
    metric: str | None,
    time_budget: float,
    seed: int,
    use_csv: bool,
    record_memory: bool,
    automl_options: dict[str, Any],
) -> dict[str, float]:
    """Fit and evaluate a contender, and return its values of `run.RESULT_COLUMNS`."""
    settings = FitSettings(task=task, metric=metric or DEFAULT_METRICS[task], time_budget=time_budget, seed=seed)
    system = create_contender(contender, settings, table_name=Path(table_path).stem, **automl_options)
    train, test = read_train_and_test(table_path, task)
    test_targets = test.filter(regex=TARGET_COLUMN_PATTERN)
    test_features = test.drop(columns=test_targets.columns)
    if use_csv:
        train.to_csv("train.csv", index=False)
        test_features.to_csv("test.csv", index=False)
    pa.default_memory_pool().release_unused()

    statistics = {"table_gb": train.memory_usage().sum() / 1e9} if record_memory else {}
    with record_peak_memory(statistics) if record_memory else nullcontext():
        _, fit_seconds = time_call(system.fit, "train.csv" if use_csv else train)
    latencies = [time_call(system.predict, test_features.iloc[[index]])[1] for index in range(LATENCY_SAMPLE_COUNT)]
    predictions, batch_seconds = time_call(system.predict, "test.csv" if use_csv else test_features)
    statistics |= system.compute_statistics(test)
    classes = np.unique(train[test_targets.columns])
    return {
        "loss": compute_loss(settings, test_targets, np.asarray(predictions), classes),
        "fit_s": round(fit_seconds, 2),
        "predict_us_per_row": round(1e6 * batch_seconds / len(test), 1),
        "one_row_ms": round(1e3 * np.median(latencies), 2),
        **{name: float(f"{value:.5g}") for name, value in statistics.items()},
    }


if __name__ == "__main__":
    print(json.dumps(measure_fit(**json.loads(sys.argv[1]))))
