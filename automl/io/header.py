"""Locating the header among the first rows of a delimited file or a worksheet."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from automl.errors import DataError
from automl.io.cells import (
    Row,
    check_column_names,
    count_nonempty_cells,
    find_numeric_columns,
    format_row,
    get_column,
    is_numeric,
    is_word,
)
from automl.io.context import ReadContext, shorten_text

HEAD_ROW_COUNT = 100  # the number of leading rows from which the layout is detected
SAMPLE_ROW_COUNT = 20  # the number of rows from which the numeric columns are detected
YEAR = re.compile(r"(?:19|20)\d\d")
MIN_FILLED_FRACTION = 0.75  # a row with fewer filled columns than this fraction is a title, not the header


@dataclass(frozen=True)
class Header:
    """The column names, and the index of the first row below them."""

    names: list[str]
    data_index: int


def find_header(rows: Sequence[Row], context: ReadContext) -> Header:
    """Return the header of a table that starts with `rows`, and record its titles in `context`."""
    if not any(map(any, rows)):
        raise DataError(f"{context.path} is empty")
    index = _find_first_full_row(rows, skips_metadata=not context.options.is_verbatim)
    has_header = context.options.is_verbatim or not _is_data(rows[index], _get_rows_below(rows, index))
    while (
        not has_header
        and index
        and len(rows[index - 1]) == len(rows[index])
        and _is_data(rows[index - 1], rows[index:])
    ):
        index -= 1  # the previous row is a data row with many missing values
    if not has_header and index and _is_partial_header(rows[index - 1], len(rows[index])):
        index -= 1
        has_header = True
    names = _align_names(rows[index], _get_rows_below(rows, index)) if has_header else [""] * len(rows[index])
    default_names = {column: f"column {column + 1}" for column, name in enumerate(names) if not name}
    names = [default_names.get(column, name) for column, name in enumerate(names)]
    check_column_names(names, context.path.name)
    context.has_header = has_header
    context.unnamed_columns = list(default_names.values())
    context.titles += [shorten_text(format_row(row)) for row in rows[:index] if any(row)]
    return Header(names, index + 1 if has_header else index)


def _get_rows_below(rows: Sequence[Row], index: int) -> list[Row]:
    return [row for row in rows[index + 1 :] if any(row)]


def _find_first_full_row(rows: Sequence[Row], skips_metadata: bool) -> int:
    """Return the index of the first row after any titles (rows with few nonempty cells) and metadata.

    Metadata is recognized by an empty row between it and a row of column names.
    """
    counts = [count_nonempty_cells(row) for row in rows]
    common_width = _find_table_width([len(row) for row in rows if any(row)])
    min_count = MIN_FILLED_FRACTION * min(max(counts), common_width)
    # The name of an index column may be empty.
    counts = [count + 1 if any(row) and not row[0] else count for row, count in zip(rows, counts, strict=True)]
    full_rows = [index for index, row in enumerate(rows) if any(row) and counts[index] >= min_count]
    if not skips_metadata:
        return full_rows[0]
    # In a table with nearly empty columns, the header may fill no more cells than a typical row.
    patterns = [tuple(map(bool, row)) for row in rows]
    typical_pattern, count = Counter(patterns[len(rows) // 2 :]).most_common(1)[0]
    if sum(typical_pattern) > 1 and count > max(3, len(rows) / 3):
        full_rows = sorted({*full_rows, patterns.index(typical_pattern)})
    full_rows = [index for index in full_rows if not _is_comment(rows[index], common_width)] or full_rows
    for index in full_rows[1:SAMPLE_ROW_COUNT]:
        starts_table = not any(rows[index - 1]) and any(map(any, rows[index + 1 : index + 2]))
        if starts_table and rows[index] != rows[full_rows[0]] and all(map(is_word, filter(None, rows[index]))):
            numeric_columns = find_numeric_columns(rows[index + 1 : index + SAMPLE_ROW_COUNT])
            if numeric_columns and all(
                get_column([rows[index]], column) for column in numeric_columns[1:] or numeric_columns
            ):
                return index
    return full_rows[0]


def _find_table_width(widths: list[int]) -> int:
    """Return the largest field count that is frequent, or that all the last rows share."""
    counts = Counter(width for width in widths if width > 1)
    common_widths = [width for width, count in counts.items() if count > max(1, max(counts.values()) / 4)]
    final_widths = widths[-1:] if len(set(widths[-3:])) == 1 else []
    return max([*common_widths, *final_widths], default=max(widths))


def _is_comment(row: Row, width: int) -> bool:
    return row[0].startswith("# ") and len(row) != width


def _is_partial_header(row: Row, width: int) -> bool:
    """Return whether `row` has names for at least half of the columns. A single cell is a title."""
    names = list(filter(None, row))
    return len(names) >= max(2, width / 2) and all(map(is_word, names))


def _is_data(row: Row, rows_below: Sequence[Row]) -> bool:
    """Return whether `row` is a data row rather than a header. A header may contain numbers, such as years."""
    sample = rows_below[:SAMPLE_ROW_COUNT]
    numeric_columns = [index for index in find_numeric_columns(sample) if index < len(row)]
    if any(is_word(row[index]) for index in numeric_columns):
        return False
    # A row that equals `row` may be a repeated header, which may start with a byte-order mark.
    other_rows = [other_row for other_row in rows_below if [other_row[0].lstrip("\ufeff"), *other_row[1:]] != row]
    cardinalities = []  # one for each text column in which the cell of `row` recurs
    unknown_count = 0  # the number of low-cardinality columns in which the cell does not recur
    for index in set(range(len(row))).difference(numeric_columns):
        cells = get_column(other_rows, index)
        if row[index] in cells:
            cardinalities.append(len(set(cells)))
        elif is_word(row[index]) and len(set(cells)) < len(cells) / 8:
            unknown_count += 1
    if indices := [index for index in numeric_columns if is_numeric(row[index])]:
        return len(cardinalities) > unknown_count or not _are_numeric_names(row, sample, indices, unknown_count > 0)
    # A name may also be a value: in a checkbox column, or in one such as `spam` with the values `spam` and `ham`.
    known_count = sum(count > 1 for count in cardinalities)
    has_free_text = any(len(cell.split()) > 4 for cell in row)
    return known_count > 2 * unknown_count and (known_count > 1 or has_free_text)


def _are_numeric_names(row: Row, sample: Sequence[Row], indices: list[int], has_text_name: bool) -> bool:
    """Return whether the numbers at `indices` are column names: years, ascending, or formatted unlike the data."""
    cells = [row[index] for index in indices]
    columns = [get_column(sample, index) for index in indices]
    if len(set(cells)) < len(cells):
        return False
    is_different = [
        _get_format(cell) not in map(_get_format, column) or _is_year_above_others(cell, column)
        for cell, column in zip(cells, columns, strict=True)
    ]
    if sum(is_different) > len(cells) / 2 or list(row) == [str(index) for index in range(len(row))]:
        return True
    steps = _compute_steps(cells)
    steps_below = [
        _compute_steps([other_row[index] for index in indices]) for other_row in sample if len(other_row) > indices[-1]
    ]
    if steps and sum(all(step > 0 for step in row_steps) for row_steps in steps_below) > len(sample) / 2:
        return False
    is_regular = len(steps) > 4 or set(steps) == {1} or len(set(steps)) == 1 < len(steps)
    return all(step > 0 for step in steps) and (is_regular or has_text_name)


def _get_format(cell: str) -> str:
    """Return a numeric cell without its sign, digits and exponent."""
    return re.sub(r"^[-+]|\d|[eE][-+]?", "", cell)


def _is_year_above_others(cell: str, column: Sequence[str]) -> bool:
    return (
        bool(YEAR.fullmatch(cell)) and sum(bool(YEAR.fullmatch(other_cell)) for other_cell in column) < len(column) / 2
    )


def _compute_steps(cells: Sequence[str]) -> list[float]:
    """Return the differences of adjacent cells, or one NaN if a cell is not a valid float."""
    try:
        return [float(next_cell) - float(previous_cell) for previous_cell, next_cell in pairwise(cells)]
    except ValueError:
        return [math.nan]


def _align_names(names: Row, rows: Sequence[Row]) -> list[str]:
    """Return `names` aligned with the data `rows`, which may have one cell more or fewer than the header."""
    if names[0] == "#" and all(len(row) == len(names) - 1 for row in rows):  # a comment, as NumPy writes
        return list(names[1:])
    longer_rows = [row for row in rows if len(row) == len(names) + 1]
    if len(longer_rows) <= 0.9 * len(rows):
        return list(names)
    if not any(row[-1] for row in longer_rows):
        return [*names, ""]
    has_row_names = len({row[0] for row in longer_rows}) == len(longer_rows) > 1
    return ["", *names] if has_row_names else list(names)
