"""Time a batch of single-core jobs, relative to the sum of their time budgets divided by the core count."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import pandas as pd

import automl
from automl.limits import get_allotted_cores


def format_jobs_file(data_directory: Path, table_count: int, time_budget: float) -> str:
    lines = ["[defaults]", f"time_budget = {time_budget}", 'target = "target"', 'kinds = { split = "ignore" }']
    manifest = pd.read_csv(data_directory / "manifest.csv")
    for table in manifest.sample(table_count, random_state=0).itertuples():
        settings = {"name": table.name, "task": table.task, "dataset": str(data_directory / f"{table.name}.parquet")}
        lines += ["[[jobs]]", *(f"{key} = {json.dumps(value)}" for key, value in settings.items())]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="contains manifest.csv and a NAME.parquet for each table")
    parser.add_argument("--tables", type=int, default=40, help="the number of jobs")
    parser.add_argument("--budget", type=float, default=15, help="each job's time budget in seconds")
    parser.add_argument("--scheduler", help="the address of a Dask cluster with one thread for each local core")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory:
        jobs_file = Path(directory, "jobs.toml")
        jobs_file.write_text(format_jobs_file(arguments.data_directory.resolve(), arguments.tables, arguments.budget))
        start_time = time.monotonic()
        summary = automl.batch(
            jobs_file, Path(directory, "output"), store=Path(directory, "anchors.db"), client=arguments.scheduler
        )
        elapsed_seconds = time.monotonic() - start_time
    ideal_seconds = arguments.tables * arguments.budget / get_allotted_cores()
    print(summary["state"].value_counts().to_dict())
    print(f"{elapsed_seconds:.0f} s, {elapsed_seconds / ideal_seconds:.3f} times the ideal")


if __name__ == "__main__":
    main()
