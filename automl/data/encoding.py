"""Encoding a `RawTable` as a `Table`. Training and prediction share this code."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from automl.data.columns import MEDIA_KINDS, NUMERIC_KINDS, Column, Kind
from automl.data.conversion import read_column
from automl.data.media import combine_series
from automl.data.precision import apply_knots
from automl.data.raw_table import RawTable
from automl.errors import DataError, format_values
from search_spaces import Modality
from search_spaces.core.media import Media
from search_spaces.table import MAX_MAGNITUDE, Table

MIN_UNKNOWN_ROW_COUNT = 10  # a smaller batch may consist of new categories by chance


def encode_columns(
    raw_table: RawTable,
    columns: list[Column],
    names: list[str],
    *,
    cached_values: Mapping[str, Any] | None = None,
    rejects_unknown: bool = True,
    checks_files: bool = True,
) -> Table:
    """Return the encoded `columns`, which have these `names` in `raw_table`.

    `cached_values` maps the name of each column that was already read to its values or its `Media`. With
    `rejects_unknown`, a closed column that has only unknown categories is an error. With `checks_files`, media files
    that do not exist are reported.
    """
    cached_values = cached_values or {}
    offsets = np.array([column.offset for column in columns if column.kind in NUMERIC_KINDS], float)
    numbers = np.empty((len(raw_table), len(offsets)), np.float32)
    categories = []
    dates = []
    media = []
    bulk_indices: dict[str, int] = {}  # the index in `numbers` of each column that is copied in blocks
    number_index = 0
    for column, name in zip(columns, names, strict=True):
        if name in raw_table.numeric_column_indices and _needs_only_offset(column):
            bulk_indices[name] = number_index
        elif column.kind in MEDIA_KINDS:
            media.append(cached_values.get(name) or column.read_media(raw_table, name, checks_files))
        else:
            values = cached_values[name] if name in cached_values else read_column(column, raw_table, name)
            if column.kind is Kind.CATEGORY:
                categories.append(values)
            else:
                float_offset = 0 if isinstance(column.offset, int) else column.offset  # `read_column` subtracts an int
                numbers[:, number_index] = _clip_to_float32(apply_knots(values - float_offset, column.knots))
            if column.kind is Kind.DATE:
                dates.append(values)
            if rejects_unknown and column.is_closed:
                _check_known_categories(column, raw_table.frame[name], is_unknown=~(values >= 0))
        if column.kind in NUMERIC_KINDS:
            number_index += 1
    _copy_numeric_columns(raw_table, bulk_indices, offsets, output=numbers)
    return Table(
        numbers=numbers,
        categories=np.column_stack(categories) if categories else np.empty((len(raw_table), 0), np.int32),
        dates=np.column_stack(dates) if dates else np.empty((len(raw_table), 0)),
        sparse=raw_table.sparse,
        media=_merge_series_columns(media, columns),
    )


def _needs_only_offset(column: Column) -> bool:
    return column.kind is Kind.NUMBER and not (isinstance(column.offset, int) or column.knots or column.levels)


def _copy_numeric_columns(
    raw_table: RawTable, indices_by_name: dict[str, int], offsets: np.ndarray, output: np.ndarray
) -> None:
    all_indices = list(indices_by_name.values())
    for row_slice, name_slice, block in raw_table.iter_blocks(list(indices_by_name)):
        indices = all_indices[name_slice]
        is_contiguous = indices[-1] - indices[0] == len(indices) - 1
        selection = slice(indices[0], indices[-1] + 1) if is_contiguous else indices  # a slice is much faster
        output[row_slice, selection] = _clip_to_float32(block - offsets[selection])


def _clip_to_float32(values: np.ndarray) -> np.ndarray:
    """Clip `values` in place to a range that float32 can represent. Infinity becomes a missing value."""
    values[np.isinf(values)] = np.nan
    return np.clip(values, -MAX_MAGNITUDE, MAX_MAGNITUDE, out=values)


def _merge_series_columns(media_columns: list[Media], columns: list[Column]) -> tuple[Media, ...]:
    """Return `media_columns` with several series replaced by one multichannel series, which comes last."""
    series_columns = [media for media in media_columns if media.modality is Modality.SERIES]
    if len(series_columns) < 2:
        return tuple(media_columns)
    other_columns = [media for media in media_columns if media.modality is not Modality.SERIES]
    channel_counts = [int(column.media_format[0]) for column in columns if column.kind is Kind.SERIES]
    return *other_columns, combine_series(series_columns, channel_counts)


def _check_known_categories(column: Column, cells: pd.Series, is_unknown: np.ndarray) -> None:
    """Raise if a batch has only new categories in a column where they were rare in training."""
    if is_unknown.sum() < MIN_UNKNOWN_ROW_COUNT:
        return
    is_present = cells.notna().to_numpy()
    if is_present.sum() >= MIN_UNKNOWN_ROW_COUNT and is_unknown[is_present].all():
        raise DataError(
            f"No value of column {column.name!r} occurs in the training data: got "
            f"{format_values(cells[is_present].astype(str).unique(), 3)}; expected {format_values(column.levels, 3)}. "
            f"Use the training values, or fit with this column as groups= or with the kind 'ignore'."
        )
