"""The delimiter of a text file, and the splitting of its records into fields."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from automl.io.cells import Row, find_numeric_columns, is_numeric
from automl.io.header import HEAD_ROW_COUNT

DELIMITERS = "\t;|,"  # the first wins a tie, as commas also occur in numbers and free text
NO_DELIMITER = "\x1f"  # the placeholder delimiter of a file with one column
QUOTED_FIELD = rb'"(?:[^"]++|"")*+"'


@dataclass(frozen=True)
class Dialect:
    """The syntax of records with one delimiter. A quote is special only at the start of a field."""

    delimiter: str

    @cached_property
    def field_end(self) -> bytes:
        """The bytes that end a field, escaped for a character class."""
        return re.escape(self.delimiter.encode()) + rb"\r\n"

    def iter_records(self, block: bytes) -> Iterator[re.Match[bytes]]:
        """Yield a match for each record of `block`. Group 1 is the record without its line break."""
        return self._record_pattern.finditer(block)

    def split_fields(self, record: bytes) -> list[str]:
        """Return the stripped, unquoted fields of one record."""
        if b'"' not in record:
            return [field.strip() for field in record.decode().split(self.delimiter)]
        fields = self._field_pattern.findall(record + self.delimiter.encode())
        return [(quoted[1:-1].replace(b'""', b'"') + unquoted).decode().strip() for quoted, unquoted in fields]

    def split_head(self, block: bytes) -> list[Row]:
        """Return the fields of the first records of `block`."""
        return [self.split_fields(record[1]) for record in islice(self.iter_records(block), HEAD_ROW_COUNT)]

    def find_quoted_columns(self, block: bytes) -> list[int]:
        """Return the columns that are always quoted in the first records, if the writer leaves numbers unquoted."""
        records = (record[1] + self.delimiter.encode() for record in islice(self.iter_records(block), HEAD_ROW_COUNT))
        rows = [self._field_pattern.findall(record) for record in records] if b'"' in block else []
        width = max(map(len, rows), default=0)
        columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
        unquoted_cells = [[text for _, text in column if text.strip() not in (b"", b"NA")] for column in columns]
        if not any(is_numeric(cells[0].decode().strip()) for cells in unquoted_cells if cells):
            return []
        is_quoted = [any(quoted for quoted, _ in column) for column in columns]
        return [index for index, cells in enumerate(unquoted_cells) if is_quoted[index] and not cells]

    @cached_property
    def _field_pattern(self) -> re.Pattern[bytes]:
        delimiter = re.escape(self.delimiter.encode())
        return re.compile(rb"(?: *+(%b))?([^%b]*+)%b" % (QUOTED_FIELD, delimiter, delimiter))

    @cached_property
    def _record_pattern(self) -> re.Pattern[bytes]:
        field = rb"(?: *+%b)?+[^%b]*+" % (QUOTED_FIELD, self.field_end)
        return re.compile(rb"(%b(?:%b%b)*+)(?:\r*\n|\r)" % (field, re.escape(self.delimiter.encode()), field))


def detect_dialect(block: bytes, suffix: str) -> Dialect:
    """Return the dialect that splits the most leading records into the same number of fields."""
    dialects = [Dialect(delimiter) for delimiter in DELIMITERS if delimiter.encode() in block]
    counts = {dialect: _count_regular_rows(dialect.split_head(block)) for dialect in dialects}
    if any(counts.values()):
        return max(counts, key=counts.__getitem__)
    rows = [row for row in Dialect(" ").split_head(collapse_whitespace(block)) if any(row)]
    min_width = 3 if suffix in (".csv", ".tsv") else 2  # otherwise "unit price" above "5 kg" would be two columns
    is_table = len(rows) > 1 and len(rows[-1]) >= min_width and _count_regular_rows(rows) >= 0.9 * len(rows) - 1
    has_header = is_table and len(rows[0]) >= max(2, len(rows[-1]) - 1)
    return Dialect(" " if has_header and find_numeric_columns(rows[1:]) else NO_DELIMITER)


def collapse_whitespace(block: bytes) -> bytes:
    """Return `block` with one space between fields and none around a record."""
    parts = re.split(rb'("[^"\r\n]*+")', b"\n" + block)
    parts[::2] = [re.sub(rb" ?([\r\n]) ?", rb"\1", re.sub(rb"[ \t]+", b" ", part)) for part in parts[::2]]
    return b"".join(parts)[1:]


def _count_regular_rows(rows: list[Row]) -> int:
    """Return the number of rows of the most common width, or 0 if the delimiter only occurs within values."""
    rows = [row for row in rows if any(row)]
    widths = [len(row) for row in rows]
    counts = Counter(width for width in widths if width > 1)
    if not counts:
        return 0
    width, count = counts.most_common(1)[0]
    first_index = widths.index(width)
    later_widths = widths[first_index:]
    starts_within_values = first_index > 0 and widths[0] == 1
    if starts_within_values and later_widths.count(1) > 0.1 * len(later_widths) + 1:
        return 0
    is_decimal_comma = widths[:2] == [1, 2] and all(re.fullmatch(r"-?[\d.]+(,\d+)?", ",".join(row)) for row in rows[1:])
    return 0 if is_decimal_comma or (starts_within_values and count == 1 and first_index > 1) else count
