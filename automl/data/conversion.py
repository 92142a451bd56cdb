"""The conversion of a column's cells to values. Training and prediction share it, for files and DataFrames."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from automl.data import dates, durations, numbers, units
from automl.data.categories import factorize
from automl.data.columns import NUMERIC_KINDS, Column, Kind
from automl.data.durations import SECONDS_PER_DAY
from automl.data.identifiers import infer_ticks_per_second
from automl.data.precision import sample_rows, subtract_exactly
from automl.data.raw_table import RawTable
from automl.errors import DataError, format_values

NUMERIC_TYPES = {"integer", "floating", "mixed-integer-float", "decimal"}  # the type names that `infer_dtype` returns
DURATION_TYPES = {"timedelta64", "timedelta"}
DATE_TYPES = {"datetime64", "datetime", "date"}
TEXT_TYPES = {"string", "mixed", "mixed-integer"}
SPREADSHEET_EPOCH_DAYS = 25569  # the serial number of 1970-01-01
SERIAL_DATE_RANGE = (10_000, 80_000)  # 1927 to 2119; smaller numbers may be years
MIN_DURATION_FRACTION = 0.2  # a column's unit is a duration if at least this fraction of its texts are durations
MIN_UNKNOWN_UNIT_FRACTION = 0.25  # an unknown suffix counts as a unit if more than this fraction of the texts have it


def read_column(column: Column, raw_table: RawTable, name: str) -> np.ndarray:
    """Return the category codes, the days since 1970 or the numbers (minus an integer offset) of a column."""
    cells = raw_table.frame[name]
    if column.kind is Kind.CATEGORY or column.levels:
        codes, texts = factorize(cells)
        codes = np.array([column.get_code(text) for text in [*texts, ""]], np.int32)[codes]
        return codes if column.kind is Kind.CATEGORY else np.where(codes < 0, np.nan, codes)
    if isinstance(column.offset, int):
        if (integers := parse_integers(cells)) is not None:
            return subtract_exactly(integers, column.offset)
        return read_column(replace(column, offset=0.0), raw_table, name) - float(column.offset)
    converted_column, values = convert_cells(column, raw_table, name)
    if unexpected_texts := converted_column.missing_texts[len(column.missing_texts) :]:
        expected = f"{column.kind}s" + (f" in {column.unit}" if column.unit else "")
        raise DataError(
            f"column {name!r} should contain {expected}, but {raw_table.title} has {format_values(unexpected_texts, 3)}"
        )
    return values


def fix_format(column: Column, raw_table: RawTable) -> Column:
    """Return `column` with the decimal separator or date order of `raw_table`, fixed for the file's later chunks."""
    if (
        column.kind not in NUMERIC_KINDS
        or column.levels
        or not pd.api.types.is_string_dtype(raw_table.frame[column.name])
    ):
        return column
    converted_column, _ = convert_cells(column, raw_table, column.name)
    ambiguous_pattern = r"^\d\d?[-/.]\d" if column.kind is Kind.DATE else r"\d[.,]\d"
    is_ambiguous = raw_table.frame[column.name].str.contains(ambiguous_pattern)
    return replace(converted_column, is_format_fixed=True) if is_ambiguous.any() else column


def convert_cells(
    column: Column, raw_table: RawTable, name: str, is_training: bool = False
) -> tuple[Column, np.ndarray]:
    """Return the updated number or date `column`, and the values of its cells.

    The column gets the cells' format and any new `missing_texts`. The unit, century and time zone are inferred only if
    `is_training`.
    """
    cells = raw_table.frame[name]
    cell_type = get_cell_type(cells)
    if column.kind is Kind.DATE and cell_type in DATE_TYPES:
        return dates.convert_timestamps(cells, column, is_training)
    if column.kind is Kind.NUMBER and cell_type in DURATION_TYPES:
        return _convert_timedeltas(cells, column, is_training)
    if (cast_result := _cast_cells(column, cells, cell_type)) is not None:
        values, separator = cast_result
        if column.kind is Kind.DATE:
            return _convert_numeric_dates(values, column, raw_table, is_training)
        column = replace(column, decimal_separator=separator or column.decimal_separator)
        return column, _scale_serial_durations(values, column, raw_table)
    codes, texts = factorize_texts(cells)
    is_present = ~numbers.is_missing(texts) & ~texts.isin(column.missing_texts).to_numpy()
    values = np.full(len(texts) + 1, np.nan)  # the last entry is for the code -1
    if is_present.any():
        parse_texts = _parse_date_texts if column.kind is Kind.DATE else _parse_number_texts
        column, values[:-1][is_present] = parse_texts(texts[is_present], column, raw_table, is_training)
    unparsed_texts = texts[is_present & np.isnan(values[:-1])]
    return replace(column, missing_texts=(*column.missing_texts, *unparsed_texts)), values[codes]


