"""Recognition of the rows that summarize or annotate a table: totals, subtotals and notes."""

import re
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from automl.io.cells import TEXT_TYPE, Row, count_nonempty_cells, find_numeric_columns, get_column, is_numeric, is_word

TOTAL_WORDS = "totals?|totale|totaal|totalt|sum|summe|gesamt(?:summe)?|razem|итого|всего|合计|合計|총계"
TOTAL_LABEL = re.compile(rf"(?:grand |sub[- ]?)?(?:{TOTAL_WORDS})(?: g[eé]n[eé]ral| geral)?\W*", re.IGNORECASE)
STATISTIC_LABEL = re.compile(r"(?:average|avg|mean|median|min|max|minimum|maximum|count|std|sd)\W*", re.IGNORECASE)
NOTE_START = re.compile(
    r"(?:sources?|notes?|generated|exported|downloaded|created|printed|copyright|confidential|end of|page \d)\b"
    r"|[*#©]+ ?\w|[-=`_]{3}|\(?[\d,]+ (?:rows?|records?)\b|\w+: |\(?\d\) ",
    re.IGNORECASE,
)
FIRST_TOKEN = re.compile(r"[^\W\d]+|\d|.?")
MAX_FOOTER_ROW_COUNT = 20
CONTEXT_ROW_COUNT = 200  # the number of data rows that a footer candidate is compared with
MAX_SAMPLE_CELL_COUNT = 200_000  # limits the sampled rows of a wide table
MAX_LABEL_COLUMN_COUNT = 3  # the label of a subtotal is in one of the first columns
SUM_TOLERANCE = 1e-3  # the tolerance is relative, since the terms may be rounded
MIN_UNLABELED_ROW_COUNT = 5  # the sum of fewer rows may equal the next row by chance


def get_rows(table: pa.Table) -> list[Row]:
    """Return the cells of a table of text, row by row."""
    return [[cell or "" for cell in row] for row in zip(*(column.to_pylist() for column in table.columns), strict=True)]


def is_note(cell: str) -> bool:
    """Return whether `cell` starts like a note or a total."""
    return bool(NOTE_START.match(cell) or TOTAL_LABEL.fullmatch(cell))


def starts_like_any(cell: str, cells: Iterable[str]) -> bool:
    """Return whether one of `cells` starts with the same word or symbol as `cell`, like `Source A` and `Source B`."""
    token = FIRST_TOKEN.findall(cell)[0]
    return any(FIRST_TOKEN.findall(other_cell[: len(token) + 1])[0] == token for other_cell in cells)


