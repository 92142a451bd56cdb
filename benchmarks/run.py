"""Benchmark one system on a directory of tables, with a new process for each fit.

Fits that are already in the results file are skipped, so an interrupted run can be resumed. To measure another
checkout of anchor-automl, put it on PYTHONPATH.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from random import Random

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
KEY_COLUMNS = ["dataset", "contender", "budget_s", "seed"]
RESULT_COLUMNS = [
    *KEY_COLUMNS,
    "loss",  # the loss on the test rows
    "fit_s",
    "predict_us_per_row",  # measured on one batch of all test rows
    "one_row_ms",
    "trials",
    "busy",  # worker utilization
    "table_gb",
    "peak_gb",
    "error",
    "curve_area",
    "covered",  # coverage of the 90% prediction intervals or sets
    "expected",  # the validation score, as a loss
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_argument = parser.add_argument
    add_argument("data_directory", type=Path, help="contains manifest.csv, and NAME.parquet for each table")
    add_argument(
        "--contender",
        default="anchor-automl",
        choices=["anchor-automl", "autogluon", "flaml", "lightgbm", "simple", "frozen"],
        help="the system to measure; simple and frozen are in baselines.py",
    )
    add_argument("--python", type=Path, default=Path(sys.executable), help="the contender's interpreter")
    add_argument("--label", help="the contender's name in the results file, to distinguish variants")
    add_argument("--budget", type=float, nargs="+", default=[60.0], help="time budgets in seconds")
    add_argument("--seed", type=int, nargs="+", default=[0], help="random seeds")
    add_argument("--csv", action="store_true", help="pass CSV files to anchor-automl instead of DataFrames")
    add_argument("--ablation", help="a key of ABLATIONS in ablations.py")
    add_argument("--store", type=Path, help="an anchor store that the fits read and write")
    add_argument("--no-shipped", action="store_true", help="exclude the bundled anchors")
    add_argument("--allow-training-rows", action="store_true", help="set Limits(allow_training_rows=True)")
    add_argument("--sample", type=int, help="the number of tables to sample, with a fixed seed")
    add_argument("--memory", action="store_true", help="record the peak memory of all processes during the fit")
    add_argument("--only", nargs="+", help="the names of the tables to run")
    add_argument("--results", type=Path, default=BENCHMARK_DIRECTORY / "scratch" / "results.csv", help="a CSV file")
    return parser.parse_args()


def read_csv_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def append_csv_row(path: Path, columns: list[str], row: dict[str, object]) -> None:
    """Append `row` to a CSV file, which is created with a header if it does not exist."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        if file.tell() == 0:
            writer.writeheader()
        writer.writerow(row)


def select_tables(options: argparse.Namespace) -> list[dict[str, str]]:
    """Return the manifest rows that `--only` and `--sample` select."""
    tables = read_csv_rows(options.data_directory / "manifest.csv")
    if options.only:
        tables = [table for table in tables if table["name"] in options.only]
    return Random(0).sample(tables, options.sample) if options.sample else tables


def build_default_label(options: argparse.Namespace) -> str:
    if options.ablation:
        return options.ablation
    input_suffix = "-csv" if options.csv else ""
    anchors_suffix = "-cold" if options.no_shipped else ""
    return options.contender + input_suffix + anchors_suffix


def measure_in_subprocess(interpreter: Path, **arguments: object) -> dict[str, object]:
    """Return the result of `contenders.measure_fit(**arguments)`, or the last line of its error output."""
    command = [interpreter.absolute(), BENCHMARK_DIRECTORY / "contenders.py", json.dumps(arguments)]
    # Each fit gets an empty feature cache, and a working directory for the files that other systems write.
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | {"AUTOML_CACHE": f"{directory}/cache"}
        process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, check=False)
    if process.returncode:
        error_output = process.stderr.strip() or f"exit status {process.returncode}"
        return {"error": error_output.splitlines()[-1]}
    return json.loads(process.stdout.splitlines()[-1])


def main() -> None:
    options = parse_arguments()
    previous_rows = read_csv_rows(options.results) if options.results.exists() else []
    completed_keys = {tuple(row[column] for column in KEY_COLUMNS) for row in previous_rows if not row["error"]}
    label = options.label or build_default_label(options)
    automl_options = {
        "ablation": options.ablation,
        "store_path": str(options.store.resolve()) if options.store else None,
        "use_bundled_anchors": not options.no_shipped,
        "allow_training_rows": options.allow_training_rows,
    }
    for time_budget, seed, table in product(options.budget, options.seed, select_tables(options)):
        key = (table["name"], label, f"{time_budget:g}", str(seed))
        if key in completed_keys:
            continue
        result = measure_in_subprocess(
            options.python,
            contender=options.contender,
            table_path=str((options.data_directory / f"{table['name']}.parquet").resolve()),
            task=table["task"],
            metric=table.get("metric"),
            time_budget=time_budget,
            seed=seed,
            use_csv=options.csv,
            record_memory=options.memory,
            automl_options=automl_options,
        )
        append_csv_row(options.results, RESULT_COLUMNS, dict(zip(KEY_COLUMNS, key, strict=True)) | result)
        print(*key, result, flush=True)


if __name__ == "__main__":
    main()
