"""The options for reading one file, and the properties that are detected while it is read."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import psutil

from automl.errors import DataError, format_values
from automl.limits import get_allotted_memory

MEMORY_OVERHEAD = 3  # peak memory of reading and encoding a table, as a multiple of its size
MAX_EXCERPT_LENGTH = 60


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file.

    Attributes:
        encoding: The text encoding. Default: detected.
        sheet: The name or 0-based index of a worksheet. Default: the first visible table.
        memory_bytes: The largest table to load. Default: a fraction of the machine's memory.
        legacy_encoding: The encoding to detect in text that is not Unicode.
        is_verbatim: Whether to read as release 0.1.0 did, so that its labeling projects still match their pools.
            Non-data lines are kept, merged cells are not filled, hidden sheets are eligible, and a Parquet index is
            not restored as a column.
    """

    encoding: str | None = None
    sheet: str | int | None = None
    memory_bytes: int | None = None
    legacy_encoding: str = "cp1252"
    is_verbatim: bool = False


@dataclass
class ReadContext:
    """The state of one pass over one file."""

    path: Path
    options: ReadOptions = field(default_factory=ReadOptions)
    progress: float = 1.0  # the fraction of the file that has been read
    encoding: str | None = None  # None for UTF-8
    delimiter: str | None = None
    sheet: str | None = None
    is_text: bool = False  # cells are strings, because the format has no column types
    has_header: bool = True
    unnamed_columns: list[str] = field(default_factory=list)
    # The columns that are always quoted, in a file whose numbers are unquoted.
    quoted_columns: set[str] = field(default_factory=set)
    titles: list[str] = field(default_factory=list)  # the lines above the header
    skipped_rows: list[str] = field(default_factory=list)  # the lines below the header that are not data
    empty_row_count: int = 0

    def skip_row(self, text: str) -> None:
        """Record a line below the header that is not data."""
        self.skipped_rows.append(shorten_text(text))

    def describe_skipped_rows(self) -> list[str]:
        """Return a message for the skipped non-data rows, if there are any."""
        if not self.skipped_rows:
            return []
        excerpts = format_values(dict.fromkeys(self.skipped_rows))
        return [f"{len(self.skipped_rows):,} rows of {self.path.name} are not data and were skipped: {excerpts}"]

    def describe_layout(self) -> list[str]:
        """Return a message for each detected property of the file that differs from the default."""
        name = self.path.name
        messages = {
            f"{name} was decoded as {self.encoding}; pass encoding= to override": self.encoding,
            f"sheet {self.sheet!r} of {name} was read; pass sheet= to override": self.sheet,
            f"lines above the header of {name} were skipped: {format_values(self.titles, 5)}": self.titles,
            f"{name} has no header, so its columns are named 'column 1', 'column 2' and so on": not self.has_header,
        }
        return [message for message, is_applicable in messages.items() if is_applicable]

    @cached_property
    def process_memory_bytes(self) -> int:
        """The memory that this process may use, under the limits of its machine, container and address space."""
        address_space = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else 0
        return min(get_allotted_memory(), address_space) if address_space > 0 else get_allotted_memory()

    def check_memory(self, byte_count: float) -> None:
        """Raise if a table of `byte_count` bytes exceeds the memory limit."""
        limit = self.process_memory_bytes // MEMORY_OVERHEAD
        limit = min(limit, self.options.memory_bytes or limit)
        if byte_count > limit:
            raise DataError(
                f"{self.path.name} expands to about {byte_count / 2**20:,.0f} MB, but the memory limit allows a table "
                f"of {limit / 2**20:,.0f} MB. Use fewer rows, or more memory (Limits(memory=...) or --memory)."
            )


def shorten_text(text: str) -> str:
    """Return the start of `text`, for a message."""
    return text if len(text) <= MAX_EXCERPT_LENGTH else f"{text[:MAX_EXCERPT_LENGTH]}..."
