"""Repair of the records in delimited text that have more or fewer fields than the header."""

from collections.abc import Collection

from automl.errors import DataError
from automl.io.cells import Row, find_numeric_columns, format_row, get_column, is_numeric, is_word
from automl.io.context import ReadContext, shorten_text
from automl.io.dialect import Dialect
from automl.io.footers import is_note, starts_like_any
from automl.io.header import HEAD_ROW_COUNT
from automl.io.quotes import quote_field


def repair_ragged_rows(
    block: bytes,
    ragged_records: Collection[bytes],
    *,
    dialect: Dialect,
    width: int,
    context: ReadContext,
    row_offset: int,
    is_last: bool,
) -> bytes:
    """Return `block` with `width` fields in each record. `ragged_records` are those with a different field count.

    Comments, repeated titles and trailing notes are skipped. Any other ragged record is an error unless its cells
    align unambiguously with the columns.
    """
    records = [match[1] for match in dialect.iter_records(block) if match[1]]
    regular_indices = [index for index, record in enumerate(records) if record not in ragged_records]
    regular_rows = [dialect.split_fields(records[index]) for index in regular_indices[:HEAD_ROW_COUNT]]
    last_regular_index = max(regular_indices, default=-1)
    numeric_columns = set(find_numeric_columns(regular_rows))
    text_columns = {index for index in range(width) if any(map(is_word, get_column(regular_rows, index)))}
    text_columns -= numeric_columns
    # Some writers leave out the empty fields at the end of a row. Then no row ends with an empty field.
    omits_empty_fields = all(row[-1] for row in regular_rows) or not any(row[-1] for row in regular_rows)

    def is_aligned(row: Row) -> bool:
        return not any(
            (index in numeric_columns and is_word(cell)) or (index in text_columns and is_numeric(cell))
            for index, cell in enumerate(row)
        )

    ragged_count = len(records) - len(regular_indices)
    delimiter = dialect.delimiter.encode()
    for index, record in enumerate(records):
        if record not in ragged_records:
            continue
        row = dialect.split_fields(record)
        is_trailing_word = len(row) == 1 and is_word(row[0]) and (ragged_count == len(records) - 1 - last_regular_index)
        is_footer = is_last and index > last_regular_index >= 0 and (is_trailing_word or is_note(row[0]))
        is_comment = is_footer or row[0].startswith(("#", "//"))
        is_title = shorten_text(format_row(row)) in context.titles
        if not any(row) or is_title or (is_comment and not starts_like_any(row[0], get_column(regular_rows, 0))):
            if any(row):
                context.skip_row(record.decode())
            records[index] = b""
            continue
        can_be_padded = ragged_count > 1 and omits_empty_fields and is_aligned(row)
        if record.count(delimiter) + 1 == width:  # stray quotes in two fields of the row
            row = record.decode().split(dialect.delimiter)
        elif any(row[width:]) or (len(row) < width and not can_be_padded):
            raise DataError(
                f"row {row_offset + index + 1} of {context.path.name} has {len(row)} cells where the header has "
                f"{width}: {shorten_text(record.decode())!r}. Fix or remove that row; a cell that contains "
                f"{dialect.delimiter!r} must be in quotes."
            )
        padded_row = [*row[:width], *[""] * (width - len(row))]
        records[index] = delimiter.join(quote_field(cell.encode()) for cell in padded_row)
    return b"\n".join([*records, b""])
