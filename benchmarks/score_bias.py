"""Measure the bias of the validation score and the coverage of 90% sets or intervals, on tables prone to leakage.

Only the cases with "given" in their name pass `groups` or `time`. Fits already in the results file are skipped.
"""

import argparse
import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from contenders import compute_coverage
from run import BENCHMARK_DIRECTORY, append_csv_row

import automl

type Case = tuple[automl.Dataset, pd.DataFrame]  # the training data, and test rows with their targets

KEY_COLUMNS = ["case", "budget_s", "seed"]
# "reported" is the validation score, and "fresh" is the test score.
RESULT_COLUMNS = [*KEY_COLUMNS, "metric", "reported", "fresh", "coverage", "in_interval", "status"]


def make_features(rng: np.random.Generator, row_count: int, column_count: int = 8) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(row_count, column_count)).round(4)).add_prefix("x")


def make_logistic_table(rng: np.random.Generator, row_count: int, threshold: float = 0) -> pd.DataFrame:
    table = make_features(rng, row_count)
    return table.assign(target=1.2 * table["x0"] + 0.6 * table["x1"] + rng.logistic(size=row_count) > threshold)


def split_table(table: pd.DataFrame, train_row_count: int, **roles: str) -> Case:
    return automl.Dataset(table[:train_row_count], **roles), table[train_row_count:]


def make_random_labels(rng: np.random.Generator) -> Case:
    return split_table(make_features(rng, 5500, 20).assign(target=rng.random(5500) < 0.5), 500)


def make_noise_per_given_group(rng: np.random.Generator) -> Case:
    groups = np.arange(12_000) // 10
    table = make_features(rng, 1200, 10).iloc[groups].reset_index(drop=True) + 0.1 * make_features(rng, 12_000, 10)
    return split_table(table.assign(group=groups, target=(rng.random(1200) < 0.5)[groups]), 2000, groups="group")


def make_reversal_in_given_time(rng: np.random.Generator) -> Case:
    table = make_features(rng, 4000, 5).assign(day=np.arange(4000))
    signal = np.where(table["day"] < 1500, 1, -1) * (table["x0"] + table["x1"])
    return split_table(table.assign(target=signal + rng.normal(size=4000) > 0), 3000, time="day")


def make_copies(rng: np.random.Generator) -> Case:
    """Return a case in which each training row occurs one to four times, as after a join."""
    table = make_logistic_table(rng, 600)
    duplicated_table = table.loc[rng.permutation(table.index.repeat(rng.integers(1, 5, 600)))]
    return automl.Dataset(duplicated_table), make_logistic_table(rng, 5000)


def make_oversampling(rng: np.random.Generator) -> Case:
    """Return a case whose positives, about 12% of the rows, are resampled until the classes are balanced."""
    table = make_logistic_table(rng, 1000, threshold=2.5)
    positives = table[table["target"]]
    resampled_positives = positives.sample(len(table) - 2 * len(positives), replace=True, random_state=rng)
    return automl.Dataset(pd.concat([table, resampled_positives])), make_logistic_table(rng, 5000, threshold=2.5)


def make_entities(rng: np.random.Generator) -> Case:
    """Return a case of patients with 3 to 12 consecutive visits, whose outcome rarely changes between visits."""
    patients = np.arange(1500).repeat(rng.integers(3, 13, 1500))
    table = make_logistic_table(rng, 1500).iloc[patients].reset_index(drop=True)
    measurements = table.filter(like="x") + 0.3 * make_features(rng, len(table))
    target = table["target"] ^ (rng.random(len(table)) < 0.1)
    visits = measurements.assign(patient_id=[f"P{patient:05d}" for patient in patients], target=target)
    return split_table(visits, int(np.count_nonzero(patients < 300)))


def make_sorted_dates(rng: np.random.Generator) -> Case:
    """Return a case whose target follows a random walk, with 2,000 training days and then 400 test days."""
    table = make_features(rng, 2400, 2).assign(date=pd.date_range("2015-01-01", periods=2400))
    level = 0.8 * rng.normal(size=2400).cumsum()
    return split_table(table.assign(target=level + 5 * table["x0"] + rng.normal(size=2400)), 2000)


