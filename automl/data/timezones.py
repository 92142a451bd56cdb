"""Parsing the time zone that follows a time, and converting local times to UTC."""

import re
import zoneinfo
from functools import cache

import numpy as np
import pandas as pd

MIXED_OFFSETS = "mixed"  # the zone of a column with several UTC offsets, in which a naive time is ambiguous
OFFSETS_BY_ABBREVIATION = {
    abbreviation: offset
    for offset, abbreviations in {
        **{"+00:00": "z utc gmt ut wet", "+01:00": "bst cet west", "+02:00": "cest eet sast", "+03:00": "eest msk"},
        **{"+05:30": "ist", "+08:00": "hkt sgt awst", "+09:00": "jst kst", "+10:00": "aest", "+11:00": "aedt"},
        **{"+12:00": "nzst", "+13:00": "nzdt", "-03:00": "brt adt", "-04:00": "edt ast", "-05:00": "est cdt"},
        **{"-06:00": "cst mdt", "-07:00": "mst pdt", "-08:00": "pst akdt", "-09:00": "akst", "-10:00": "hst"},
    }.items()
    for abbreviation in abbreviations.split()
}
NAMES_BY_ABBREVIATION = {
    "et": "America/New_York",
    "ct": "America/Chicago",
    "mt": "America/Denver",
    "pt": "America/Los_Angeles",
}
OFFSET_PATTERN = re.compile(r"(?:utc|gmt)? ?([-+])([01]?\d)(?::?([0-5]\d))?(?: ?[\[(a-z].*)?")


def parse_timezone(text: str) -> str | None:
    """Return the UTC offset or IANA name in the lowercase `text`, "" if it is empty, or None if it is invalid."""
    text = text.strip()
    if match := OFFSET_PATTERN.fullmatch(text):
        return f"{match[1]}{int(match[2]):02}:{match[3] or '00'}"
    text = text.strip("()[]")
    if "/" in text:
        return _get_zone_names().get(text)
    return OFFSETS_BY_ABBREVIATION.get(text, NAMES_BY_ABBREVIATION.get(text)) if text else ""


def convert_to_utc(local_times: np.ndarray, timezone: str) -> np.ndarray:
    """Return the UTC times of `local_times`. An hour that occurs twice is read as the first of the two."""
    is_daylight_saving = np.ones(len(local_times), bool)
    aware_times = pd.DatetimeIndex(local_times).tz_localize(
        timezone, ambiguous=is_daylight_saving, nonexistent="shift_forward"
    )
    return aware_times.tz_convert(None).to_numpy("datetime64[us]")


@cache
def _get_zone_names() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones()}
