"""A file as a stream of decompressed bytes."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import PurePath
from typing import IO, Any

import pyarrow as pa

from automl.errors import DataError, format_values
from automl.io.context import ReadContext

BLOCK_BYTES = 4 << 20
MAX_UNCHECKED_COMPRESSION_RATIO = 100  # above this ratio, the extrapolated size is checked against the memory limit
DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {  # keyed by a pattern for the file's first bytes
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": zstd.open,
    rb"\x04\x22\x4d\x18": lambda file: io.BufferedReader(pa.CompressedInputStream(file, "lz4")),
}
COMPRESSION_SUFFIXES = {".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd", ".lz4"}


@dataclass(frozen=True)
class ByteStream:
    """The content of a file, and the lowercase suffix of its format."""

    content: IO[bytes]
    file: IO[bytes]  # the raw file, before decompression
    suffix: str
    context: ReadContext

    def iter_blocks(self) -> Iterator[bytes]:
        """Yield the content in blocks that end at a line feed if one is near, and update the progress."""
        file_size = self.context.path.stat().st_size
        expanded_size = 0
        while block := self.content.read(BLOCK_BYTES):
            block += self.content.readline(BLOCK_BYTES // 64)
            expanded_size += len(block)
            self.context.progress = self.file.tell() / file_size
            if expanded_size > max(MAX_UNCHECKED_COMPRESSION_RATIO * self.file.tell(), 4 * BLOCK_BYTES):
                self.context.check_memory(expanded_size / self.context.progress)
            yield block

    def open_seekable(self) -> IO[bytes]:
        """Return the content with random access, which loads it into memory if it is compressed."""
        if self.content is self.file:
            return self.file
        buffer = io.BytesIO()
        for block in self.iter_blocks():
            self.context.check_memory(buffer.tell() + buffer.write(block))
        buffer.seek(0)
        return buffer


@contextmanager
def open_stream(context: ReadContext, table_suffixes: Collection[str] = ()) -> Iterator[ByteStream]:
    """Open `context.path`. An archive must contain a single file, or a single file with one of `table_suffixes`."""
    with ExitStack() as stack:
        file = stack.enter_context(context.path.open("rb"))
        signature = file.peek(8)[:8]
        name = PurePath(context.path.name.lower())
        content: IO[bytes] = file
        if name.suffix == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(file))
            member = _select_member(archive, table_suffixes, context)
            content = stack.enter_context(archive.open(member))
            name = PurePath(member.lower())
        for pattern, decompress in DECOMPRESSORS.items():
            if re.match(pattern, signature):
                content = stack.enter_context(decompress(file))
        suffix = PurePath(name.stem).suffix if name.suffix in COMPRESSION_SUFFIXES else name.suffix
        yield ByteStream(content, file, ".parquet" if signature.startswith(b"PAR1\x15") else suffix, context)


def _select_member(archive: zipfile.ZipFile, table_suffixes: Collection[str], context: ReadContext) -> str:
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.[^./]|__MACOSX)", name)]
    tables = [name for name in names if PurePath(name).suffix.lower() in table_suffixes] or names
    if len(tables) != 1:
        raise DataError(
            f"{context.path.name} contains {len(tables):,} files ({format_values(tables, 5)}); expected one table. "
            f"Extract the archive, and pass the file or directory to read."
        )
    return tables[0]