def make_sorted_dates_with_trend(rng: np.random.Generator) -> Case:
    table = make_features(rng, 1200, 2).assign(date=pd.date_range("2020-01-01", periods=1200))
    is_weekend = table["date"].dt.day_of_week > 4
    level = 0.1 * np.arange(1200) + np.where(is_weekend, 4, 0)
    return split_table(table.assign(target=level + 3 * table["x0"] + rng.normal(size=1200)), 1000)


def make_rare_positives(rng: np.random.Generator) -> Case:
    """Return a case with 20 positives in 50,000 training rows, and 400 in a million test rows."""
    is_positive = np.arange(1_050_000) % 2500 == 0
    table = make_features(rng, len(is_positive), 4)
    table.loc[is_positive, ["x0", "x1"]] += 1.5
    return split_table(table.assign(target=is_positive), 50_000)


def make_useful_150_rows(rng: np.random.Generator) -> Case:
    return split_table(make_logistic_table(rng, 5150, threshold=2.5), 150)


def make_noise_150_rows(rng: np.random.Generator) -> Case:
    return split_table(make_features(rng, 5150, 20).assign(target=rng.random(5150) < 0.5), 150)


def measure_fit(case: Case, time_budget: float, seed: int, store: Path | None = None) -> dict[str, object]:
    dataset, test = case
    model = automl.fit(dataset, time_budget=time_budget, store=store, seed=seed)
    metric = model.summary.metric
    test_score = model.evaluate(test, metric)[metric]
    lower, upper = model.description.compute_score_interval()
    return {
        "metric": metric,
        "reported": round(model.validation_score, 4),
        "fresh": round(test_score, 4),
        "coverage": round(compute_coverage(model, test), 4),
        "in_interval": int(lower <= test_score <= upper),
        "status": str(model.summary.status),
    }


def measure_shared_store(rng: np.random.Generator, time_budget: float, seed: int) -> dict[str, object]:
    """Measure a fit on random labels that warm-starts from an earlier fit whose data included the test rows."""
    table = make_features(rng, 123, 300).assign(target=rng.random(123) < 0.5)
    with tempfile.TemporaryDirectory() as directory:
        store = Path(directory) / "anchors.db"
        automl.fit(table[25:], time_budget=time_budget, store=store, seed=seed)
        return measure_fit(split_table(table, 98), time_budget, seed, store)


CASE_FACTORIES: dict[str, Callable[[np.random.Generator], Case]] = {
    make_case.__name__.removeprefix("make_"): make_case
    for make_case in (
        make_copies,
        make_oversampling,
        make_entities,
        make_sorted_dates,
        make_sorted_dates_with_trend,
        make_rare_positives,
        make_useful_150_rows,
        make_noise_150_rows,
        make_random_labels,
        make_noise_per_given_group,
        make_reversal_in_given_time,
    )
}
CASE_NAMES = [*CASE_FACTORIES, "shared_store"]


def summarize_results(results: pd.DataFrame) -> pd.DataFrame:
    results = results.assign(error=results["reported"] - results["fresh"], no_gain=results["status"] == "no_gain")
    means = {name: (name, "mean") for name in ("reported", "fresh", "coverage", "in_interval", "no_gain")}
    by_case = results.groupby(["case", "budget_s", "metric"], sort=False)
    return by_case.agg(seeds=("seed", "count"), **means, standard_error=("error", "sem")).round(3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=6, help="the time budget in seconds")
    parser.add_argument("--seeds", type=int, default=10, help="the number of seeds for each case")
    parser.add_argument("--only", nargs="+", choices=CASE_NAMES, default=CASE_NAMES)
    parser.add_argument("--results", type=Path, default=BENCHMARK_DIRECTORY / "scratch" / "score_bias.csv")
    options = parser.parse_args()

    completed_keys = set()
    if options.results.exists():
        completed_keys = set(pd.read_csv(options.results)[KEY_COLUMNS].itertuples(index=False, name=None))
    for name, seed in product(options.only, range(options.seeds)):
        key = (name, options.budget, seed)
        if key in completed_keys:
            continue
        rng = np.random.default_rng(seed)
        if name == "shared_store":
            result = measure_shared_store(rng, options.budget, seed)
        else:
            result = measure_fit(CASE_FACTORIES[name](rng), options.budget, seed)
        append_csv_row(options.results, RESULT_COLUMNS, dict(zip(KEY_COLUMNS, key, strict=True)) | result)
    print(summarize_results(pd.read_csv(options.results)).to_string())


if __name__ == "__main__":
    main()
