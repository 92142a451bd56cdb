"""The entry point for reading a table from a file, in chunks."""

import lzma
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineError

from automl.errors import DataError, warn
from automl.io import columnar
from automl.io.arff import iter_arff_chunks
from automl.io.arrow import restore_index_columns
from automl.io.context import ReadContext
from automl.io.delimited import iter_delimited_chunks
from automl.io.json_lines import iter_json_chunks
from automl.io.streams import ByteStream, open_stream
from automl.io.workbook import iter_workbook_chunks

READERS: dict[str, Callable[[ByteStream], Iterator[pa.Table]]] = {
    **dict.fromkeys((".csv", ".tsv"), iter_delimited_chunks),
    **dict.fromkeys(columnar.PARQUET_SUFFIXES, columnar.iter_parquet_chunks),
    **dict.fromkeys((".feather", ".arrow", ".ipc"), columnar.iter_feather_chunks),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), iter_workbook_chunks),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), iter_json_chunks),
    ".arff": iter_arff_chunks,
    ".dta": columnar.iter_stata_chunks,
}
CORRUPT_FILE_ERRORS = (
    *(OSError, ValueError, EOFError, RuntimeError, LookupError, struct.error, ElementTree.ParseError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError, CalamineError, pa.ArrowException),
)


def iter_chunks(context: ReadContext) -> Iterator[pa.Table]:
    """Yield the data rows of `context.path` in one or more chunks with the same columns, and fill in `context`.

    The cells of a format without column types are stripped text, with nulls for empty cells.
    """
    if not context.path.exists():
        raise DataError(f"there is no file {context.path}")
    row_offset = 0
    with translate_read_errors(context):
        for chunk in _iter_format_chunks(context):
            yield chunk if context.options.is_verbatim else restore_index_columns(chunk, row_offset)
            row_offset += len(chunk)


def warn_empty_rows(context: ReadContext) -> None:
    """Warn if empty rows between the data rows were skipped."""
    if context.empty_row_count:
        warn(f"{context.empty_row_count:,} empty rows of {context.path.name} were skipped")


@contextmanager
def translate_read_errors(context: ReadContext) -> Iterator[None]:
    """Raise `DataError` in place of the exceptions that libraries raise on a corrupt or oversized file."""
    try:
        yield
    except DataError:
        raise
    except MemoryError as error:
        raise DataError(f"{context.path} does not fit in memory. Use fewer rows, or more memory.") from error
    except BaseException as error:
        # Calamine raises PanicException on a corrupt workbook.
        if isinstance(error, CORRUPT_FILE_ERRORS) or type(error).__name__ == "PanicException":
            raise DataError(f"{context.path} cannot be read: {error}") from error
        raise


def _iter_format_chunks(context: ReadContext) -> Iterator[pa.Table]:
    if context.path.is_dir():
        yield from columnar.iter_parquet_directory_chunks(context)
        return
    with open_stream(context, READERS) as stream:
        read_chunks = READERS.get(stream.suffix, iter_delimited_chunks)
        if context.options.sheet is not None and read_chunks is not iter_workbook_chunks:
            raise DataError(f"sheet={context.options.sheet!r} was given, but {context.path.name} is not a workbook")
        yield from read_chunks(stream)
