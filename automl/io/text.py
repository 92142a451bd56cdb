"""The conversion of bytes to text."""

import codecs
import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import chardet

from automl.errors import DataError
from automl.io.context import ReadContext, ReadOptions
from automl.io.streams import ByteStream, open_stream

UNICODE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
MAX_ROW_BYTES = 64 << 20


def read_text(path: Path, options: ReadOptions) -> str:
    """Return the whole text of a file."""
    with open_stream(ReadContext(path, options)) as stream:
        return b"".join(iter_utf8_blocks(stream)).decode()


def iter_utf8_blocks(stream: ByteStream) -> Iterator[bytes]:
    """Yield the content as UTF-8. The first block that is not ASCII is used to detect the encoding."""
    context = stream.context
    decoder = None
    encoding = context.options.encoding
    try:
        for block in stream.iter_blocks():
            if encoding is None and block.isascii() and b"\0" not in block:
                yield block
                continue
            if decoder is None:
                encoding = encoding or _detect_encoding(block, context)
                # `TextIOWrapper` rejects binary codecs.
                encoding = codecs.lookup(io.TextIOWrapper(io.BytesIO(), encoding).encoding).name
                context.encoding = None if encoding.startswith("utf-8") else encoding
                decoder = codecs.getincrementaldecoder(encoding)()
            yield decoder.decode(block).removeprefix("\ufeff").encode()
        if decoder:
            decoder.decode(b"", final=True)
    except LookupError as error:
        raise DataError(f"encoding={encoding!r} is not a known text encoding, such as 'utf-8' or 'cp1251'") from error
    except UnicodeError as error:
        raise DataError(
            f"{context.path.name} is not valid {encoding} throughout ({error}). "
            f"Pass its encoding as encoding= or --encoding, or save it as UTF-8."
        ) from error


def iter_line_blocks(blocks: Iterable[bytes], context: ReadContext) -> Iterator[bytes]:
    """Yield the content of `blocks`, regrouped so that each block ends with a line break."""
    remainder = b""
    for block in blocks:
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        if end:
            yield remainder + block[:end]
        remainder = block[end:] if end else remainder + block
        if len(remainder) > MAX_ROW_BYTES:
            raise DataError(f"{context.path.name} has a line that is longer than the limit of {MAX_ROW_BYTES >> 20} MB")
    if remainder:
        yield remainder + b"\n"


def _detect_encoding(sample: bytes, context: ReadContext) -> str:
    candidates = [*UNICODE_ENCODINGS, context.options.legacy_encoding]
    result = chardet.detect(sample, max_bytes=len(sample), include_encodings=candidates, no_match_encoding=None)
    if result["encoding"] is None:
        raise DataError(
            f"{context.path.name} is not text in UTF-8, UTF-16 or {candidates[-1]}. If it is text, pass encoding= or "
            f"--encoding. Other supported formats are Parquet, Feather, Excel and Stata."
        )
    return result["encoding"]
