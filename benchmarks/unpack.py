"""Convert datasets of text, media files and series to the directory layout that run.py reads.

A mixed dataset yields two additional tables: one with only its text columns, and one without them.
"""

import argparse
import tarfile
from pathlib import Path

import pandas as pd

from automl.data.modalities import is_free_text, sample_cells


def unpack_dataset(dataset_directory: Path, media_directory: Path) -> pd.DataFrame:
    """Extract the dataset's files, if any, to `media_directory`, and return its table with their new paths."""
    table = pd.read_parquet(dataset_directory / "data.parquet")
    archive_path = dataset_directory / "files.tar"
    if archive_path.exists():
        with tarfile.open(archive_path) as archive:
            archive.extractall(media_directory, filter="data")
        table["path"] = f"{media_directory}/" + table["path"]
    return table


def split_mixed_table(name: str, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return two tables, keyed by name: one with only the text features, and one with the other features."""
    text_columns = [
        column for column, cells in table.items() if is_free_text(cells, sample_cells(cells), is_only_column=False)
    ]
    return {
        f"{name}-text": table[[*text_columns, "target", "split"]],
        f"{name}-columns": table.drop(columns=text_columns),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "input_directory", type=Path, help="contains manifest.csv, and data.parquet and files.tar in MODALITY/NAME/"
    )
    parser.add_argument("output_directory", type=Path)
    options = parser.parse_args()

    output_directory = options.output_directory.resolve()
    output_directory.mkdir(parents=True, exist_ok=True)
    manifest_rows = []
    for dataset in pd.read_csv(options.input_directory / "manifest.csv").itertuples():
        dataset_directory = options.input_directory / dataset.modality / dataset.name
        tables = {dataset.name: unpack_dataset(dataset_directory, output_directory / dataset.name)}
        if dataset.modality == "mixed":
            tables |= split_mixed_table(dataset.name, tables[dataset.name])
        metric = "f1_macro" if dataset.task == "multilabel" else "accuracy"
        for name, table in tables.items():
            table.to_parquet(output_directory / f"{name}.parquet")
            manifest_rows.append({"name": name, "task": dataset.task, "metric": metric})
    pd.DataFrame(manifest_rows).to_csv(output_directory / "manifest.csv", index=False)


if __name__ == "__main__":
    main()
