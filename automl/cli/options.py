"""The arguments and options that several commands share, and their parsers."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from anchors import Store
from automl.errors import AutoMLError

DataArgument = Annotated[
    Path, Argument(help="A table, such as a CSV, Parquet or Excel file, or a directory of media files.")
]
EncodingOption = Annotated[str | None, Option(help="The encoding of a text file, such as cp1251. Default: detected.")]
SheetOption = Annotated[
    str | None, Option(help="A worksheet's name or 0-based index. Default: the first visible table.")
]
TargetsOption = Annotated[list[str] | None, Option("--target", "-t", help="The column to predict; repeatable.")]
MetricOption = Annotated[
    str | None, Option(help="The metric to optimize. Default: roc_auc, log_loss or rmse, depending on the task.")
]
TaskOption = Annotated[str | None, Option(help="binary, multiclass, multilabel or regression. Default: inferred.")]
KindsOption = Annotated[
    list[str] | None,
    Option("--kind", help="COLUMN=KIND sets a column's type, such as category, text or ignore; repeatable."),
]
SchedulerOption = Annotated[str | None, Option(help="The address of a Dask scheduler, to run on its workers.")]
CoreCountOption = Annotated[int, Option(help="The number of cores to use; -1 uses all.")]
ModelOutputOption = Annotated[Path, Option("--output", "-o", help="The model file to write.")]
SeedOption = Annotated[int, Option(help="The random seed.")]


def parse_store(option: str, shipped: bool = True) -> Store:
    """Return the store that the `--store` option names."""
    return Store(None if option.lower() == "none" else option, shipped)


def parse_kinds(options: list[str] | None) -> dict[str, str]:
    """Return the kind of each column that a `--kind` option names."""
    kinds = {}
    for option in options or []:
        column, separator, kind = option.rpartition("=")
        if not separator:
            raise AutoMLError(f"--kind must be COLUMN=KIND, not {option!r}")
        kinds[column] = kind
    return kinds