def find_footer_start(table: pa.Table, is_first: bool) -> int:
    """Return the index of the first of the trailing rows that are not data, or the row count if there are none.

    Unless `is_first`, a total also covers the rows of earlier chunks.
    """
    offset = max(0, len(table) - min(CONTEXT_ROW_COUNT, MAX_SAMPLE_CELL_COUNT // table.num_columns + 3))
    rows = get_rows(table.slice(offset))
    start = len(rows)
    while start > max(1, len(rows) - MAX_FOOTER_ROW_COUNT) and _may_be_footer(rows[start - 1]):
        start -= 1
    for index in range(start - 1, len(rows)):
        data = table.slice(0, offset + index)
        if any(rows[index]) and (
            _is_total(rows[index], data, rows[:index], is_first)
            or (index >= start and _is_annotation(rows[index:], data, rows[:index]))
        ):
            return offset + index
    return len(table)


def find_subtotals(table: pa.Table, is_first: bool) -> list[int]:
    """Return the indices of the rows that are labeled as totals and hold the sums of a run of adjacent rows.

    Unless `is_first`, the first run starts in an earlier chunk.
    """
    is_labeled = np.zeros(len(table), bool)
    for column in table.columns[:MAX_LABEL_COLUMN_COUNT]:
        if not all(is_numeric(cell) for cell in column[:5].to_pylist() if cell):
            matches = pc.match_substring_regex(column, rf"(?i)(?:^|sub|\s)(?:{TOTAL_WORDS})(?:$|[\s:])")
            is_labeled |= np.asarray(matches.fill_null(False))
    candidates = np.flatnonzero(is_labeled).tolist()
    subtotals: list[int] = []
    has_multi_term_sum = False  # a sum of two or more terms; a copy of the previous row is no evidence
    for position, (previous_index, index) in enumerate(pairwise([-1, *candidates])):
        is_grand_total = index == 0 or (index == previous_index + 1 and bool(subtotals))
        terms = (
            table.filter(~is_labeled) if is_grand_total else table.slice(previous_index + 1, index - previous_index - 1)
        )
        values, columns = _parse_nonzero_columns(get_rows(table.slice(index, 1))[0], terms)
        is_sum = np.isclose(values, columns.sum(axis=1), rtol=SUM_TOLERANCE)
        if position == 0 and (index == 0 or not is_first) and len(terms) > MAX_FOOTER_ROW_COUNT:
            is_sum |= _exceeds_sums(values, columns)
        if len(values) and is_sum.mean() >= 0.5:
            subtotals.append(index)
            has_multi_term_sum |= bool((np.count_nonzero(columns[is_sum], axis=1) > 1).any())
        elif position - len(subtotals) > MAX_FOOTER_ROW_COUNT:
            break  # the word is an ordinary value
    if not has_multi_term_sum or 2 * len(subtotals) < len(candidates):
        return []
    return subtotals if is_first else sorted({candidates[0], *subtotals})


def _get_label(row: Row) -> str:
    return next(filter(None, row), "")


def _is_statistic(row: Row) -> bool:
    return bool(STATISTIC_LABEL.fullmatch(_get_label(row)))


def _has_one_cell(row: Row) -> bool:
    return count_nonempty_cells(row) == 1


def _may_be_footer(row: Row) -> bool:
    return count_nonempty_cells(row) <= 1 or is_note(_get_label(row)) or _is_statistic(row)


def _is_total(row: Row, data: pa.Table, rows_above: list[Row], is_first: bool) -> bool:
    """Return whether `row` contains the column sums of `data`. An unlabeled row must also contain an outlier."""
    label = _get_label(row)
    is_labeled = bool(TOTAL_LABEL.fullmatch(label)) and label not in get_column(rows_above, row.index(label))
    values, recent_columns = _parse_nonzero_columns(row, data.slice(len(data) - len(rows_above)))
    is_outlier = np.abs(values) > 2 * np.abs(recent_columns).max(axis=1, initial=0)
    if not is_labeled and not is_outlier.any():
        return False
    columns = _parse_nonzero_columns(row, data)[1]
    sums = columns.sum(axis=1)
    term_counts = np.count_nonzero(columns, axis=1)
    is_outlier &= np.abs(values) > 2 * np.abs(columns).max(axis=1, initial=0)
    is_sum = np.isclose(values, sums, rtol=SUM_TOLERANCE)
    if is_labeled:  # the total may include rows that are not in the file, or be rounded
        is_large = is_outlier & (np.abs(values) > np.abs(sums) / 2) & (term_counts > 0)
        return bool(is_large.any() or (len(values) and is_sum.mean() >= 0.5))
    if not is_first and _exceeds_sums(values, columns):
        return True
    return bool(is_sum.mean() >= 0.5 and (is_sum & is_outlier & (term_counts >= MIN_UNLABELED_ROW_COUNT)).any())


def _exceeds_sums(values: np.ndarray, columns: np.ndarray) -> bool:
    """Return whether most `values` could be totals that also cover the rows of earlier chunks."""
    is_greater = np.abs(values) > np.abs(columns).sum(axis=1)
    has_enough_terms = np.count_nonzero(columns, axis=1) >= MIN_UNLABELED_ROW_COUNT
    return bool(np.count_nonzero(is_greater & has_enough_terms) > len(values) / 2)


def _is_annotation(rows: list[Row], data: pa.Table, rows_above: list[Row]) -> bool:
    """Return whether the first of the trailing `rows` is a note or a statistic, and differs from the data above."""
    row = rows[0]
    label = _get_label(row)
    label_index = row.index(label)
    cells_above = get_column(rows_above, label_index)
    numeric_columns = find_numeric_columns(rows_above)
    follows_empty_row = not any(rows_above[-1]) and all(map(any, rows_above[: len(rows_above) // 2]))
    if follows_empty_row and not _has_numbers(row, numeric_columns):
        return True
    if is_numeric(label) or (starts_like_any(label, cells_above) and not label[0].isdigit()):
        return False
    is_in_numeric_column = label_index in numeric_columns and is_word(label)
    if _has_numbers(row, numeric_columns):
        if is_in_numeric_column or not _is_statistic(row):
            return is_in_numeric_column and bool(TOTAL_LABEL.fullmatch(label) or _is_statistic(row))
        labels = [_get_label(other_row) for other_row in rows if _is_statistic(other_row)]
        if len(labels) > 1:  # categories repeat, and statistics do not
            return len(set(labels)) == len(labels)
        values, columns = _parse_nonzero_columns(row, data, missing_value=np.nan)
        are_means = np.isclose(values * np.isfinite(columns).sum(axis=1), np.nansum(columns, axis=1), rtol=0.01)
        return bool(len(data) >= MIN_UNLABELED_ROW_COUNT and len(values) and are_means.all())
    if is_in_numeric_column:
        return is_note(label) or _is_statistic(row) or not any(map(_has_one_cell, rows_above))
    max_word_count = max((len(cell.split()) for cell in cells_above), default=0)
    is_free_text_column = max_word_count > 4
    if (
        is_free_text_column
        or count_nonempty_cells(row) > max(1, len(row) / 2)
        or sum(map(_has_one_cell, rows_above)) > len(rows)
    ):
        return False
    return is_note(label) or len(label.split()) > max_word_count + 1


def _has_numbers(row: Row, numeric_columns: list[int]) -> bool:
    return any(is_numeric(row[index]) for index in numeric_columns)


def _parse_nonzero_columns(row: Row, table: pa.Table, missing_value: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Return the nonzero numbers of `row`, and their columns in `table` as an array of shape (numbers, rows)."""
    values = _parse_numbers(pa.array(row))
    indices = np.flatnonzero(np.isfinite(values) & (values != 0)).tolist()
    chunks = [chunk for index in indices for chunk in table[index].chunks]
    columns = _parse_numbers(pa.chunked_array(chunks, TEXT_TYPE)).reshape(len(indices), len(table))
    return values[indices], np.where(np.isnan(columns), missing_value, columns)


def _parse_numbers(cells: pa.Array) -> np.ndarray:
    """Parse `cells` approximately. Symbols are ignored, and a comma before 1 or 2 final digits is a decimal comma."""
    digits = pc.replace_substring_regex(cells, r"^[^\w.-]+|[^\w.]+$|[\s\x{a0}\x{202f}']", "")
    has_decimal_comma = pc.match_substring_regex(digits, r",\d\d?$")
    decimal_texts = pc.replace_substring(pc.replace_substring(digits, ".", ""), ",", ".")
    digits = pc.if_else(has_decimal_comma, decimal_texts, pc.replace_substring(digits, ",", ""))
    is_number = pc.match_substring_regex(digits, r"^-?\d+(\.\d*)?$")
    return np.asarray(pc.cast(pc.if_else(is_number, digits, None), pa.float64()))
