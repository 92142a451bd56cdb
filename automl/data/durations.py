"""Parsing durations and clock times as seconds."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

SECONDS_PER_DAY = 86400
AMOUNT = r"\d+(?:\.\d+)?"
CLOCK = (  # 14:05, 2:05:30.5 pm, and 3 days 14:05:00 as pandas and Python print it
    r"^(?:(?P<days>-?\d+) days?,? ?)?(?P<sign>[-+]?)(?P<hours>\d+)"
    r"(?::(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-6]\d))?(?P<fraction>[.,]\d+)?)? ?(?:(?P<meridiem>[ap])\.?m\.?)?$"
)
COMPONENTS = (  # 1h 30m, 2 days and 3 hours, and P1DT2H
    rf"^(?P<sign>-?)p?(?:(?P<weeks>{AMOUNT}) ?w(?:ks?|eeks?)?[, ]*)?(?:(?P<days>-?{AMOUNT}) ?d(?:ays?)?[, ]*)?"
    rf"t?(?:and )?(?:(?P<hours>{AMOUNT}) ?h(?:rs?|ours?)?[, ]*)?"
    rf"(?:and )?(?:(?P<minutes>{AMOUNT}) ?m(?:ins?|inutes?)?[, ]*)?"
    rf"(?:and )?(?:(?P<seconds>{AMOUNT}) ?s(?:ecs?|econds?)?)?$"
)
SECONDS_BY_COMPONENT = {
    "weeks": 7 * SECONDS_PER_DAY,
    "days": SECONDS_PER_DAY,
    "hours": 3600,
    "minutes": 60,
    "seconds": 1,
}
DURATION_EVIDENCE = (  # does not match a number with a single unit
    r"(?i)\d:\d\d|\d ?[ap]m$|^pt?\d+[hms]$|\d ?[a-z]+[, ]*(?:and )?t?\d+(?:\.\d+)? ?[a-z]"
)


def extract_groups(texts: pd.Series, pattern: str) -> dict[str, pa.Array]:
    """Return each named group of `pattern` in the lowercase `texts`: null without a match, "" if it is skipped."""
    matches = pc.extract_regex(pc.utf8_lower(pa.array(texts.array, pa.large_string())), pattern)
    return {field.name: group for field, group in zip(matches.type, matches.flatten(), strict=True)}


def has_leading_minutes(texts: pd.Series) -> bool:
    """Return whether two-field times are minutes and seconds, as when `48:29` occurs along with `1:01:25`."""
    groups = extract_groups(texts, CLOCK)
    first_fields = _to_floats(groups["hours"])
    has_seconds = ~np.isnan(_to_floats(groups["seconds"]))
    has_two_fields = ~np.isnan(_to_floats(groups["minutes"])) & ~has_seconds
    if not has_seconds.any():
        return False
    return bool(first_fields[has_seconds].max() < 24 < first_fields[has_two_fields].max(initial=0) < 60)


def parse_durations(texts: pd.Series, starts_with_minutes: bool = False) -> np.ndarray:
    """Return seconds, or NaN where a text is neither a duration nor a clock time."""
    seconds = parse_clock_times(texts, starts_with_minutes)
    if (is_unparsed := np.isnan(seconds)).any():
        groups = extract_groups(texts[is_unparsed], COMPONENTS)
        amounts = np.array([_to_floats(groups[name]) * scale for name, scale in SECONDS_BY_COMPONENT.items()])
        totals = np.where(np.isnan(amounts).all(axis=0), np.nan, np.nansum(amounts, axis=0))
        seconds[is_unparsed] = np.where(_is_equal_to(groups["sign"], "-"), -totals, totals)
    return seconds


def parse_clock_times(texts: pd.Series, starts_with_minutes: bool = False) -> np.ndarray:
    """Return the seconds since midnight, or NaN.

    `1:30` is hours and minutes unless `starts_with_minutes`, and `1:30.5` is always minutes and seconds.
    """
    groups = extract_groups(texts, CLOCK)
    days, hours, minutes, seconds = (_to_floats(groups[name]) for name in ("days", "hours", "minutes", "seconds"))
    fractions = _to_floats(pc.replace_substring(groups["fraction"], ",", "."))
    is_morning = _is_equal_to(groups["meridiem"], "a")
    is_afternoon = _is_equal_to(groups["meridiem"], "p")
    has_meridiem = is_morning | is_afternoon
    hours = np.where(has_meridiem, hours % 12 + np.where(is_afternoon, 12, 0), hours)
    totals = 3600 * hours + 60 * np.where(has_meridiem, np.nan_to_num(minutes), minutes) + np.nan_to_num(seconds)
    lacks_hours = np.isnan(seconds) & (~np.isnan(fractions) | starts_with_minutes)
    totals = np.where(lacks_hours, totals / 60, totals) + np.nan_to_num(fractions)
    return SECONDS_PER_DAY * np.nan_to_num(days) + np.where(_is_equal_to(groups["sign"], "-"), -totals, totals)


def _to_floats(group: pa.Array) -> np.ndarray:
    return np.asarray(pc.cast(pc.if_else(pc.equal(group, ""), None, group), pa.float64()))


def _is_equal_to(group: pa.Array, text: str) -> np.ndarray:
    return np.asarray(pc.equal(group, text).fill_null(False))
