"""The binary formats that have column types: Parquet, Feather and Stata."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.ipc
import pyarrow.parquet

from automl.errors import DataError
from automl.io.context import ReadContext
from automl.io.streams import ByteStream

CHUNK_CELL_COUNT = 1_500_000
PARQUET_SUFFIXES = {".parquet", ".pq"}
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def iter_parquet_chunks(stream: ByteStream) -> Iterator[pa.Table]:
    """Yield the rows of a Parquet file."""
    for chunk, fraction in _iter_parquet_file(stream.open_seekable()):
        stream.context.progress = fraction
        yield chunk


def list_parquet_parts(directory: Path) -> list[Path]:
    """Return the files of a directory of Parquet parts, or an empty list if it also contains other files."""
    is_named_parquet = directory.suffix.lower() in PARQUET_SUFFIXES
    parts = []
    for path in directory.rglob("*"):
        if path.is_file() and not any(name.startswith((".", "_")) for name in path.relative_to(directory).parts):
            if path.suffix.lower() in PARQUET_SUFFIXES or is_named_parquet:
                parts.append(path)
            elif path.suffix.lower() not in (".md", ".json", ".crc"):
                return []
    return sorted(parts)


def iter_parquet_directory_chunks(context: ReadContext) -> Iterator[pa.Table]:
    """Yield the rows of all parts, with a column for each `key=value` directory in their paths."""
    parts = list_parquet_parts(context.path)
    if not parts:
        raise DataError(f"The directory {context.path} contains no Parquet files")
    schema = pa.unify_schemas([pa.parquet.read_schema(part) for part in parts], promote_options="permissive")
    for index, part in enumerate(parts):
        partitions = [name.split("=", 1) for name in part.relative_to(context.path).parent.parts if "=" in name]
        for chunk, fraction in _iter_parquet_file(part):
            chunk = pa.concat_tables([schema.empty_table(), chunk], promote_options="permissive")
            for key, value in partitions:
                cell = pa.scalar(None if value == NULL_PARTITION else unquote(value), pa.string())
                if key not in chunk.column_names:
                    chunk = chunk.append_column(key, pa.repeat(cell, len(chunk)).dictionary_encode())
            context.progress = (index + fraction) / len(parts)
            yield chunk


def iter_feather_chunks(stream: ByteStream) -> Iterator[pa.Table]:
    """Yield the record batches of a Feather file."""
    with pa.ipc.open_file(stream.open_seekable()) as file:
        for index in range(file.num_record_batches):
            stream.context.progress = (index + 1) / file.num_record_batches
            yield pa.table(file.get_batch(index))
        if not file.num_record_batches:
            yield file.schema.empty_table()


def iter_stata_chunks(stream: ByteStream) -> Iterator[pa.Table]:
    """Yield a Stata file as one chunk, with value labels as unordered categories."""
    stream.context.check_memory(stream.context.path.stat().st_size)
    frame = pd.read_stata(stream.open_seekable(), order_categoricals=False)
    for name, column in frame.items():
        if column.dtype == "category":  # some values may have no label
            frame[name] = column.cat.rename_categories(str)
        elif column.dtype.kind == "O":  # Stata's missing string is empty
            frame[name] = column.mask(column == "")
    yield pa.Table.from_pandas(frame, preserve_index=False)


def _iter_parquet_file(source: Path | IO[bytes]) -> Iterator[tuple[pa.Table, float]]:
    """Yield each chunk, and the fraction of the rows that has been read so far."""
    with pa.parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as file:
        read_row_count = 0
        row_count = file.metadata.num_rows
        chunk_row_count = max(CHUNK_CELL_COUNT // (file.metadata.num_columns + 10), CHUNK_CELL_COUNT // 1000, 1)
        for batch in file.iter_batches(chunk_row_count, use_threads=False):
            read_row_count += len(batch)
            yield pa.table(batch).replace_schema_metadata(file.schema_arrow.metadata), read_row_count / row_count
        if not row_count:
            yield file.schema_arrow.empty_table(), 1.0
