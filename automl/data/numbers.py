"""Parsing formatted numbers, with digit grouping, signs, units, bounds and ranges."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from automl.data import units
from automl.data.durations import parse_durations
from automl.io.arrow import MAX_EXACT_INTEGER
from automl.io.cells import MISSING_MARKERS

LITERAL_LINES = re.compile(r"(?:[-+]?\d*+[.,]?\d*+(?:[eE][-+]?\d+)?\n)*+")
UNAMBIGUOUS_DECIMAL = r"[.,](\d\d?|\d{4,})$|^-?(0|\d{4,})[.,]"  # a separator that cannot be grouping thousands
AMBIGUOUS_NUMBER = r"[1-9]\d{0,2}[.,]\d{3}"
GROUP_SPACES = " '\u2019"  # thousands separators that are valid with either decimal separator
DIGITS = r"[.,]?\d(?:[\d.,]|[ '\u2019]\d)*(?:[eE][-+]?\d+)?".replace(r"\u2019", "\u2019")
PREFIX_DIGITS_SUFFIX = rf"^(?P<prefix>\D*[A-Za-z]\.|\D*?)(?P<digits>{DIGITS}|[iI]nf(?:inity)?$)(?P<suffix>.*)$"
PREFIX = re.compile(
    r"(?P<bound>[<>]=?|[≤≥~≈]|(?i:approx\.?|about|around|ca\.?|under|over|up to|(?:less|more) than))? ?"
    r"(?P<sign>[-+(]?) ?(?P<unit>[^\s\d()+-]*) ?(?P<inner_sign>[-+(]?) ?"
)
SUFFIX = re.compile(
    rf"(?:(?P<lower_unit>[^\d\s]*?) ?(?:-|\u2013|to) ?[$€£]?(?P<upper>{DIGITS}))?(?P<bound>\+?)\)? ?"
    r"(?P<unit>[%‰$€£¥₹°\"']?(?:/?[^\W\d_][\w/.$°]{0,11}(?: [^\W\d_][\w.]{0,7}| [$€£])?)?|[^\w\s()+-])\)?(?P<sign> ?-)?"
)
MIN_PARSED_FRACTION = 0.8  # a decimal separator must parse at least this fraction of the texts that contain a separator
HEAD_SIZE = 200  # the number of cells that are cast as a test before the whole column
_MISSING_MARKERS = pa.array(MISSING_MARKERS)


@dataclass(frozen=True)
class Quantities:
    """The number and the unit in each text. The value is NaN where a text is not a number."""

    texts: pd.Series
    values: np.ndarray
    units: np.ndarray  # "" if there is none
    multipliers: np.ndarray  # already applied to the values, such as 1000 for k
    is_inexact: np.ndarray  # the value is a bound, or the midpoint of a range

    def convert_to(self, unit: str | None) -> np.ndarray:
        """Return the values in `unit`, with NaN where they cannot be converted."""
        codes, distinct_units = pd.factorize(self.units)
        values = self.values * np.array([units.get_conversion_factor(name, unit) for name in distinct_units])[codes]
        if unit and units.is_time_unit(unit) and (is_unparsed := np.isnan(values)).any():
            seconds = parse_durations(self.texts[is_unparsed], starts_with_minutes=unit == units.MINUTES_SECONDS)
            values[is_unparsed] = seconds * units.get_conversion_factor("s", unit)
        return values


def is_missing(texts: pd.Series) -> np.ndarray:
    """Return which `texts` are markers of a missing value."""
    return texts.str.lower().isin(MISSING_MARKERS).to_numpy()


def cast_numeric_literals(cells: pa.Array, known_separator: str | None = None) -> tuple[np.ndarray, str | None] | None:
    """Return the values and the decimal separator of unambiguous numeric literals, or None. This is the fast path.

    `known_separator` is the decimal separator of earlier cells of the same column.
    """
    if known_separator == "." and (values := _cast_floats(cells, known_separator)) is not None:
        return values, known_separator
    head_cells = [cell for cell in cells[:HEAD_SIZE].to_pylist() if cell]
    head_numbers = [cell for cell in head_cells if cell.lower() not in MISSING_MARKERS]
    head_text = "\n".join(head_numbers)
    if not LITERAL_LINES.fullmatch(head_text + "\n"):
        return None
    separator = next((character for character in ",." if character in head_text), None)
    if separator and not re.search(UNAMBIGUOUS_DECIMAL, head_text, re.MULTILINE):
        return None
    if separator != "." and _may_contain(cells, b".") and _contains_pattern(cells, r"\d\.|\.\d"):
        if separator or not _contains_pattern(cells, UNAMBIGUOUS_DECIMAL):
            return None
        separator = "."
    if not separator and has_digit_codes(cells):
        return None
    values = _cast_floats(cells, separator) if len(head_numbers) == len(head_cells) else None
    if values is None:
        values = _cast_floats(_nullify_missing(cells), separator)
    if values is None or (not separator and (np.abs(values) >= MAX_EXACT_INTEGER).any()):
        return None
    return values, separator


def has_digit_codes(cells: pa.Array) -> bool:
    """Return whether a cell is a code such as 007, or an international telephone number."""
    is_padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1))
    return _contains_pattern(cells.filter(pc.or_(is_padded, pc.starts_with(cells, "+"))), r"^(0\d+|\+[\d ]{10,})$")


def detect_decimal_separator(texts: pd.Series) -> str | None:
    """Return the decimal separator under which nearly all `texts` with a separator are numbers, or None."""
    digits = _split_affixes(texts[texts.str.contains(r"[.,]\d")])["digits"].dropna()
    point_count, comma_count = (_matches_format(digits, decimal_separator).sum() for decimal_separator in ".,")
    if point_count == comma_count or max(point_count, comma_count) < MIN_PARSED_FRACTION * len(digits):
        return None
    return "." if point_count > comma_count else ","


def find_ambiguous_number(texts: pd.Series) -> str | None:
    """Return a text whose separator may be either a decimal or a thousands separator."""
    ambiguous_texts = texts[texts.str.contains(rf"(?:^|[^\d.,]){AMBIGUOUS_NUMBER}(?:$|[^\d.,eE])")]
    return None if ambiguous_texts.empty else str(ambiguous_texts.iloc[0])


def is_thousands_separator(texts: pd.Series, separator: str) -> bool:
    """Return whether `separator` groups thousands, as implied by a mix of forms such as `950` and `1,200`."""
    has_short_integer = texts.str.fullmatch(r"\D*[1-9]\d{0,2}\D*").any()
    return bool(has_short_integer and texts.str.contains(rf"[{separator}]\d\d0\D*$").any())


def parse_quantities(texts: pd.Series, decimal_separator: str | None) -> Quantities:
    """Return the number and unit in each of `texts`, with a decimal point unless `decimal_separator` is given."""
    decimal_separator = decimal_separator or "."
    parts = _split_affixes(texts)
    codes, affixes = pd.factorize(parts["prefix"] + "\0" + parts["suffix"])
    parsed_affixes = [_parse_affixes(*pair.split("\0", 1)) for pair in affixes] + [_NOT_A_NUMBER]
    signs, scales, unit_names, is_bound, upper_texts = (
        np.array(field)[codes] for field in zip(*parsed_affixes, strict=True)
    )
    values = signs * _parse_digits(parts["digits"], decimal_separator)
    if (is_range := upper_texts != "").any():
        upper_values = _parse_digits(pd.Series(upper_texts[is_range], dtype="str"), decimal_separator)
        values[is_range] = np.where(values[is_range] < upper_values, (values[is_range] + upper_values) / 2, np.nan)
    values = np.where(scales < 1, values / np.round(1 / scales).clip(1), values * scales)
    return Quantities(
        texts, values, units=unit_names.astype(object), multipliers=scales, is_inexact=is_bound | is_range
    )


class _Affixes(NamedTuple):
    """The meaning of the text around a number."""

    sign: float
    multiplier: float = 1.0
    unit: str = ""
    is_bound: bool = False
    upper_text: str = ""  # the upper end of a range


_NOT_A_NUMBER = _Affixes(sign=math.nan)


def _parse_affixes(prefix_text: str, suffix_text: str) -> _Affixes:
    prefix = PREFIX.fullmatch(prefix_text)
    suffix = SUFFIX.fullmatch(suffix_text)
    if not prefix or not suffix or ("(" in prefix_text) != (")" in suffix_text):
        return _NOT_A_NUMBER
    prefix_unit = prefix["unit"].removesuffix(".")
    suffix_unit = suffix["unit"]
    if prefix_unit and prefix_unit != "%" and not units.is_currency(prefix_unit):
        return _NOT_A_NUMBER
    if not suffix_unit.startswith(suffix["lower_unit"] or ""):  # such as 1k-5M
        return _NOT_A_NUMBER
    words = [*filter(None, [prefix_unit]), *suffix_unit.split()]
    multipliers = units.CURRENCY_MULTIPLIERS if any(map(units.is_currency, words)) else units.MULTIPLIERS
    scale = math.prod(multipliers.get(word, 1.0) for word in words)
    unit = " ".join(dict.fromkeys(units.normalize_unit(word) for word in words if word not in multipliers))
    is_negative = bool({"-", "("} & {prefix["sign"], prefix["inner_sign"]} or suffix["sign"])
    return _Affixes(
        sign=-1.0 if is_negative else 1.0,
        multiplier=scale,
        unit=unit,
        is_bound=bool(prefix["bound"] or suffix["bound"]),
        upper_text=suffix["upper"] or "",
    )


def _split_affixes(texts: pd.Series) -> pd.DataFrame:
    cells = pc.utf8_normalize(pa.array(texts.array, pa.large_string()), "NFKC")
    cells = pc.replace_substring_regex(cells, "^\u2013|\u2212", "-")
    cells = pc.replace_substring_regex(cells, r"(\d)[.,]-+$", r"\1")  # 12,- is a price without cents
    matches = pc.extract_regex(cells, PREFIX_DIGITS_SUFFIX)
    return pa.table(matches.flatten(), names=["prefix", "digits", "suffix"]).to_pandas(use_threads=False)


def _matches_format(digits: pd.Series, decimal_separator: str) -> pd.Series:
    group_separators = GROUP_SPACES + ".,".replace(decimal_separator, "")
    grouped_pattern = rf"[1-9]\d{{0,2}}(?:[{group_separators}]\d{{3}})+" + (
        r"|[1-9]\d?(?:,\d\d)+,\d{3}" if decimal_separator == "." else ""
    )
    mantissa = rf"(?:{grouped_pattern}|\d+)(?:[{decimal_separator}]\d*)?|[{decimal_separator}]\d+"
    return digits.str.fullmatch(rf"(?:{mantissa})(?:[eE][-+]?\d+)?|[iI]nf(?:inity)?")


def _parse_digits(digits: pd.Series, decimal_separator: str) -> np.ndarray:
    group_separators = GROUP_SPACES + ".,".replace(decimal_separator, "")
    ungrouped_digits = digits.where(_matches_format(digits, decimal_separator)).str.replace(
        f"[{group_separators}]", "", regex=True
    )
    return ungrouped_digits.str.replace(",", ".").astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)


def _nullify_missing(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), _MISSING_MARKERS), None, cells)


def _may_contain(cells: pa.Array, character: bytes) -> bool:
    """Return whether the buffers of `cells` contain `character`, which is much faster than searching each cell."""
    chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
    return any(character in bytes(chunk.buffers()[2] or b"") for chunk in chunks)


def _contains_pattern(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _cast_floats(cells: pa.Array, decimal_separator: str | None) -> np.ndarray | None:
    try:
        return np.asarray(
            pc.cast(pc.replace_substring(cells, ",", ".") if decimal_separator == "," else cells, pa.float64())
        )
    except pa.ArrowInvalid:
        return None