def get_cell_type(cells: pd.Series) -> str:
    """Return the name that `infer_dtype` gives the cells."""
    return "floating" if cells.dtype.kind in "iuf" else infer_dtype(cells)


def factorize_texts(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Return a code for each cell (-1 if it is null), and the stripped text of each code."""
    codes, texts = pd.factorize(cells) if cells.dtype == "str" else factorize(cells)
    return codes, pd.Series(texts, dtype="str").str.strip()


def parse_integers(cells: pd.Series) -> pd.Series | None:
    """Return the cells as exact numbers, or None if they are floats or texts that are not integers."""
    if infer_dtype(cells) in ("integer", "decimal"):
        return cells
    if cells.dtype != "str":
        return None
    is_present = cells.notna() & ~numbers.is_missing(cells)
    if not cells.str.fullmatch(r"-?\d+")[is_present].all():
        return None
    integers = [int(cell) if has_value else None for cell, has_value in zip(cells, is_present, strict=True)]
    return pd.Series(integers, dtype=object)


def infer_unit(quantities: numbers.Quantities) -> str:
    """Return the most frequent unit of `quantities`, or "" if none has one."""
    texts = sample_rows(quantities.texts)
    is_duration = texts.str.contains(durations.DURATION_EVIDENCE) & ~np.isnan(durations.parse_durations(texts))
    if is_duration.mean() > MIN_DURATION_FRACTION:
        return units.MINUTES_SECONDS if durations.has_leading_minutes(texts) else units.DURATION
    counts = pd.Series(quantities.units[~np.isnan(quantities.values)]).value_counts().drop("", errors="ignore")
    is_plausible = [
        unit in units.SCALES or units.is_currency(unit) or count > MIN_UNKNOWN_UNIT_FRACTION * len(quantities.values)
        for unit, count in counts.items()
    ]
    return next(iter(counts.index[is_plausible]), "")


def _cast_cells(column: Column, cells: pd.Series, cell_type: str) -> tuple[np.ndarray, str | None] | None:
    """Return the values and decimal separator of cells that need no parsing beyond a cast."""
    if cells.dtype.kind in "iufb":
        return cells.to_numpy(float, na_value=np.nan), None
    if cell_type in NUMERIC_TYPES or cell_type == "boolean":
        return cells.astype(object).to_numpy(float, na_value=np.nan), None
    if cells.dtype != "str" or (cast_result := numbers.cast_numeric_literals(pa.array(cells.array))) is None:
        return None
    _, separator = cast_result
    return None if column.is_format_fixed and separator not in (None, column.decimal_separator) else cast_result


def _convert_timedeltas(cells: pd.Series, column: Column, is_training: bool) -> tuple[Column, np.ndarray]:
    column = replace(column, unit=units.DURATION) if is_training else column
    factor = 1.0 if column.unit is None else units.get_conversion_factor(units.DURATION, column.unit)
    if np.isnan(factor):
        raise DataError(
            f"column {column.name!r} contains timedeltas, but its training values were numbers with no unit of time. "
            f"Convert it to the unit of the training data."
        )
    return column, factor * pd.to_timedelta(cells).dt.total_seconds().to_numpy(float, na_value=np.nan)


def _scale_serial_durations(values: np.ndarray, column: Column, raw_table: RawTable) -> np.ndarray:
    """Convert `values` from days to seconds if they are a workbook's durations. Return other values unchanged."""
    return np.round(values * SECONDS_PER_DAY, 4) if column.unit in units.DURATIONS and raw_table.is_workbook else values


def _convert_numeric_dates(
    values: np.ndarray, column: Column, raw_table: RawTable, is_training: bool
) -> tuple[Column, np.ndarray]:
    """Return the days for Unix timestamps, spreadsheet serial numbers or numbers such as 20240131."""
    finite_values = values[np.isfinite(values)]
    if not len(finite_values):
        return column, np.full(len(values), np.nan)
    if tick_rate := column.ticks_per_second or infer_ticks_per_second(column.name, values, is_declared=True):
        if is_training:
            column = replace(column, ticks_per_second=tick_rate)
        return column, values / (SECONDS_PER_DAY * tick_rate)
    if SERIAL_DATE_RANGE[0] <= finite_values.min() and finite_values.max() <= SERIAL_DATE_RANGE[1]:
        microseconds = np.round((values - SPREADSHEET_EPOCH_DAYS) * (SECONDS_PER_DAY * 1e3)) * 1e3
        local_times = microseconds.astype("timedelta64[us]") + np.datetime64(0, "us")
        return dates.convert_local_times(local_times, "", column, is_training)
    codes, texts = factorize_texts(pd.Series(values))
    column, days = dates.parse_dates(texts, column, is_training)
    column = replace(column, missing_texts=(*column.missing_texts, *texts[np.isnan(days)]))
    return column, np.append(days, np.nan)[codes]


def _parse_date_texts(
    texts: pd.Series, column: Column, raw_table: RawTable, is_training: bool
) -> tuple[Column, np.ndarray]:
    if column.ticks_per_second or (is_training and texts.str.fullmatch(r"-?[\d.]{9,}(?:e\+?\d+)?").all()):
        values = numbers.parse_quantities(texts, ".").convert_to("")
        if np.isfinite(values).any():
            return _convert_numeric_dates(values, column, raw_table, is_training)
    return dates.parse_dates(texts, column, is_training)


def _parse_number_texts(
    texts: pd.Series, column: Column, raw_table: RawTable, is_training: bool
) -> tuple[Column, np.ndarray]:
    column = replace(column, decimal_separator=_infer_decimal_separator(texts, column, raw_table))
    quantities = numbers.parse_quantities(texts, column.decimal_separator)
    if is_training:
        column = replace(column, unit=infer_unit(quantities))
    values = quantities.convert_to(column.unit)
    is_unitless = (quantities.units == "") & ~np.isnan(quantities.values)
    return column, np.where(is_unitless, _scale_serial_durations(values, column, raw_table), values)


def _infer_decimal_separator(texts: pd.Series, column: Column, raw_table: RawTable) -> str | None:
    """Infer the decimal separator from `texts`. Fall back to the other columns, and then to the training rows."""
    detected_separator = numbers.detect_decimal_separator(sample_rows(texts)) or numbers.detect_decimal_separator(texts)
    if column.is_format_fixed and detected_separator not in (None, column.decimal_separator):
        raise DataError(
            f"column {column.name!r} has the decimal separator {detected_separator!r}, which contradicts its "
            f"declared kind or the earlier rows of the file"
        )
    if detected_separator or column.is_format_fixed or not (ambiguous_text := numbers.find_ambiguous_number(texts)):
        return detected_separator or column.decimal_separator
    has_comma = bool(texts.str.contains(r"\d,\d").any())
    cells = raw_table.frame[raw_table.require_column(column.name, "the")]
    may_have_numeric_cells = raw_table.delimiter is None and (
        raw_table.is_text_format or infer_dtype(cells) != "string"
    )
    if may_have_numeric_cells and not has_comma and not texts.str.contains(r"\.\d\d0$").any():
        return "."  # the texts were formatted from numeric cells, which gives no trailing zeros
    if separator := raw_table.common_decimal_separator or column.decimal_separator:
        return separator
    if texts.str.contains(r"^\W*[$£¥₹]\d+,").any() or numbers.is_thousands_separator(texts, ","):
        return "."
    if has_comma or raw_table.delimiter == ";" or numbers.is_thousands_separator(texts, "."):
        raise DataError(
            f"column {column.name!r} contains {ambiguous_text!r}, and no value shows whether that is a thousands or a "
            f"decimal separator. Give its kind as 'number:decimal-point' or 'number:decimal-comma' (kinds= or --kind)."
        )
    return "."
