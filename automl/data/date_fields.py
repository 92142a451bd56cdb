"""Splitting date and time texts of many formats into numeric fields."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from automl.data.durations import SECONDS_PER_DAY, extract_groups, parse_clock_times
from automl.data.timezones import parse_timezone

MONTH_NAMES = (
    "january januar janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
MONTHS = {
    name[:length]: month
    for month, names in enumerate(MONTH_NAMES, start=1)
    for name in names.split()
    for length in (3, 4, len(name))
}
WEEKDAY = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
MONTH = r"(?P<month>[^\W\d]{3,10})\.?"
DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
YEAR = r"'?(?P<year>\d{4}|\d\d)"
DATE_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<year>\d{4})[-/.年년] ?(?P<month>\d\d?|[^\W\d]{3})[-/.月월] ?(?P<day>\d\d?)[.日일]?",
        r"(?P<day>\d\d?)(?P<separator>[-/.]) ?(?P<month>\d\d?)[-/.] ?(?P<year>\d{4}|\d\d)\.?",
        r"(?P<year>[12]\d{3})(?P<month>\d\d)(?P<day>\d\d)",
        rf"{DAY}(?: of | de |[-/ ])?{MONTH}(?: de |[-/, ]*){YEAR}",
        rf"{MONTH}[-/ ]?{DAY}[-/, ]+{YEAR}",
        rf"{MONTH}(?:[-/']| '|,? ?(?=\d{{4}})){YEAR}",
        r"(?P<year>\d{4})(?:[-/m]| (?=\D))(?P<month>\d\d|[^\W\d]{3})",
        r"(?P<month>\d\d?)[-/](?P<year>(?:19|20)\d\d)",
        r"(?P<year>\d{4})[- ]?q(?P<quarter>[1-4])",
        r"q(?P<quarter>[1-4])[- ](?P<year>\d{4})",
    )
]
REWRITES = {
    r"\s\s+": " ",
    r"(?i)(\d)t(\d\d)(\d\d)(\d\d)": r"\1 \2:\3:\4",  # ISO 8601 basic
    r"(?i)(\d)t(\d\d)(\d\d)": r"\1 \2:\3",
    r"(?i)^(\d{4}-\d\d-\d\d)[t ](\d\d)$": r"\1 \2:00",
    r"^(\S{8,10})[ _](\d\d?)[-.h](\d\d)$": r"\1 \2:\3",
    r"^(\S{8,10})[ _](\d\d?)[-.](\d\d)[-.](\d\d)$": r"\1 \2:\3:\4",
    r" Uhr$": "",
    r"(?i)(\d)t(\d)": r"\1 \2",
    r"^(.*) (\d\d?:\d\d:\d\d.*) (\d{4})$": r"\1 \3 \2",  # the year last, as in C's ctime
}
CLOCK = r"\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\b\.?)?| ?[ap]m\b)"
DATE_AND_TIME = rf"^(?P<date>.*?)(?:(?:[ ,:_@]+|,? at | - )(?P<clock>{CLOCK})(?P<zone>.*))?$"


@dataclass(frozen=True)
class DateFields:
    """The fields of each text. Three numbers whose order is unknown are stored as day, month and year."""

    texts: pd.Series
    year: np.ndarray  # -1 where a text is not a date
    month: np.ndarray
    day: np.ndarray
    has_short_year: np.ndarray
    separator: np.ndarray  # "" unless the order of the fields is unknown
    seconds: np.ndarray  # measured from midnight
    timezone: np.ndarray  # "" if none is stated


def split_date_fields(texts: pd.Series) -> DateFields:
    """Return the fields of each of `texts`."""
    normalized_texts = texts.str.normalize("NFKC")
    for pattern, replacement in REWRITES.items():
        normalized_texts = normalized_texts.str.replace(pattern, replacement, regex=True)
    groups = {
        name: pd.Series(group, dtype="str").fillna("")
        for name, group in extract_groups(normalized_texts, DATE_AND_TIME).items()
    }
    codes, dates = pd.factorize(groups["date"])
    rows = [*map(_parse_date, dates), _parse_date("")]
    year, month, day, has_short_year, separator = (np.array(field)[codes] for field in zip(*rows, strict=True))
    codes, clocks = pd.factorize(groups["clock"])
    seconds = np.where(clocks == "", 0, parse_clock_times(pd.Series(clocks, dtype="str")))[codes]
    codes, zones = pd.factorize(groups["zone"])
    timezone = np.array([parse_timezone(zone) for zone in zones], object)[codes]
    year[~(seconds <= SECONDS_PER_DAY) | pd.isna(timezone)] = -1
    return DateFields(
        texts=texts,
        year=year,
        month=month,
        day=day,
        has_short_year=has_short_year,
        separator=np.where(year < 0, "", separator),
        seconds=seconds,
        timezone=timezone,
    )


def _parse_date(text: str) -> tuple[int, int, int, bool, str]:
    """Return the `year`, `month`, `day`, `has_short_year` and `separator` of `DateFields` for one text."""
    if weekday := WEEKDAY.match(text):
        text = text[weekday.end() :]
    for pattern in DATE_PATTERNS:
        if match := pattern.fullmatch(text):
            fields = match.groupdict()
            month_text = fields.get("month") or str(3 * int(fields["quarter"]) - 2)
            month = int(month_text) if month_text.isdecimal() else MONTHS.get(month_text, 0)
            if month:
                year = fields["year"]
                return int(year), month, int(fields.get("day", 1)), len(year) == 2, fields.get("separator", "")
    return -1, 0, 0, False, ""
