"""Removal of the rows of a delimited file or a worksheet that are not data."""

import re
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from automl.errors import DataError
from automl.io.cells import TEXT_TYPE, Row, find_numeric_columns, format_row, get_column, is_word
from automl.io.context import ReadContext, shorten_text
from automl.io.footers import MAX_FOOTER_ROW_COUNT, MAX_SAMPLE_CELL_COUNT, find_footer_start, find_subtotals, get_rows
from automl.io.header import SAMPLE_ROW_COUNT

MAX_UNIT_ROW_COUNT = 2
NUMBER_WITH_UNIT = re.compile(r"\d[\d.,]* ?[^\W\d]")  # such as 5 kg, which is a value, not a unit


def remove_non_data_rows(table: pa.Table, context: ReadContext, is_first: bool, is_last: bool) -> pa.Table:
    """Return a chunk of text cells without empty rows, repeated headers, units, totals and notes.

    In a table of one column, an empty row is a missing value and is kept.
    """
    is_verbatim = context.options.is_verbatim
    has_one_column = table.num_columns == 1
    if not is_verbatim:
        if is_first and not has_one_column:
            table = _skip_rows(table, _find_unit_rows(table), context)
        table = _skip_rows(table, _find_repeated_headers(table, context), context)
        if has_one_column or not len(table):
            return table
        table = _skip_rows(table, find_subtotals(table, is_first), context)
        is_nonempty = _find_nonempty_rows(table)
        # The last row is checked first, since `trim_zeros` scans every row.
        end = len(table) if is_nonempty[-1:].all() else len(np.trim_zeros(is_nonempty, "b"))
        if end and (is_last or len(table) - end > MAX_FOOTER_ROW_COUNT):  # a sheet's empty rows may fill whole chunks
            table = _skip_rows(table[:end], list(range(find_footer_start(table[:end], is_first), end)), context)
    return remove_empty_rows(table, context)


def _skip_rows(table: pa.Table, indices: list[int], context: ReadContext) -> pa.Table:
    if not indices:
        return table
    for row in filter(any, get_rows(table.take(indices))):
        context.skip_row(format_row(row))
    is_kept = np.ones(len(table), bool)
    is_kept[indices] = False
    return table.filter(is_kept)


def remove_empty_rows(table: pa.Table, context: ReadContext) -> pa.Table:
    """Return `table` without its all-null rows. Add their count, excluding trailing ones, to `context`."""
    if (is_nonempty := _find_nonempty_rows(table)).all():
        return table
    context.empty_row_count += int(np.count_nonzero(~np.trim_zeros(is_nonempty, "b")))
    return table.filter(is_nonempty)


def _find_nonempty_rows(table: pa.Table) -> np.ndarray:
    if not all(column.null_count for column in table.columns):
        return np.ones(len(table), bool)
    return np.logical_or.reduce([np.asarray(column.is_valid()) for column in table.columns])


def _find_repeated_headers(table: pa.Table, context: ReadContext) -> list[int]:
    """Return the rows that repeat the header, and the adjacent ones that repeat its titles or units.

    In a table of one text column, the column name may also be a value, so no row is returned.
    """
    unnamed_columns = set(context.unnamed_columns)
    names = [name for name in table.column_names if name not in unnamed_columns]
    if not names or (table.num_columns == 1 and not find_numeric_columns(get_rows(table[:SAMPLE_ROW_COUNT]))):
        return []
    header = ["" if name in unnamed_columns else name.casefold() for name in table.column_names]
    case_variants = pa.array({variant for name in names for variant in (name, name.lower(), name.upper())}, TEXT_TYPE)
    candidates = np.flatnonzero(pc.is_in(table[names[-1]], case_variants))
    candidates = candidates[np.asarray(pc.is_in(table[names[0]].take(candidates), case_variants))]
    indices = set()
    for index, row in zip(candidates.tolist(), get_rows(table.take(candidates)), strict=True):
        cells = [cell.casefold() for cell in row]
        if cells == header:
            indices.add(index)
        elif sorted(cells) == sorted(header) and find_numeric_columns(get_rows(table[:SAMPLE_ROW_COUNT])):
            raise DataError(
                f"{context.path.name} repeats its header with the columns in another order: "
                f"{shorten_text(format_row(row))!r}. Give all parts of the file the same order."
            )
    if indices and (texts := {*context.titles, *context.skipped_rows}):
        offsets = range(-len(context.titles) - 1, MAX_UNIT_ROW_COUNT + 1)
        nearby_indices = {index + offset for index in indices for offset in offsets}
        adjacent_indices = [index for index in nearby_indices if 0 <= index < len(table)]
        rows = zip(adjacent_indices, get_rows(table.take(adjacent_indices)), strict=True)
        indices.update(index for index, row in rows if shorten_text(format_row(row)) in texts)
    return sorted(indices)


def _find_unit_rows(table: pa.Table) -> list[int]:
    """Return the rows directly below the header that hold units or descriptions."""
    rows = get_rows(table.slice(0, min(5 * SAMPLE_ROW_COUNT, MAX_SAMPLE_CELL_COUNT // table.num_columns + 5)))
    rows = list(takewhile(lambda row: row[-1] != table.column_names[-1], rows))  # up to a repeated header
    count = 0
    while count < min(MAX_UNIT_ROW_COUNT, len(rows) - 2) and _is_unit_row(rows[count], rows[count + 1 :]):
        count += 1
    return list(range(count))


def _is_unit_row(row: Row, rows_below: list[Row]) -> bool:
    """Return whether `row` has words where the rows below have numbers, and shares no word with them."""
    if re.fullmatch(r"-[-+]*", "".join(row)):  # no column has a unit, or a separator line below the header
        return True
    word_columns = [index for index, cell in enumerate(row) if is_word(cell) and not NUMBER_WITH_UNIT.match(cell)]
    if not word_columns or any(row[index] in get_column(rows_below, index) for index in word_columns):
        return False
    numeric_columns = set(find_numeric_columns(rows_below))
    units = [row[index] for index in numeric_columns.intersection(word_columns)]
    number_count = len([index for index in numeric_columns.difference(word_columns) if get_column([row], index)])
    if len(word_columns) > len(units) and len(set(units)) == 1:
        # This is a data row with a stray word, unless the word is in brackets.
        return not number_count and units[0][0] in "(["
    return len(set(units)) > 2 * number_count
