"""Measure the time and memory of reading, fitting and prediction for a large CSV file, and compare them with pandas.

Each measurement runs in a new process.
"""

import argparse
import contextlib
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv

import automl
from automl.cli import app
from automl.data.parsing import parse_dataset
from automl.data.schema_inference import infer_schema

CHUNK_ROW_COUNT = 100_000
FIT_BUDGET_SECONDS = 8


def generate_chunk(start: int, row_count: int) -> pa.Table:
    """Return ten floats, a category, a date, a row number and a binary target: about 110 bytes per CSV row."""
    rng = np.random.default_rng(start)
    columns = {f"x{index}": rng.normal(size=row_count).round(4) for index in range(10)}
    logits = columns["x0"] + 2 * columns["x1"] * columns["x2"]
    columns["city"] = np.char.add("city_", rng.integers(50, size=row_count).astype(str))
    columns["day"] = np.datetime64("2020-01-01") + rng.integers(1400, size=row_count)
    columns["id"] = start + np.arange(row_count)
    columns["y"] = (logits + rng.logistic(size=row_count) > 0).astype(int)
    return pa.table(columns)


def write_inputs(directory: Path, row_count: int) -> None:
    with pa.csv.CSVWriter(directory / "rows.csv", generate_chunk(0, 1).schema) as writer:
        for start in range(0, row_count, CHUNK_ROW_COUNT):
            writer.write(generate_chunk(start, min(CHUNK_ROW_COUNT, row_count - start)))
    model = automl.fit(generate_chunk(0, 1500), target="y", time_budget=None, max_trials=1, n_jobs=1, store=None)
    model.save(directory / "model.automl")


def read_with_pandas(directory: Path) -> str:
    frame = pd.read_csv(directory / "rows.csv")
    return f"the DataFrame uses {frame.memory_usage(deep=True).sum() / 1e6:.0f} MB"


def read_and_encode(directory: Path) -> str:
    parsed = parse_dataset(automl.Dataset(directory / "rows.csv", target="y"), [])
    _, table = infer_schema(parsed.raw_table, parsed.feature_names, parsed.kinds, [])
    return f"{len(table):,} rows"


def fit_model(directory: Path) -> str:
    model = automl.fit(directory / "rows.csv", target="y", time_budget=FIT_BUDGET_SECONDS, store=None)
    return f"{model.summary.status}, {len(model.leaderboard)} trials, AUC {model.validation_score:.3f}"


def predict_with_pandas(directory: Path) -> str:
    model = automl.load(directory / "model.automl")
    predictions = model.predict_frame(pd.read_csv(directory / "rows.csv"), proba=True)
    predictions.to_csv(directory / "predictions.csv", index=False)
    return ""


def predict_with_command(directory: Path) -> str:
    with contextlib.chdir(directory):
        app(["predict", "model.automl", "rows.csv", "--proba", "-o", "predictions.csv"], standalone_mode=False)
    return ""


TASKS: dict[str, Callable[[Path], str]] = {
    "pandas-read": read_with_pandas,
    "read": read_and_encode,
    "fit": fit_model,
    "pandas-predict": predict_with_pandas,
    "predict": predict_with_command,
}


def measure_task(name: str, directory: Path) -> dict[str, float | str]:
    """Run a task in this process. Memory is the peak resident set size minus the size after the imports."""
    start_bytes = psutil.Process().memory_info().rss
    start_seconds = time.monotonic()
    start_cpu_seconds = time.process_time()
    result = TASKS[name](directory)
    return {
        "wall s": time.monotonic() - start_seconds,
        "CPU s": time.process_time() - start_cpu_seconds,
        "MB": (1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - start_bytes) / 1e6,
        "result": result,
    }


def run_in_subprocess(*arguments: object) -> str:
    """Run this file in a child process. A child's peak memory includes its parent's, so the parent loads no data."""
    return subprocess.check_output([sys.executable, __file__, *map(str, arguments)], text=True)


def format_measurements(measurements: list[dict[str, float | str]]) -> str:
    """Return the median of each quantity, followed by the distinct results."""
    frame = pd.DataFrame(measurements)
    results = frame.pop("result").unique()
    medians = ", ".join(f"{median:.1f} {unit}" for unit, median in frame.median().items())
    return "; ".join([medians, *filter(None, results)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", choices=list(TASKS), default=list(TASKS))
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        write_inputs(options.write, options.rows)
    elif options.measure:
        print(json.dumps(measure_task(options.tasks[0], options.measure)))
    else:
        with tempfile.TemporaryDirectory() as directory:
            run_in_subprocess("--write", directory, "--rows", options.rows)
            print(f"{options.rows:,} rows, {Path(directory, 'rows.csv').stat().st_size / 1e6:,.0f} MB")
            for name in options.tasks:
                outputs = [run_in_subprocess(name, "--measure", directory) for _ in range(options.repeats)]
                print(f"{name}: {format_measurements(list(map(json.loads, outputs)))}", flush=True)


if __name__ == "__main__":
    main()
