"""CSV and other delimited text as chunks of text cells. Arrow parses the records."""

import math
import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from automl.io import streams
from automl.io.cells import TEXT_TYPE, trim_cells
from automl.io.context import ReadContext, shorten_text
from automl.io.dialect import DELIMITERS, NO_DELIMITER, Dialect, collapse_whitespace, detect_dialect
from automl.io.header import HEAD_ROW_COUNT, find_header
from automl.io.quotes import repair_quotes
from automl.io.ragged import repair_ragged_rows
from automl.io.rows import remove_non_data_rows
from automl.io.streams import ByteStream
from automl.io.text import MAX_ROW_BYTES, iter_line_blocks, iter_utf8_blocks
from automl.limits import check_limit

# Matches all leading comments but the last, which may be the header.
LEADING_COMMENTS = re.compile(rb"(?:#(?=[#\s]).*\n(?=#[#\s]))+")
COLUMNS_PER_BLOCK = 200  # wider tables get larger chunks, as each column of each chunk has a fixed cost


def iter_delimited_chunks(stream: ByteStream) -> Iterator[pa.Table]:
    """Yield the data rows of a delimited file, in at least one chunk."""
    context = stream.context
    blocks = iter_line_blocks(iter_utf8_blocks(stream), context)
    head = _read_head(blocks)
    if not context.options.is_verbatim and (comments := LEADING_COMMENTS.match(head)):
        context.titles += map(shorten_text, comments[0].decode().splitlines())
        head = head[comments.end() :]
    first_line = head.partition(b"\n")[0].partition(b"\r")[0]
    if b'"' not in first_line:  # fail before the expensive search for the delimiter and the header
        check_limit("columns", 1 + max(map(first_line.count, DELIMITERS.encode())), context.path.name)
    dialect = detect_dialect(head, stream.suffix)
    if dialect.delimiter == " " and context.options.is_verbatim:
        dialect = Dialect(NO_DELIMITER)
    if dialect.delimiter == " ":
        head = collapse_whitespace(head)
        blocks = map(collapse_whitespace, blocks)
    rows = dialect.split_head(head)
    header = find_header(rows, context)
    context.is_text = True
    context.delimiter = dialect.delimiter
    data_start = max((record.end() for record in islice(dialect.iter_records(head), header.data_index)), default=0)
    quoted_indices = dialect.find_quoted_columns(head[data_start:])
    context.quoted_columns = {header.names[index] for index in quoted_indices if index < len(header.names)}
    is_double_spaced = len(rows) > 4 and not any(map(any, rows[header.data_index :: 2]))
    keeps_empty_lines = dialect.delimiter == NO_DELIMITER and not is_double_spaced
    parser = _BlockParser(dialect, header.names, context, keeps_empty_lines=keeps_empty_lines)
    chunk_bytes = min(streams.BLOCK_BYTES * max(0.5, len(header.names) / COLUMNS_PER_BLOCK), MAX_ROW_BYTES)
    min_bytes = math.inf if context.options.is_verbatim else chunk_bytes
    for index, (block, is_last) in enumerate(_merge_blocks(chain([head[data_start:]], blocks), min_bytes)):
        yield remove_non_data_rows(parser.parse_block(block, is_last), context, is_first=index == 0, is_last=is_last)


def _read_head(blocks: Iterator[bytes]) -> bytes:
    head = b""
    while len(head) < MAX_ROW_BYTES and max(map(head.count, b"\r\n")) < HEAD_ROW_COUNT and (block := next(blocks, b"")):
        head += block
    return head


def _merge_blocks(blocks: Iterator[bytes], min_bytes: float) -> Iterator[tuple[bytes, bool]]:
    """Yield `(block, is_last)` for blocks of at least `min_bytes`. The last block contains the whole footer."""
    previous_block = b""
    pending_block = b""
    for block in blocks:
        pending_block += block
        if len(pending_block) >= min_bytes:
            if previous_block:
                yield previous_block, False
            previous_block = pending_block
            pending_block = b""
    yield previous_block + pending_block, True


class _BlockParser:
    """Parses consecutive blocks. A block is repaired only if its lines and parsed rows do not correspond."""

    def __init__(self, dialect: Dialect, names: list[str], context: ReadContext, keeps_empty_lines: bool) -> None:
        self.dialect = dialect
        self.names = names
        self.context = context
        self.keeps_empty_lines = keeps_empty_lines
        self.remainder = b""  # a record that continues in the next block
        self.row_count = 0

    def parse_block(self, block: bytes, is_last: bool) -> pa.Table:
        """Return the stripped cells of the records that end in `block`."""
        block = self.remainder + block
        width = len(self.names)
        if self.keeps_empty_lines:
            block = block.replace(b"\r\r\n", b"\n")
            block = block.rstrip() + b"\n" if is_last and block.strip() else block
        table, ragged_records = self._parse_records(block)
        may_need_repair = b'"' in block and not self.context.options.is_verbatim
        if may_need_repair and (self.remainder or ragged_records or not self._is_regular(block, table)):
            may_continue = not is_last and len(self.remainder) < MAX_ROW_BYTES
            block, self.remainder = repair_quotes(block, self.dialect, width, may_continue)
            table, ragged_records = self._parse_records(block)
        if ragged_records:
            block = repair_ragged_rows(
                block,
                ragged_records,
                dialect=self.dialect,
                width=width,
                context=self.context,
                row_offset=self.row_count,
                is_last=is_last,
            )
            table, _ = self._parse_records(block)
        self.row_count += len(table)
        return pa.table([trim_cells(column) for column in table.columns], names=self.names)

    def _is_regular(self, block: bytes, table: pa.Table) -> bool:
        """Return whether each line is one row, and no quote follows a backslash or a space."""
        is_line_feed = np.frombuffer(block, np.uint8) == ord("\n")
        line_count = np.count_nonzero(is_line_feed)
        if b"\r" in block:
            line_count += np.count_nonzero((np.frombuffer(block, np.uint8)[:-1] == ord("\r")) & ~is_line_feed[1:])
        has_spaced_quote = self.dialect.delimiter != " " and b" " in block and b' "' in block
        return bool(len(table) == line_count and not has_spaced_quote and not (b"\\" in block and b'\\"' in block))

    def _parse_records(self, block: bytes) -> tuple[pa.Table, set[bytes]]:
        """Return a table of the records that have the expected field count, and the text of the ragged records."""
        ragged_records: set[bytes] = set()

        def skip_ragged_row(row: pa.csv.InvalidRow) -> str:
            ragged_records.add(row.text.encode())
            return "skip"

        # A quote that is still open at the end of the block encloses this extra row, so the row count reveals it.
        block += self.dialect.delimiter.join("0" * len(self.names)).encode()
        table = pa.csv.read_csv(
            pa.BufferReader(block),
            pa.csv.ReadOptions(column_names=self.names, use_threads=False, block_size=len(block) + 1),
            pa.csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=not self.keeps_empty_lines,
                invalid_row_handler=skip_ragged_row,
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(self.names, TEXT_TYPE),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        return table[:-1], ragged_records
