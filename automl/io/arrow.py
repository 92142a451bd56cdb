"""Conversion of Arrow and polars tables to pandas without loss of values."""

import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from automl.errors import DataError

MAX_EXACT_INTEGER = 2**53  # float64 represents every integer up to this value
MAX_CONSOLIDATED_ROWS = 500_000  # the columns of a longer table are not copied into one block
POLARS_ONLY_DTYPES = {"Int128", "UInt128", "Object"}


def convert_to_frame(table: Any) -> pd.DataFrame:
    """Return a DataFrame for any object that exports an Arrow stream."""
    try:
        if hasattr(table, "get_columns"):
            return _convert_polars(table)
        return convert_arrow_table(restore_index_columns(pa.table(table)))
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise DataError(f"Cannot convert the {type(table).__name__} to a table: {error}") from error


def restore_index_columns(table: pa.Table, row_offset: int = 0) -> pa.Table:
    """Return `table` with each named pandas index as a column, and without unnamed ones.

    `row_offset` is the index of the table's first row in its file.
    """
    metadata = table.schema.pandas_metadata
    if not metadata or not metadata["index_columns"]:
        return table
    for index in metadata["index_columns"]:
        if isinstance(index, str):
            if index.startswith("__index_level_") and index in table.column_names:
                table = table.drop_columns(index)
        elif index["name"] is not None and str(index["name"]) not in table.column_names:
            # A RangeIndex has no stored values.
            values = index["start"] + index["step"] * (row_offset + np.arange(len(table)))
            table = table.append_column(str(index["name"]), pa.array(values))
    return table.replace_schema_metadata({"pandas": json.dumps(metadata | {"index_columns": []})})


def _convert_polars(table: Any) -> pd.DataFrame:
    unsupported_columns = [column for column in table.get_columns() if str(column.dtype) in POLARS_ONLY_DTYPES]
    frame = convert_arrow_table(pa.table(table.drop(column.name for column in unsupported_columns)))
    if not unsupported_columns:
        return frame
    object_columns = {column.name: pd.Series(column.to_list(), dtype=object) for column in unsupported_columns}
    return pd.concat([frame, pd.DataFrame(object_columns)], axis=1)[table.columns]


def convert_arrow_table(table: pa.Table) -> pd.DataFrame:
    """Return a DataFrame in which large integers with nulls stay exact."""
    for index, field in enumerate(table.schema):
        if pa.types.is_run_end_encoded(field.type):
            table = table.set_column(index, field.name, pc.run_end_decode(table[index]))
    frame = table.to_pandas(use_threads=False, split_blocks=len(table) > MAX_CONSOLIDATED_ROWS)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in frame and _is_inexact_as_float(column):
            frame[name] = pd.arrays.ArrowExtensionArray(column)
    return frame


def _is_inexact_as_float(column: pa.ChunkedArray) -> bool:
    """Return whether pandas, which converts integers with nulls to float64, would round a value."""
    if not pa.types.is_integer(column.type) or column.null_count in (0, len(column)):
        return False
    return any(abs(bound) >= MAX_EXACT_INTEGER for bound in pc.min_max(column).as_py().values())
