"""Detection of columns that identify rows, and of Unix timestamps."""

import re

import numpy as np

from automl.data.durations import SECONDS_PER_DAY
from automl.data.precision import sample_rows

MIN_ROW_COUNT = 20  # fewer rows can be unique or ordered by chance
IDENTIFIER_WORDS = {"id", "key", "row", "rowid", "serial"}
INDEX_NAME = re.compile(r"(?i)index|idx|unnamed: \d+|level_0|column 1")
MEASUREMENT_WORDS = {"year", "yr", "season", "quarter", "month", "week", "day", "hour", "minute", "second", "age", "t"}
MEASUREMENT_WORDS |= {"time", "date", "period", "step", "timestep", "epoch", "cycle", "dose", "size", "length", "depth"}
MEASUREMENT_WORDS |= {"height", "weight", "mass", "distance", "angle", "temperature", "percent", "price", "amount"}
TIMESTAMP_WORDS = {"time", "timestamp", "ts", "t", "dt", "date", "datetime", "epoch", "unix", "utc", "at", "when"}
TIMESTAMP_WORDS |= {"start", "begin", "end", "stop", "finish", "created", "updated", "modified", "opened", "closed"}
TIMESTAMP_WORDS |= {"started", "ended", "finished", "sent", "received", "arrival", "departure", "pickup", "dropoff"}
MIN_UNIT_STEP_FRACTION = 0.95  # a few rows of a counter may have been removed
CALENDAR_NUMBER = re.compile(r"(1[5-9]|2[01])\d\d((0[1-9]|[1-4]\d|5[0-3])|(0[1-9]|1[0-2])[0-3]\d)?")  # 2024[01[31]]
SECONDS_PER_YEAR = 365.25 * SECONDS_PER_DAY
UNIX_SECONDS_RANGE = (25 * SECONDS_PER_YEAR, 70 * SECONDS_PER_YEAR)  # 1995 to 2040
TICKS_PER_SECOND = (1, 10**3, 10**6, 10**9)


def is_unique_code(levels: tuple[str, ...], row_count: int) -> bool:
    """Return whether every row has a unique level, and no level contains a space."""
    return len(levels) == row_count >= MIN_ROW_COUNT and not any(" " in level for level in levels)


def is_monotonic(values: np.ndarray) -> np.ndarray:
    """Return, for each column, whether it strictly increases or strictly decreases."""
    return (values[1:] > values[:-1]).all(axis=0) | (values[1:] < values[:-1]).all(axis=0)


def is_row_counter(name: str, values: np.ndarray) -> bool:
    """Return whether `values` count the rows in order, and are not years, days or another measurement."""
    if len(values) < MIN_ROW_COUNT or not is_monotonic(values) or (values != values.round()).any():
        return False
    words = _get_word_forms(name)
    if words & MEASUREMENT_WORDS or not np.isfinite(values).all():
        return False
    if words & IDENTIFIER_WORDS:
        return True
    if all(CALENDAR_NUMBER.fullmatch(f"{value:.0f}") for value in sample_rows(values)):
        return False
    starts_like_counter = values.min() in (0, 1, 100, 101) or values.min() >= 1000
    has_unit_steps = np.mean(np.abs(np.diff(values)) == 1) >= MIN_UNIT_STEP_FRACTION
    return bool(INDEX_NAME.fullmatch(name) or (starts_like_counter and has_unit_steps))


def infer_ticks_per_second(name: str, values: np.ndarray, is_declared: bool) -> int:
    """Return the resolution of a column of Unix timestamps, or 0 if `values` do not look like timestamps.

    Unless the column is declared as dates, its name must also suggest a time. Values of 0 or less are ignored, as they
    commonly mark a missing timestamp.
    """
    words = _get_word_forms(name)
    if not is_declared and (not words & TIMESTAMP_WORDS or words & IDENTIFIER_WORDS):
        return 0
    positive_values = sample_rows(values[values > 0])
    if not len(positive_values):
        return 0
    low, high = np.quantile(positive_values, [0.05, 0.95], method="nearest")
    min_seconds, max_seconds = UNIX_SECONDS_RANGE
    if is_declared:
        return next((ticks for ticks in TICKS_PER_SECOND if min_seconds / 10 <= high / ticks < 10 * max_seconds), 0)
    return next(
        (ticks for ticks in TICKS_PER_SECOND if min_seconds <= low / ticks <= high / ticks - 3600 <= max_seconds), 0
    )


def split_words(name: str) -> list[str]:
    """Return the lowercase words of a name in snake case or camel case, or with spaces."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _get_word_forms(name: str) -> set[str]:
    """Return the words of `name`, and the singular of each that may be a plural."""
    words = set(split_words(name))
    return words | {word.removesuffix("s") for word in words if len(word) > 3}
