"""Writing a table, chunk by chunk, in the format that the path's suffix selects."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from automl.errors import AutoMLError
from automl.writing.delimited import write_delimited
from automl.writing.guards import open_output
from automl.writing.typed import write_json_lines, write_parquet, write_workbook

if TYPE_CHECKING:
    from pandas import DataFrame

type Writer = Callable[[Iterable[DataFrame], BinaryIO], None]

SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}
TYPED_WRITERS: dict[str, Writer] = {".parquet": write_parquet, ".xlsx": write_workbook, ".jsonl": write_json_lines}


def write_table(chunks: Iterable[DataFrame], path: Path | None, write_bom: bool = False) -> None:
    """Write `chunks` as one table to `path`, or as CSV to standard output if it is None.

    With `write_bom`, delimited text starts with the byte order mark by which spreadsheets detect UTF-8.
    """
    if path is None:
        write_delimited(chunks, sys.stdout.buffer)  # bypasses the locale's encoding and newline translation
        sys.stdout.buffer.flush()
        return
    writer = get_writer(path, write_bom)
    with open_output(path) as file:
        writer(chunks, file)


def get_writer(path: Path, write_bom: bool = False) -> Writer:
    """Return the writer for the suffix of `path`, or raise `AutoMLError` if there is none."""
    suffix = path.suffix.lower()
    if suffix in SEPARATORS:
        return partial(write_delimited, separator=SEPARATORS[suffix], write_bom=write_bom)
    if suffix not in TYPED_WRITERS:
        raise AutoMLError(f"Output {path} has the suffix {suffix}. Use .csv, .tsv, .parquet, .xlsx or .jsonl.")
    return TYPED_WRITERS[suffix]


def join_columns(left: DataFrame, right: DataFrame, suffix: str) -> DataFrame:
    """Join on the index, appending `suffix` to each column name of `right` that `left` also has."""
    return left.join(right.rename(columns=lambda name: f"{name}{suffix}" if name in left else name))
