"""Time each feature in Python and on the command line, on a synthetic table and on one with ten times the rows.

Python calls are timed after a warm-up call, and commands include their start-up. The fit of one linear pipeline
measures the overhead outside the search.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
from labeling_rounds import generate_pool, label_batch

import anchors
import automl
from search_spaces import SearchSpace

AUTOML_EXECUTABLE = Path(sys.executable).with_name("automl")
INITIAL_LABEL_COUNT = 100
JOBS_TOML = """
[defaults]
max_trials = 1
space = ["linear"]
store = "anchors.db"

[[jobs]]
name = "train"
dataset = "train.csv"
"""
COMMAND_ARGUMENTS = {
    "help": "--help",
    "read and suggest": "anchors suggest train.csv --store anchors.db",
    "fit with a budget of 10 s": "fit train.csv --time-budget 10 --store none",
    "batch of one linear fit": "batch jobs.toml --out batch",
    "predict": "predict model.automl train.csv -o predictions.csv",
    "evaluate": "evaluate model.automl train.csv",
    "check": "check model.automl train.csv",
    "report": "report model.automl -o report.html --data train.csv",
    "query the store": "anchors best train --store anchors.db",
    "labeling round": "label next labels.db -o sheet.csv",
}


def time_call(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def time_command(*command: str | Path) -> float:
    return time_call(partial(subprocess.run, command, check=True, capture_output=True))


def prepare_python_calls(row_count: int) -> dict[str, Callable[[], object]]:
    """Write the input files to the working directory, and return the call that exercises each feature."""
    features, labels = generate_pool(row_count)
    features.assign(target=labels).to_csv("train.csv", index=False)
    features.assign(label=pd.Series(labels[:INITIAL_LABEL_COUNT])).to_csv("pool.csv", index=False)
    Path("jobs.toml").write_text(JOBS_TOML)
    model = automl.fit(automl.Dataset("train.csv", name="train"), time_budget=10, store="anchors.db")
    learner = automl.ActiveLearner("pool.csv", project="labels.db", store=None)
    linear_space = SearchSpace().only("linear")

    def save_and_load_model() -> None:
        model.save("model.automl")
        automl.load("model.automl")

    return {
        "read and suggest": lambda: automl.suggest("train.csv", store="anchors.db"),
        "linear fit": lambda: automl.fit("train.csv", time_budget=None, max_trials=1, store=None, space=linear_space),
        # A batch skips the jobs that are already in its output directory.
        "batch of one linear fit": lambda: automl.batch("jobs.toml", tempfile.mkdtemp(dir=".")),
        "save and load": save_and_load_model,
        "predict": lambda: model.predict("train.csv"),
        "evaluate": lambda: model.evaluate("train.csv"),
        "check": lambda: model.check("train.csv"),
        "report": lambda: model.report("report.html", "train.csv"),
        "query the store": lambda: anchors.Store("anchors.db").best("train"),
        "labeling round": lambda: label_batch(learner, labels),
    }


def time_features(row_count: int) -> dict[tuple[str, str], float]:
    """Return the duration in seconds of each feature and interface."""
    seconds = {("import anchors", "command"): time_command(sys.executable, "-c", "import anchors")}
    for feature, call in prepare_python_calls(row_count).items():
        call()
        seconds[feature, "Python"] = time_call(call)
    for feature, arguments in COMMAND_ARGUMENTS.items():
        seconds[feature, "command"] = time_command(AUTOML_EXECUTABLE, *arguments.split())
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000, help="the row count of the shorter table")
    options = parser.parse_args()

    seconds_by_row_count = {}
    for row_count in (options.rows, 10 * options.rows):
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            seconds_by_row_count[row_count] = time_features(row_count)
    print(pd.DataFrame(seconds_by_row_count).unstack(sort=False).round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
