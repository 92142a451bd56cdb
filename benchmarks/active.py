"""Simulate active learning in batches of 20 up to 600 labels, with each strategy and scenario and with scikit-activeml.

The score is accuracy on the test rows. Runs that are already in the results file are skipped. Several processes may
append to the same file.
"""

import argparse
import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import automl
from anchors import Store
from automl.active_learning.features import create_unlabeled_sample
from automl.active_learning.strategies import STRATEGIES
from automl.data.raw_table import as_raw_table
from search_spaces import Needs
from search_spaces.core.adapters import build_input_adapters
from search_spaces.pipeline import PreparedData

BATCH_SIZE = 20
MAX_LABELS = 600
MAX_POOL_ROWS = 6000
MAX_TEST_ROWS = 2000
SYNTHESIS_START_LABEL_COUNT = 100
SKACTIVEML_RANDOM_LABEL_COUNT = 40  # the number of random labels before scikit-activeml's strategy is used
SKACTIVEML_ENTRIES = ("skactiveml margin", "skactiveml BADGE")
ENTRIES = (*STRATEGIES, "stream", "synthesis", *SKACTIVEML_ENTRIES)
EMPTY_STORE = Store(None, shipped=False)


@dataclass(frozen=True)
class SimulationData:
    pool: pd.DataFrame  # in random order
    pool_labels: np.ndarray
    test: pd.DataFrame
    test_labels: np.ndarray


