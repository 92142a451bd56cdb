"""Conversion of dates to UTC. The field order, the century and the time zone are inferred per column."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from automl.data.columns import Column
from automl.data.date_fields import DateFields, split_date_fields
from automl.data.timezones import MIXED_OFFSETS, convert_to_utc
from automl.errors import DataError

MAX_FUTURE_YEARS = 10  # the midpoint of a column's two-digit years may be at most this many years in the future
DEFAULT_MAX_YEAR = 2099  # used to validate dates, for which the century does not matter
YEARS_AFTER_MIDPOINT = 49  # the century window ends this many years after its midpoint
YEAR_SAMPLE_SIZE = 1000
NOT_A_TIME = np.datetime64("NaT", "us")


def find_dates(texts: pd.Series) -> np.ndarray:
    """Return which `texts` are dates under some order of their fields. Version numbers such as 1.2.10 are not."""
    fields = split_date_fields(texts)
    is_valid_day_first = _find_valid_dates(fields, day_first=True)
    is_date = is_valid_day_first | _find_valid_dates(fields) | _find_valid_dates(fields, year_first=True)
    is_dotted = (fields.separator == ".") & fields.has_short_year
    if texts[is_dotted].str.match(r"\d\.|\d\d\.\d\.").any():
        reaches_month_end = fields.day[is_dotted].max() >= 28
        if not (reaches_month_end and is_valid_day_first[is_dotted].all()):
            is_date &= ~is_dotted
    return is_date


def parse_dates(texts: pd.Series, column: Column, is_training: bool = False) -> tuple[Column, np.ndarray]:
    """Return `column` with the format of `texts`, and their days since 1970 in UTC (NaN if not a date)."""
    if (iso_result := _cast_iso_times(texts)) is not None:
        return convert_local_times(*iso_result, column, is_training)
    fields = split_date_fields(texts)
    column = _infer_field_order(fields, column, is_training)
    if is_training and (is_short := fields.has_short_year & (fields.year >= 0)).any():
        years = np.where((fields.separator != "") & column.year_first, fields.day, fields.year)[is_short]
        column = replace(column, max_year=_infer_max_year(years))
    max_year = column.max_year or date.today().year + YEARS_AFTER_MIDPOINT
    local_times = _build_local_times(fields, bool(column.day_first), column.year_first, max_year)
    return convert_local_times(local_times, fields.timezone, column, is_training)


def convert_timestamps(cells: pd.Series, column: Column, is_training: bool = False) -> tuple[Column, np.ndarray]:
    """Return the column and its days since 1970 in UTC, for cells that are date or timestamp objects."""
    try:
        timestamps = pd.DatetimeIndex(pd.to_datetime(cells))
    except ValueError:  # raised if the cells have several time zones
        return parse_dates(cells.astype("str").fillna(""), column, is_training)
    if timestamps.tz is None:
        return convert_local_times(timestamps.to_numpy("datetime64[us]"), "", column, is_training)
    utc_times = timestamps.tz_convert(None).to_numpy("datetime64[us]")
    column, days = convert_local_times(utc_times, "+00:00", column, is_training)
    if is_training:
        column = replace(column, timezone=pa.array(timestamps[:0]).type.tz)
    return column, days


def convert_local_times(
    local_times: np.ndarray, timezones: np.ndarray | str, column: Column, is_training: bool
) -> tuple[Column, np.ndarray]:
    """Return the column and its days since 1970 in UTC. The zone "" means the time zone of the training rows."""
    is_valid = ~np.isnat(local_times)
    if isinstance(timezones, str):
        masks = {timezones: is_valid}
    else:
        masks = {zone: is_valid & (timezones == zone) for zone in pd.unique(timezones[is_valid])}
    if is_training and is_valid.any():
        stated_zones = sorted(filter(None, masks), key=lambda zone: -masks[zone].sum())
        is_mixed = len(stated_zones) > 1 and "" not in masks
        sampled_times = local_times[is_valid][:: is_valid.sum() // YEAR_SAMPLE_SIZE + 1]
        mean_year = int(sampled_times.astype("datetime64[Y]").astype(int).mean()) + 1970
        column = replace(
            column,
            timezone=MIXED_OFFSETS if is_mixed else next(iter(stated_zones), ""),
            max_year=column.max_year or mean_year + YEARS_AFTER_MIDPOINT,
        )
    times = local_times.copy()
    for zone, mask in masks.items():
        if not zone and column.timezone == MIXED_OFFSETS and mask.any():
            raise DataError(
                f"column {column.name!r} had several UTC offsets in training, so {local_times[mask][0]} is ambiguous. "
                f"Give each time its offset or time zone."
            )
        if (zone := zone or column.timezone) not in ("", "+00:00", MIXED_OFFSETS):
            times[mask] = convert_to_utc(local_times[mask], zone)
    return column, (times - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _cast_iso_times(texts: pd.Series) -> tuple[np.ndarray, str] | None:
    """Return the times and zone of ISO 8601 texts that are all local or all UTC, or None. This is the fast path."""
    cells = pa.array(texts.array, pa.large_string())
    is_utc = bool(pc.all(pc.ends_with(cells, "Z")).as_py())
    try:
        for prefix in (cells[:10], cells):  # a short prefix fails fast
            times = pc.cast(prefix, pa.timestamp("us", "UTC" if is_utc else None))
    except pa.ArrowInvalid:
        return None
    return np.asarray(times), "+00:00" if is_utc else ""


def _build_local_times(fields: DateFields, day_first: bool, year_first: bool, max_year: int) -> np.ndarray:
    year = fields.year
    month = fields.month
    day = fields.day
    is_order_unknown = fields.separator != ""
    is_year_first = is_order_unknown & fields.has_short_year & year_first
    is_month_first = is_order_unknown & ~is_year_first & (not day_first)
    year, day = np.where(is_year_first, day, year), np.where(is_year_first, year, day)
    month, day = np.where(is_month_first, day, month), np.where(is_month_first, month, day)
    year = np.where(fields.has_short_year, max_year - (max_year - year) % 100, year)
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    is_valid = (fields.year >= 0) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    microseconds = np.round(np.nan_to_num(fields.seconds) * 1e6).astype("timedelta64[us]")
    return np.where(is_valid, days + microseconds, NOT_A_TIME)


def _find_valid_dates(fields: DateFields, *, day_first: bool = False, year_first: bool = False) -> np.ndarray:
    return ~np.isnat(_build_local_times(fields, day_first, year_first, max_year=DEFAULT_MAX_YEAR))


def _infer_field_order(fields: DateFields, column: Column, is_training: bool) -> Column:
    """Return `column` with the field order that `fields` imply, if any. Raise if that contradicts a fixed order."""
    is_order_unknown = fields.separator != ""
    has_known_order = column.is_format_fixed or column.day_first is not None
    if is_order_unknown.any() and not has_known_order and (is_training or column.max_year):
        column = replace(column, year_first=column.year_first or _is_year_first(fields, column.name))
    if column.year_first:
        is_order_unknown &= ~fields.has_short_year
    if not is_order_unknown.any():
        return column
    texts = fields.texts[is_order_unknown]
    first_numbers = fields.day[is_order_unknown]
    second_numbers = fields.month[is_order_unknown]
    evidence_masks = {
        True: (first_numbers > 12) & (second_numbers <= 12),
        False: (second_numbers > 12) & (first_numbers <= 12),
    }
    examples = {day_first: texts[mask].iloc[0] for day_first, mask in evidence_masks.items() if mask.any()}
    if len(examples) == 2:
        raise DataError(
            f"column {column.name!r} has the day first in {examples[True]!r} but the month first in {examples[False]!r}"
        )
    is_fixed = column.is_format_fixed and column.day_first is not None
    if is_fixed and (not column.day_first) in examples:
        raise DataError(
            f"column {column.name!r} contains {examples[not column.day_first]!r}, which contradicts the date order of "
            f"its declared kind or of the earlier rows of the file"
        )
    if examples or is_fixed:
        return replace(column, day_first=next(iter(examples), column.day_first))
    if (fields.separator == ".").any():  # only day-first locales write dots
        return replace(column, day_first=True)
    if column.day_first is None and (first_numbers != second_numbers).any():
        raise _build_order_error(
            column.name, texts[first_numbers != second_numbers].iloc[0], "the day or the month", "month"
        )
    return column


def _is_year_first(fields: DateFields, name: str) -> bool:
    """Return whether dates such as 24-01-31 start with the year, based on the ranges of the first and last fields."""
    is_order_unknown = fields.separator != ""
    is_valid = _find_valid_dates(fields, year_first=True)[is_order_unknown]
    if not fields.has_short_year[is_order_unknown].all() or not is_valid.all():
        return False
    first_numbers = fields.day[is_order_unknown]
    last_numbers = fields.year[is_order_unknown]
    if (
        first_numbers.max() > 31
        or first_numbers.min() == 0
        or (last_numbers.max() >= 28 and len(set(last_numbers)) > 2 * len(set(first_numbers)))
    ):
        return True
    if (
        (fields.separator == "-").any()
        and np.ptp(first_numbers) <= np.ptp(last_numbers)
        and (first_numbers != last_numbers).any()
    ):
        raise _build_order_error(name, fields.texts[is_order_unknown].iloc[0], "the day or the year", "year")
    return False


def _build_order_error(name: str, text: str, choices: str, alternative: str) -> DataError:
    return DataError(
        f"column {name!r} contains {text!r}, and no value shows whether {choices} comes first. Write dates as "
        f"2024-01-31, or fit with the kind 'date:day-first' or 'date:{alternative}-first' (kinds= or --kind)."
    )


def _infer_max_year(short_years: np.ndarray) -> int:
    """Return the last year of the century window that keeps two-digit years contiguous and not far in the future."""
    current_year = date.today().year
    years = np.unique(short_years)
    gaps = np.diff(years, append=years[0] + 100)
    widest_index = gaps.argmax()
    if gaps[widest_index] < 2 * np.delete(gaps, widest_index).max(initial=1):
        return current_year
    midpoint = int(years[widest_index] - (100 - gaps[widest_index]) // 2)
    max_midpoint = current_year + MAX_FUTURE_YEARS
    return max_midpoint - (max_midpoint - midpoint) % 100 + YEARS_AFTER_MIDPOINT
