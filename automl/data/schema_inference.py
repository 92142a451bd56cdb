"""Inference of a `Schema` from the training rows."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from automl.data.columns import MEDIA_KINDS, Column, Kind
from automl.data.encoding import encode_columns
from automl.data.identifiers import is_monotonic, is_row_counter, is_unique_code
from automl.data.inference import build_number_column, infer_feature
from automl.data.media import NoFilesError, uses_working_directory
from automl.data.media_arrays import infer_media_format
from automl.data.modalities import infer_modality, sample_cells
from automl.data.precision import detect_precision_risk, fit_knots, fit_offset, sample_rows
from automl.data.raw_table import RawTable
from automl.data.schema import Schema
from automl.errors import DataError, format_values, warn
from automl.extras import check_extra
from search_spaces import Modality
from search_spaces.core.media import Media
from search_spaces.table import MAX_MAGNITUDE, Table


def infer_schema(
    raw_table: RawTable,
    names: list[str],
    kinds: Mapping[str, str],
    notes: list[str],
    previous_schema: Schema | None = None,
) -> tuple[Schema, Table]:
    """Return the schema of the columns `names`, and their encoded rows. A refit passes the `previous_schema`.

    Constant columns and row identifiers are ignored, unless they are in `kinds`.
    """
    previous_columns = {}
    if previous_schema:
        previous_columns = {raw_table.find_column(column.name): column for column in previous_schema.used_columns}
    numeric_names = [name for name in names if name in raw_table.numeric_column_indices and name not in kinds]
    fast_path_names = _find_fast_path_columns(raw_table, numeric_names)
    is_only_column = len(names) == 1
    columns = []
    cached_values: dict[str, Any] = {}
    constant_names = []
    identifier_names = []
    for name in names:
        declared_kind = kinds.get(name)
        if name in fast_path_names:
            column = build_number_column(raw_table, name)
        elif modality := _resolve_modality(raw_table, name, declared_kind, is_only_column):
            is_required = name in kinds or is_only_column
            column, cached_values[name] = _infer_media_column(raw_table, name, modality, is_required)
        else:
            column, values = infer_feature(raw_table, name, declared_kind, notes, previous_columns.get(name))
            if name not in kinds and _is_constant(values):
                constant_names.append(name)
                column = Column(name, Kind.IGNORE)
            elif name not in kinds and not is_only_column and _is_row_identifier(column, values):
                identifier_names.append(name)
                column = Column(name, Kind.IGNORE)
            elif column.kind is not Kind.IGNORE:
                if name not in raw_table.numeric_column_indices or column.kind is not Kind.NUMBER or column.offset:
                    cached_values[name] = values
                if column.kind is not Kind.CATEGORY:
                    column = _fit_precision(column, values)
        columns.append(column)

    _check_modalities(columns, notes)
    if constant_names:
        notes.append(f"ignored as constant: {format_values(constant_names)}")
    if identifier_names:
        notes.append(f"ignored as row identifiers (give them a kind to keep them): {format_values(identifier_names)}")
    schema = Schema(
        columns=tuple(columns),
        sparse_column_count=0 if raw_table.sparse is None else raw_table.sparse.shape[1],
        encoding=_get_legacy_encoding(raw_table),
    )
    if not schema.used_columns and raw_table.sparse is None:
        raise DataError(f"{raw_table.title} has no usable feature column. {'; '.join(notes)}".strip())
    used_names = [column.name for column in schema.used_columns]
    return schema, encode_columns(raw_table, schema.used_columns, used_names, cached_values=cached_values)


def _find_fast_path_columns(raw_table: RawTable, numeric_names: list[str]) -> set[str]:
    """Return the columns that need no individual inference: they vary, are unsorted, and are precise in float32."""
    minimums = np.full(len(numeric_names), np.inf)
    maximums = np.full(len(numeric_names), -np.inf)
    for _, name_slice, block in raw_table.iter_blocks(numeric_names):
        minimums[name_slice] = np.fmin(minimums[name_slice], np.fmin.reduce(block))
        maximums[name_slice] = np.fmax(maximums[name_slice], np.fmax.reduce(block))
    minimums = minimums.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    maximums = maximums.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    is_eligible = minimums < maximums
    sampled_table = replace(raw_table, frame=sample_rows(raw_table.frame))
    for _, name_slice, block in sampled_table.iter_blocks(numeric_names):
        is_at_risk = detect_precision_risk(block, minimums[name_slice], maximums[name_slice])
        is_eligible[name_slice] &= ~is_monotonic(block) & ~is_at_risk
    return set(compress(numeric_names, is_eligible))


def _resolve_modality(
    raw_table: RawTable, name: str, declared_kind: str | None, is_only_column: bool
) -> Modality | None:
    if declared_kind is None:
        return infer_modality(raw_table, name, is_only_column)
    return Modality(declared_kind) if declared_kind in MEDIA_KINDS else None


def _infer_media_column(
    raw_table: RawTable, name: str, modality: Modality, is_required: bool
) -> tuple[Column, Media | None]:
    """Return a media column and its items. If none of its files exists, it is ignored unless `is_required`."""
    try:
        media_format = infer_media_format(modality, sample_cells(raw_table.frame[name]))
    except (ValueError, TypeError) as error:
        raise DataError(f"a cell of column {name!r} is not valid {modality} data: {error}") from error
    column = Column(
        name=name,
        kind=Kind(modality),
        media_format=media_format,
        allows_working_directory=uses_working_directory(raw_table, name, modality),
    )
    try:
        return column, column.read_media(raw_table, name)
    except NoFilesError as error:
        if is_required:
            raise
        warn(f"{error} The column is ignored.")
        return Column(name, Kind.IGNORE), None


def _is_constant(values: np.ndarray) -> bool:
    return bool((values == values[0]).all() or np.isnan(values).all())


def _is_row_identifier(column: Column, values: np.ndarray) -> bool:
    if column.kind is Kind.CATEGORY:
        return is_unique_code(column.levels, len(values))
    if column.kind is not Kind.NUMBER or column.unit or column.levels:
        return False
    return is_row_counter(column.name, values - values.min() if column.offset else values)


def _fit_precision(column: Column, values: np.ndarray) -> Column:
    """Return `column` with the offset and the knots that keep `values` distinct in float32."""
    is_at_risk = bool(column.ticks_per_second)  # Unix timestamps were large integers, though `values` are days
    if not column.offset:  # an integer offset has already been subtracted from `values`
        column = replace(column, offset=fit_offset(values, is_at_risk))
        values = values - column.offset if column.offset else values
    return replace(column, knots=fit_knots(values, is_at_risk))


def _check_modalities(columns: list[Column], notes: list[str]) -> None:
    """Add the columns of each modality to `notes`, and check that its extra is installed."""
    for modality in Modality:
        if names := [column.name for column in columns if column.kind == modality]:
            notes.append(f"read as {modality}: {format_values(names)}")
            check_extra(modality, notes)


def _get_legacy_encoding(raw_table: RawTable) -> str | None:
    encoding = raw_table.context.encoding if raw_table.context else None
    return encoding if encoding and not encoding.startswith("utf") else None
