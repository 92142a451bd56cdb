"""Formatting cells as text, and classifying them as numeric, word or missing for layout detection."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from automl.errors import DataError, format_values
from automl.limits import check_limit

MISSING_MARKERS = {"", "-", "--", "\u2013", "\u2014", ".", "?", "na", "n/a", "n.a.", "nan", "nat", "none", "null"}
MISSING_MARKERS |= {"missing", "nil", "<na>", "\\n", "#n/a", "#na", "#value!", "#div/0!", "#num!", "#null!", "#ref!"}
NUMERIC_CELL = re.compile(r"[^\w#]{0,3}\d(?:[\d\s.,:/'%+-]|[eET](?=[-+\d]))*+Z?\W{0,2}")  # a number, date or time
MIN_NUMERIC_FRACTION = 0.7  # a column is numeric if at least this fraction of its cells are numeric
TEXT_TYPE = pa.large_string()  # pandas uses this type without a copy

type Row = Sequence[str]  # stripped cells; "" is empty


def format_cell(value: object) -> str:
    """Return a cell as text. An integral float is formatted like an integer."""
    return str(int(value) if isinstance(value, float | np.floating) and float(value).is_integer() else value)


def format_row(row: Row) -> str:
    """Return the nonempty cells of a row, for a message."""
    return ", ".join(filter(None, row))


def count_nonempty_cells(row: Row) -> int:
    return len(row) - row.count("")


def is_numeric(cell: str) -> bool:
    """Return whether `cell` looks like a number, a date or a time."""
    return NUMERIC_CELL.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Return whether `cell` is neither numeric nor a missing value."""
    return not is_numeric(cell) and cell.casefold() not in MISSING_MARKERS


def get_column(rows: Iterable[Row], index: int) -> list[str]:
    """Return the cells of one column that are not missing."""
    return [row[index] for row in rows if index < len(row) and row[index].casefold() not in MISSING_MARKERS]


def find_numeric_columns(rows: Sequence[Row]) -> list[int]:
    """Return the indices of the columns in which most cells are numeric."""
    columns = (get_column(rows, index) for index in range(max(map(len, rows), default=0)))
    return [
        index for index, cells in enumerate(columns) if sum(map(is_numeric, cells)) > MIN_NUMERIC_FRACTION * len(cells)
    ]


def check_column_names(names: Sequence[str], title: str) -> None:
    """Raise if there are too many `names`, or if one is repeated."""
    check_limit("columns", len(names), title)
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"{title} has more than one column named {format_values(duplicates)}. Rename or drop the copies."
        )


def trim_cells(column: pa.ChunkedArray) -> pa.Array:
    """Return `column` without surrounding whitespace, and with nulls for the cells that become empty."""
    cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    characters = np.frombuffer(cells.buffers()[2] or b"", np.int8)  # bytes beyond ASCII are negative
    if not len(characters) or characters.min() > ord(" "):
        return cells
    cells = pc.utf8_trim(pc.utf8_trim_whitespace(cells), "\ufeff\0")
    return pc.if_else(pc.equal(cells, ""), None, cells)


def build_text_column(cells: Iterable[object]) -> pa.Array:
    """Return Python values as a column of stripped text, with nulls for None and empty text."""
    return pa.array([None if cell is None else format_cell(cell).strip() or None for cell in cells], TEXT_TYPE)