def read_simulation_data(path: Path, seed: int) -> SimulationData:
    table = pd.read_parquet(path).sample(frac=1, random_state=seed)

    def select_split(split: str, max_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
        rows = table[table["split"] == split].head(max_rows).reset_index(drop=True)
        return rows.drop(columns=["split", "target"]), rows["target"].astype(str).to_numpy(object)

    return SimulationData(*select_split("train", MAX_POOL_ROWS), *select_split("test", MAX_TEST_ROWS))


def simulate_active_learner(entry: str, data: SimulationData, seed: int) -> Iterator[np.ndarray | None]:
    """Yield the predictions for the test rows after each batch, or None while there is no model."""
    strategy = entry if entry in STRATEGIES else "auto"
    learner = automl.ActiveLearner(data.pool, strategy=strategy, store=EMPTY_STORE, seed=seed)
    test_table = learner._selector.features.encode_raw_table(as_raw_table(data.test))
    if entry == "synthesis":
        oracle = automl.fit((data.pool, data.pool_labels), time_budget=None, max_trials=4, store=EMPTY_STORE, n_jobs=1)
    stream_rate = MAX_LABELS / len(data.pool)
    stream_chunk_size = round(BATCH_SIZE / stream_rate)
    stream_offset = 0
    for label_count in range(0, MAX_LABELS, BATCH_SIZE):
        if entry == "stream":  # a single pass over the pool
            while len(learner.labels) < label_count + BATCH_SIZE and stream_offset < len(data.pool):
                ids = learner.offer(data.pool[stream_offset : stream_offset + stream_chunk_size], stream_rate)
                learner.teach(ids, data.pool_labels[ids.index])
                stream_offset += stream_chunk_size
        elif entry == "synthesis" and label_count >= SYNTHESIS_START_LABEL_COUNT:
            ids = learner.synthesize(BATCH_SIZE)
            learner.teach(ids, oracle.predict(learner.rows(ids)))
        else:
            ids = learner.query(BATCH_SIZE)
            learner.teach(ids, data.pool_labels[ids])
        if committee := learner._selector.get_committee(learner._read_state()):
            yield committee.data.target.classes[committee.predict_proba(test_table).argmax(axis=1)]
        else:
            yield None


def simulate_skactiveml(entry: str, data: SimulationData, seed: int) -> Iterator[np.ndarray]:
    """Yield the predictions for the test rows after each batch.

    The model is extra trees for a table, and logistic regression on anchor-automl's encoder features for media.
    """
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import Badge, UncertaintySampling

    features = automl.ActiveLearner(data.pool, store=None)._selector.features
    extractors = [component.build(component.default, features.problem) for component in features.extractors[-1:]]
    test_table = features.encode_raw_table(as_raw_table(data.test))
    prepared_data = PreparedData(create_unlabeled_sample(features.table), create_unlabeled_sample(test_table))
    prepared_data = prepared_data.fit_steps([*extractors, *build_input_adapters(Needs(scaled=True), bool(extractors))])
    pool_matrix = prepared_data.train.table.to_matrix()
    test_matrix = prepared_data.watch.table.to_matrix()

    classes, class_indices = np.unique(data.pool_labels, return_inverse=True)
    estimator = LogisticRegression(C=0.1, max_iter=300) if extractors else ExtraTreesClassifier(100, random_state=seed)
    model = SklearnClassifier(estimator, classes=np.arange(len(classes)), random_state=seed)
    if "BADGE" in entry:
        strategy = Badge(random_state=seed)
    else:
        strategy = UncertaintySampling("margin_sampling", random_state=seed)
    known_labels = np.full(len(class_indices), np.nan)
    for label_count in range(0, MAX_LABELS, BATCH_SIZE):
        if label_count < SKACTIVEML_RANDOM_LABEL_COUNT:
            indices = np.arange(label_count, label_count + BATCH_SIZE)
        else:
            indices = strategy.query(pool_matrix, known_labels, model, fit_clf=False, batch_size=BATCH_SIZE)
        known_labels[indices] = class_indices[indices]
        yield classes[model.fit(pool_matrix, known_labels).predict(test_matrix).astype(int)]


def compute_learning_curve(path: Path, entry: str, seed: int) -> list[float]:
    """Return the test accuracy after each batch."""
    data = read_simulation_data(path, seed)
    simulate = simulate_skactiveml if entry in SKACTIVEML_ENTRIES else simulate_active_learner
    return [round(float(np.mean(predictions == data.test_labels)), 4) for predictions in simulate(entry, data, seed)]


def count_required_labels(curve: np.ndarray, target_accuracy: float) -> float:
    """Return the label count at which `curve` first reaches `target_accuracy`, or infinity if it never does."""
    batch_indices = np.flatnonzero(curve >= target_accuracy)
    return BATCH_SIZE * (batch_indices[0] + 1) if len(batch_indices) else np.inf


def print_summary(results: pd.DataFrame) -> None:
    """Print the label count that each entry needs to match random sampling, and its mean accuracy over all batches."""
    curves = {key: np.mean(runs["scores"].tolist(), axis=0) for key, runs in results.groupby(["set", "entry"])}
    label_counts = pd.Series(
        {
            (dataset, entry): count_required_labels(curve, curves[dataset, "random"][-1])
            for (dataset, entry), curve in curves.items()
        }
    ).unstack()
    areas = pd.Series({key: curve.mean() for key, curve in curves.items()}).unstack()
    area_gains = areas.sub(areas["random"], axis=0)
    summary = pd.DataFrame(
        {
            "datasets": areas.count(),
            "median labels": label_counts.median(),
            "mean area gain": area_gains.mean(),
            "min area gain": area_gains.min(),
        }
    )
    print(*(frame.round(3).to_string() for frame in (label_counts, areas, summary)), sep="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a JSON Lines file")
    parser.add_argument("tables", type=Path, nargs="*", help="Parquet files with the columns target and split")
    parser.add_argument("--entry", nargs="+", choices=ENTRIES, default=ENTRIES)
    parser.add_argument("--seed", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()

    warnings.simplefilter("ignore", UserWarning)  # about classes with few labels
    options.results.touch()
    previous_runs = map(json.loads, options.results.read_text().splitlines())
    completed_keys = {(run["set"], run["entry"], run["seed"]) for run in previous_runs}
    for seed, path, entry in product(options.seed, options.tables, options.entry):
        is_unsupported = entry == "synthesis" and "text" in pd.read_parquet(path)
        if is_unsupported or (path.stem, entry, seed) in completed_keys:
            continue
        with threadpool_limits(1):
            scores = compute_learning_curve(path, entry, seed)
        with options.results.open("a") as file:
            print(json.dumps({"set": path.stem, "entry": entry, "seed": seed, "scores": scores}), file=file)
    results = pd.read_json(options.results, lines=True)
    print_summary(results[results["seed"].isin(options.seed) & results["entry"].isin(options.entry)])


if __name__ == "__main__":
    main()
