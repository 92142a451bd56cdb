"""Write synthetic tables with millions of rows or thousands of columns, in the directory layout that run.py reads."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

INFORMATIVE_COLUMN_COUNT = 12


@dataclass(frozen=True)
class TableSpec:
    task: str
    train_row_count: int
    test_row_count: int
    column_count: int


TABLE_SPECS = {
    "long_1m": TableSpec("regression", train_row_count=1_000_000, test_row_count=100_000, column_count=20),
    "long_10m": TableSpec("binary", train_row_count=10_000_000, test_row_count=200_000, column_count=20),
    "wide": TableSpec("binary", train_row_count=1000, test_row_count=1000, column_count=20_000),
}


def generate_table(spec: TableSpec) -> pd.DataFrame:
    """Return standard normal columns, and a noisy target with linear, nonlinear, step and interaction terms."""
    rng = np.random.default_rng(0)
    row_count = spec.train_row_count + spec.test_row_count
    features = rng.normal(size=(row_count, spec.column_count))
    x = features[:, rng.permutation(spec.column_count)[:INFORMATIVE_COLUMN_COUNT]].T
    y = x[0] + 0.5 * x[1] + np.sin(2 * x[2]) + np.abs(x[3]) + x[4] * x[5]
    y += np.where(x[6] > 0.5, x[7], 0)
    y += np.where(x[8] > 1, 1, 0)
    y += 0.5 * np.tanh(x[9] + x[10] * x[11]) + rng.normal(size=row_count)
    table = pd.DataFrame(features, columns=[f"x{index}" for index in range(spec.column_count)], copy=False)
    split = pd.Categorical.from_codes(np.arange(row_count) // spec.train_row_count, ["train", "test"])
    return table.assign(target=y if spec.task == "regression" else (y > 1).astype(np.int8), split=split)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    output_directory = parser.parse_args().output_directory

    output_directory.mkdir(parents=True, exist_ok=True)
    for name, spec in TABLE_SPECS.items():
        generate_table(spec).to_parquet(output_directory / f"{name}.parquet", use_dictionary=False)
    manifest = pd.DataFrame([{"name": name, "task": spec.task} for name, spec in TABLE_SPECS.items()])
    manifest.to_csv(output_directory / "manifest.csv", index=False)


if __name__ == "__main__":
    main()
