"""Reading the rows to predict in chunks, so that memory use does not grow with the file."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from automl.data.dataset import Dataset
from automl.data.raw_table import RawTable, build_file_table, is_media_directory
from automl.data.schema import Schema
from automl.errors import warn
from automl.io.arrow import convert_arrow_table
from automl.io.context import ReadContext
from automl.io.reader import iter_chunks, warn_empty_rows


def iter_raw_tables(dataset: Dataset, schema: Schema) -> Iterator[tuple[RawTable, float]]:
    """Yield each chunk of the file `dataset.data`, and the fraction of the file read so far."""
    path = Path(dataset.data).expanduser()
    if is_media_directory(path):
        yield schema.load_rows(dataset), 1.0
        return
    context = ReadContext(path, schema.get_read_options(dataset))
    for chunk in _iter_nonempty_chunks(context):
        has_extra_column = not context.has_header and chunk.num_columns == len(schema.columns) + 1
        if has_extra_column and chunk[-1].null_count == len(chunk):
            chunk = chunk.remove_column(len(schema.columns))  # the extra column comes from a trailing delimiter
        raw_table = build_file_table(convert_arrow_table(chunk), context)
        if not context.is_text:
            raw_table = replace(raw_table, arrow_table=chunk)
        yield raw_table, context.progress
    warn_empty_rows(context)
    for message in context.describe_skipped_rows():
        warn(message)


def _iter_nonempty_chunks(context: ReadContext) -> Iterator[pa.Table]:
    """Yield the chunks that have rows, or one empty chunk if none has."""
    has_rows = False
    for chunk in iter_chunks(context):
        if len(chunk):
            has_rows = True
            yield chunk
    if not has_rows:
        yield chunk
