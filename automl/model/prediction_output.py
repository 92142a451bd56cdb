"""Formatting predictions as a DataFrame, and handling the rows whose media file is missing or unreadable."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from automl.data.dataset import Dataset
from automl.data.media import find_failed_files, format_files
from automl.data.raw_table import RawTable
from automl.errors import DataError, warn
from search_spaces.table import Table


def create_class_frame(values: np.ndarray, prefix: str, classes: np.ndarray) -> pd.DataFrame:
    """Return `values` with a column `prefix(CLASS)` for each class."""
    return pd.DataFrame(values, columns=[f"{prefix}({label})" for label in classes])


def create_interval_frame(intervals: np.ndarray, target_names: Sequence[str]) -> pd.DataFrame:
    columns = [f"{name} {bound}" for name in target_names for bound in ("lower", "upper")]
    return pd.DataFrame(intervals.reshape(-1, len(columns)), columns=columns)


def get_row_index(rows: Any, raw_table: RawTable) -> pd.Index:
    """Return the index of `rows` if it has one. A Series is a column of items, or one row indexed by its name."""
    data = rows.data if isinstance(rows, Dataset) else rows
    if isinstance(data, pd.Series) and raw_table.has_column_names:
        return pd.Index([0 if data.name is None else data.name])
    return data.index if isinstance(data, pd.DataFrame | pd.Series) else pd.RangeIndex(len(raw_table))


def check_no_failed_files(table: Table) -> None:
    """Raise `DataError` if a media file of `table` could not be read while it was predicted."""
    if failed_files := find_failed_files(table.media):
        raise DataError(
            f"{_describe_failed_files(failed_files)}. Call predict_frame, which leaves such rows empty, "
            f"or set those cells to None to predict without the files."
        )


def mask_failed_rows(predictions: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Return `predictions` with NA in the rows of `table` whose media file could not be read, and warn about them."""
    failed_files = find_failed_files(table.media)
    if not failed_files:
        return predictions
    warn(f"{_describe_failed_files(failed_files)}. Their predictions are left empty.")
    # Integers and booleans become nullable, not floats or objects.
    nullable_dtypes = predictions.select_dtypes(exclude="floating").convert_dtypes().dtypes.to_dict()
    masked_predictions = predictions.astype(nullable_dtypes)
    masked_predictions.iloc[list(failed_files)] = None
    return masked_predictions


def _describe_failed_files(failed_files: dict[int, Any]) -> str:
    return f"{len(failed_files):,} of the rows have a missing or unreadable file: {format_files(failed_files.values())}"
