"""Inference of whether a column contains numbers, dates or categories, from a sample of its cells."""

import numpy as np
import pandas as pd
import pyarrow as pa

from automl.data import dates, numbers, units
from automl.data.categories import are_booleans
from automl.data.columns import Kind
from automl.data.conversion import DATE_TYPES, DURATION_TYPES, NUMERIC_TYPES, factorize_texts, get_cell_type, infer_unit
from automl.errors import DataError

SAMPLE_ROW_COUNT = 5000
MIN_MEASUREMENT_COUNT = 20  # a column with this many distinct values is a measurement rather than a set of labels
MAX_VALUE_LENGTH = 80  # the maximum character count of a number or a date
LETTER_CODE = r"[A-Z]{1,4}[-. ]?\d[\w.]*|[A-Z]{1,2}"  # such as V57 among diagnoses, or X among chromosomes
SUFFIXED_CODE = r"\d+(?:[A-Z]|k|st|nd|rd|th)|\d+0s"  # such as 5B, 4G, 10k, 4th or 1980s
ZIP_PLUS_FOUR = r"\d{5}-\d{4}"
IP_ADDRESS = r"\d{1,3}(?:\.\d{1,3}){3}"


def infer_kind(cells: pd.Series, is_text_format: bool) -> Kind:
    """Return the kind of `cells`. Unless `is_text_format`, integers that are stored as strings are codes."""
    cell_type = get_cell_type(cells)
    if cell_type == "complex":
        raise DataError(f"Complex data not supported: column {cells.name!r} contains complex numbers")
    if cell_type in NUMERIC_TYPES | DURATION_TYPES | DATE_TYPES:
        return Kind.DATE if cell_type in DATE_TYPES else Kind.NUMBER
    if cell_type in ("categorical", "boolean"):
        return Kind.CATEGORY
    present_cells = cells.dropna() if cells.hasnans else cells  # `dropna` copies the cells even if none is missing
    codes, texts = factorize_texts(present_cells.iloc[:: len(present_cells) // SAMPLE_ROW_COUNT + 1])
    is_present = ~numbers.is_missing(texts)
    counts = np.bincount(codes, minlength=len(texts))[is_present]
    texts = texts[is_present]
    if counts[texts.str.contains(r"\d")].sum() <= counts.sum() / 2:
        return Kind.CATEGORY
    if texts.str.fullmatch(r"-?\d+").all():
        is_code = cell_type == "string" and not is_text_format and present_cells.str.fullmatch(r"\s*(-?\d+)?\s*").all()
        return Kind.CATEGORY if is_code or _has_digit_codes(present_cells) else Kind.NUMBER
    if texts.str.fullmatch(r"-?\d*\.?\d+").all():
        return Kind.CATEGORY if _has_digit_codes(texts) else Kind.NUMBER
    if are_booleans(texts) or _are_codes(texts) or texts.str.len().median() > MAX_VALUE_LENGTH:
        return Kind.CATEGORY
    if _are_numbers(texts, counts):
        return Kind.CATEGORY if _has_digit_codes(texts) else Kind.NUMBER
    return Kind.DATE if _is_mostly_parsed(dates.find_dates(texts), counts) else Kind.CATEGORY


def _has_digit_codes(cells: pd.Series) -> bool:
    return numbers.has_digit_codes(pa.array(cells.astype("str").array))


def _are_codes(texts: pd.Series) -> bool:
    """Return whether `texts` are IP addresses, ZIP+4 codes, or suffixed codes that are few or differ in scale."""
    if not texts.str.fullmatch(SUFFIXED_CODE).all():
        return bool(texts.str.fullmatch(IP_ADDRESS).all() or texts.str.fullmatch(ZIP_PLUS_FOUR).any())
    suffixes = set(texts.str.lstrip("0123456789"))
    return len(texts) < MIN_MEASUREMENT_COUNT or (len(suffixes) > 1 and not suffixes <= units.MULTIPLIERS.keys())


def _are_numbers(texts: pd.Series, counts: np.ndarray) -> bool:
    quantities = numbers.parse_quantities(texts, numbers.detect_decimal_separator(texts))
    unit = infer_unit(quantities)
    is_number = ~np.isnan(quantities.convert_to(unit))
    number_count = is_number.sum()
    if unit and unit not in units.SCALES and not units.is_currency(unit) and number_count < MIN_MEASUREMENT_COUNT / 2:
        return False  # labels such as 2WD and 4WD
    is_mostly_inexact = counts[quantities.is_inexact].sum() > counts.sum() / 2
    if is_mostly_inexact or (number_count < MIN_MEASUREMENT_COUNT and quantities.is_inexact.mean() > 1 / 3):
        are_codes = texts.str.len().nunique() == 1 or not is_number.all()  # such as telephone numbers or scores
        return bool(number_count > 2 * MIN_MEASUREMENT_COUNT and not are_codes)  # a few ranges are bin labels
    max_letter_code_count = 5 if number_count >= 100 else 1
    if texts[~is_number].str.fullmatch(LETTER_CODE).sum() > max_letter_code_count:
        return False
    return _is_mostly_parsed(is_number, counts)


def _is_mostly_parsed(is_parsed: np.ndarray, counts: np.ndarray) -> bool:
    """Return whether the unparsed texts are few enough, in rows or in distinct values, to count as missing values."""
    parsed_fraction = counts[is_parsed].sum() / counts.sum()
    parsed_count = is_parsed.sum()
    unparsed_count = (~is_parsed).sum()
    if parsed_count >= 5 * unparsed_count and (parsed_count >= MIN_MEASUREMENT_COUNT or unparsed_count == 1):
        return bool(parsed_fraction > 0.5)
    return bool(parsed_fraction >= (0.9 if unparsed_count < parsed_count else 0.98))
