"""Inference of one `Column` from training rows."""

from collections import Counter
from dataclasses import replace
from zlib import crc32

import numpy as np
import pandas as pd

from automl.data import units
from automl.data.categories import are_booleans, factorize, merge_spellings, normalize_category
from automl.data.columns import DECLARED_FORMATS, MEDIA_KINDS, MIN_READABLE_LEVEL_ROWS, Column, Kind
from automl.data.conversion import (
    TEXT_TYPES,
    convert_cells,
    factorize_texts,
    get_cell_type,
    parse_integers,
    read_column,
)
from automl.data.date_fields import split_date_fields
from automl.data.durations import SECONDS_PER_DAY
from automl.data.identifiers import infer_ticks_per_second
from automl.data.kinds import infer_kind
from automl.data.numbers import parse_quantities
from automl.data.precision import fit_integer_offset, subtract_exactly
from automl.data.raw_table import RawTable
from automl.errors import DataError, format_values, suggest_alternative
from automl.io.arrow import MAX_EXACT_INTEGER
from automl.io.cells import format_cell
from automl.limits import check_limit

DECLARATIONS = [*map(str, Kind), *DECLARED_FORMATS]
MIN_OPEN_LEVEL_COUNT = 5  # a column with fewer levels is closed: new categories are not expected
# A column is open if at least this fraction of its second half has categories that are not in its first half.
MIN_NEW_FRACTION = 0.2
DATE_SAMPLE_SIZE = 200  # the number of cells that are checked for two-digit years


def infer_column(
    raw_table: RawTable, name: str, declared_kind: str | None, notes: list[str]
) -> tuple[Column, np.ndarray]:
    """Return a column and its values, and add a note for each conversion to `notes`."""
    if declared_kind is not None and declared_kind not in DECLARATIONS:
        hint = suggest_alternative(declared_kind, DECLARATIONS)
        raise DataError(f"column {name!r} has the invalid kind {declared_kind!r}. {hint}")
    if declared_kind in MEDIA_KINDS:
        raise DataError(f"column {name!r} is not a feature, so it cannot have the kind {declared_kind!r}")
    cells = raw_table.frame[name]
    is_untyped = raw_table.is_text_format and not (raw_table.context and name in raw_table.context.quoted_columns)
    kind = Kind(declared_kind.partition(":")[0]) if declared_kind else infer_kind(cells, is_untyped)
    if kind is Kind.IGNORE:
        return Column(name, kind), np.empty(0)
    if kind is Kind.CATEGORY:
        return _infer_levels(name, cells, raw_table.is_text_format or raw_table.context is not None, notes)
    column = build_number_column(raw_table, name) if kind is Kind.NUMBER else Column(name, kind)
    if declared_kind in DECLARED_FORMATS:
        column = replace(column, is_format_fixed=True, **DECLARED_FORMATS[declared_kind])
    column, values = convert_cells(column, raw_table, name, is_training=True)
    if column.missing_texts and not np.isfinite(values).any():
        examples = format_values(column.missing_texts, 3)
        raise DataError(f"column {name!r} should contain {kind}s, but {raw_table.title} has {examples}")
    if conversions := _list_conversions(column, cells):
        notes.append(f"column {name!r} contains {kind}s; {'; '.join(conversions)}")
    return column, values


def infer_feature(
    raw_table: RawTable, name: str, declared_kind: str | None, notes: list[str], previous_column: Column | None = None
) -> tuple[Column, np.ndarray]:
    """Return a column and its values. Unlike `infer_column`, also detect ordinals, timestamps and large integers.

    A refit passes the `previous_column`, since a file cannot store the order of ordinal levels.
    """
    cells = raw_table.frame[name]
    if declared_kind in (None, Kind.NUMBER) and (levels := _get_ordinal_levels(cells, previous_column)):
        notes.append(f"column {name!r} is ordered, so it is read as the rank of its category")
        column = Column(name, Kind.NUMBER, levels=levels, is_closed=True)
        return column, read_column(column, raw_table, name)
    is_ordered = isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered
    column, values = infer_column(raw_table, name, declared_kind or (Kind.NUMBER if is_ordered else None), notes)
    if column.kind is not Kind.NUMBER or column.unit:
        return column, values
    if declared_kind is None and (ticks := infer_ticks_per_second(name, values, is_declared=False)):
        notes.append(f"column {name!r} contains dates; read as Unix timestamps")
        column = Column(name, Kind.DATE, missing_texts=column.missing_texts, ticks_per_second=ticks)
        return column, values / (SECONDS_PER_DAY * ticks)
    if not (np.abs(values) >= MAX_EXACT_INTEGER).any() or (integers := parse_integers(cells)) is None:
        return column, values
    if offset := fit_integer_offset(integers, values):
        column = replace(column, offset=offset)
        values = subtract_exactly(integers, offset)
    if declared_kind is None and _are_codes(integers, values, is_text=cells.dtype == "str"):
        return infer_column(raw_table, name, Kind.CATEGORY, notes)
    return column, values


def build_number_column(raw_table: RawTable, name: str) -> Column:
    """Return the column for numbers without a unit."""
    return Column(name, Kind.NUMBER, decimal_separator=raw_table.decimal_separators.get(name), unit="")


