"""JSON Lines, or one JSON array of objects, as chunks of text cells."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from automl.errors import DataError
from automl.io.cells import build_text_column, check_column_names
from automl.io.context import ReadContext, shorten_text
from automl.io.rows import remove_empty_rows
from automl.io.streams import ByteStream, open_stream
from automl.io.text import iter_line_blocks, iter_utf8_blocks

PARSED_SIZE_RATIO = 8  # the size of the parsed Python objects divided by the size of their JSON text


def iter_json_chunks(stream: ByteStream) -> Iterator[pa.Table]:
    """Yield the objects of a file as rows. Each chunk has a column for every key in the file."""
    context = stream.context
    context.is_text = True
    batches = _iter_record_batches(stream)
    first_batch = next(batches, [])
    keys = dict.fromkeys(chain.from_iterable(first_batch))
    if context.progress < 1 or stream.content is not stream.file:
        with open_stream(ReadContext(context.path, context.options), [stream.suffix]) as second_stream:
            for records in _iter_record_batches(second_stream):
                keys |= dict.fromkeys(chain.from_iterable(records))
                check_column_names(list(keys), context.path.name)
    if not keys:
        raise DataError(f"{context.path} is empty")
    names = [key.strip() or f"column {index + 1}" for index, key in enumerate(keys)]
    check_column_names(names, context.path.name)
    for records in chain([first_batch], batches):
        chunk = pa.table([build_text_column(record.get(key) for record in records) for key in keys], names=names)
        yield remove_empty_rows(chunk, context) if context.options.is_verbatim else chunk


def _iter_record_batches(stream: ByteStream) -> Iterator[list[dict[str, Any]]]:
    context = stream.context
    line_count = 0
    blocks = iter_line_blocks(iter_utf8_blocks(stream), context)
    first_block = next(blocks, b"")
    second_block = next(blocks, b"")
    blocks = chain([first_block + second_block], blocks)  # a short file is one batch
    if first_block.lstrip().startswith(b"["):
        yield _parse_array(blocks, context)
        return
    for block in blocks:
        lines = block.splitlines()
        yield [_parse_line(line, number, context) for number, line in enumerate(lines, line_count + 1) if line.strip()]
        line_count += len(lines)


def _parse_line(line: bytes, line_number: int, context: ReadContext) -> dict[str, Any]:
    try:
        record = json.loads(line.decode().removeprefix("\ufeff"))
    except ValueError:
        record = None
    if not isinstance(record, dict):
        raise DataError(
            f"line {line_number} of {context.path.name} is not one JSON object: {shorten_text(line.decode())!r}"
        )
    return record


def _parse_array(blocks: Iterator[bytes], context: ReadContext) -> list[dict[str, Any]]:
    text = bytearray()
    for block in blocks:
        text += block
        context.check_memory(PARSED_SIZE_RATIO * len(text))
    records = json.loads(text)
    if not all(isinstance(record, dict) for record in records):
        raise DataError(f"{context.path.name} is a JSON array, but not of one object for each row")
    return records