def _are_codes(integers: pd.Series, centered_values: np.ndarray, is_text: bool) -> bool:
    """Return whether very large integers are codes: they merge in float64, or are repeated or hash-like texts."""
    distinct_count = integers.nunique()
    if distinct_count > pd.Series(centered_values).nunique():
        return True
    are_hash_like = bool((np.abs(centered_values) >= MAX_EXACT_INTEGER).mean() > 0.5)
    return is_text and (are_hash_like or distinct_count <= len(integers) / 10)


def _get_ordinal_levels(cells: pd.Series, previous_column: Column | None) -> tuple[str, ...]:
    """Return the levels of an ordered categorical, unless they are ascending numbers, which keep their values."""
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered:
        categories = cells.dtype.categories
        is_numeric = categories.dtype.kind in "iuf" and categories.is_monotonic_increasing
        return () if is_numeric else tuple(map(format_cell, categories))
    return previous_column.levels if previous_column and previous_column.kind is Kind.NUMBER else ()


def _list_conversions(column: Column, cells: pd.Series) -> list[str]:
    texts = cells.dropna() if get_cell_type(cells) in TEXT_TYPES else pd.Series([], dtype="str")
    is_number = column.kind is Kind.NUMBER
    _, texts = factorize_texts(texts if is_number else texts.head(DATE_SAMPLE_SIZE))
    has_short_years = not is_number and len(texts) and split_date_fields(texts).has_short_year.any()
    conversions = {
        "read with a decimal comma": column.decimal_separator == ",",
        f"read in {'seconds' if column.unit == units.DURATION else column.unit}": column.unit,
        **(_find_number_conversions(texts, column) if is_number else {}),
        f"read with the {'day' if column.day_first else 'month'} first": column.day_first is not None,
        "read with the year first": column.year_first,
        f"two-digit years end at {column.max_year}": has_short_years,
        "read as Unix timestamps": column.ticks_per_second,
        f"time zone {column.timezone}": column.timezone,
        f"read as missing: {format_values(column.missing_texts, 5)}": column.missing_texts,
    }
    return [conversion for conversion, is_applicable in conversions.items() if is_applicable]


def _find_number_conversions(texts: pd.Series, column: Column) -> dict[str, bool]:
    """Return whether each conversion applies. One text per template is tested: `<0.5 kg` has the template `<1 kg`."""
    texts = texts[texts.str.contains(r"[^-\d.,]|\d-") & ~texts.isin(column.missing_texts)]
    if texts.empty or column.unit in units.DURATIONS:
        return {}
    templates = texts.str.replace(r"\d[\d.,]*", "1", regex=True).drop_duplicates()
    quantities = parse_quantities(templates, ".")
    other_units = sorted((units.SCALES.keys() & set(quantities.units)) - {column.unit})
    return {
        f"converted from {format_values(other_units, 5)}": bool(other_units),
        "percentages are read as fractions": templates.str.contains("[%‰]").any(),
        "suffixes such as k and M are read as multipliers": (quantities.multipliers > 1).any(),
        "parentheses and a trailing minus are read as negative": templates.str.contains(r"^\D*\(|-$").any(),
        "bounds are read as their values and ranges as their midpoints": quantities.is_inexact.any(),
    }


def _infer_levels(name: str, cells: pd.Series, is_from_file: bool, notes: list[str]) -> tuple[Column, np.ndarray]:
    codes, texts = factorize(cells)
    check_limit("categories", len(texts), f"column {name!r}", "Give it the kind 'ignore'.")
    counts = np.bincount(codes + 1, minlength=len(texts) + 1)
    spellings = texts
    if is_from_file or are_booleans(texts):
        spellings = [text.strip() for text in texts]
        texts = merge_spellings(spellings, counts[1:])
    row_counts: Counter[str] = Counter()
    for text, count in zip(["", *texts], counts.tolist(), strict=True):
        row_counts[text] += count
    merged_pairs = [(spelling, text) for spelling, text in zip(spellings, texts, strict=True) if spelling != text]
    if merged_pairs:
        examples = [
            f"{spelling} = {text}" for spelling, text in merged_pairs if row_counts[text] >= MIN_READABLE_LEVEL_ROWS
        ]
        notes.append(
            f"column {name!r} has spellings that were merged: {format_values(examples, 5) or 'rare ones only'}"
        )
    # Ties are broken by a hash, as the order of the rows or of the names might leak the target.
    present_levels = [level for level, count in row_counts.items() if count]
    levels = sorted(present_levels, key=lambda level: (-row_counts[level], _hash_level(level), level))
    codes_by_level = {level: code for code, level in enumerate(levels)}
    codes = np.array([codes_by_level.get(text, -1) for text in [*texts, ""]], np.int32)[codes]
    earlier_codes, later_codes = np.array_split(codes, 2)
    new_count = np.count_nonzero(np.bincount(earlier_codes, minlength=len(levels))[later_codes] == 0)
    is_open = len(levels) >= MIN_OPEN_LEVEL_COUNT and new_count >= MIN_NEW_FRACTION * len(later_codes)
    rare_levels = [level for level in levels if row_counts[level] < MIN_READABLE_LEVEL_ROWS]
    column = Column(name, Kind.CATEGORY, levels=tuple(levels), rare_level_count=len(rare_levels), is_closed=not is_open)
    return column, codes


def _hash_level(level: str) -> int:
    return crc32(normalize_category(level).encode(errors="replace"))
