"""Repair of the quotes in delimited text that do not follow RFC 4180."""

import re
from collections.abc import Iterator

from automl.io.cells import find_numeric_columns, is_numeric
from automl.io.dialect import QUOTED_FIELD, Dialect

MIN_SPANNED_ROW_COUNT = 5  # a quoted field that spans this many complete rows of words is caused by stray quotes
LINE_BREAK = re.compile(rb"[\r\n]")


def quote_field(content: bytes) -> bytes:
    """Return `content` as a quoted field."""
    return b'"' + content.replace(b'"', b'""') + b'"'


def repair_quotes(block: bytes, dialect: Dialect, width: int, may_continue: bool) -> tuple[bytes, bytes]:
    """Return the complete records of `block` with standard quoting, and the bytes after them.

    Stray quotes become part of their fields, so that they enclose no other field or row. With `may_continue`, a record
    whose closing quote may be in the next block is incomplete.
    """
    field_end = dialect.field_end
    regular_text = re.compile(rb'(?:[^"]++|(?<![^%b])"(?:[^"\r\n]++|"")*+"(?![^%b]))*+' % (field_end, field_end))
    closed_field = re.compile(rb"%b(?= *+[%b])" % (QUOTED_FIELD, field_end))
    is_standard = _has_standard_quoting(block, dialect)
    output = bytearray()
    position = 0
    record_start = 0
    record_output_start = 0
    while (quote := _find_match_end(regular_text, block, position)) < len(block):
        if line_start := _find_after_last(block, b"\r\n", position, quote):
            record_start = line_start
            record_output_start = len(output) + line_start - position
        field_start = _find_after_last(block, b"\r\n" + dialect.delimiter.encode(), position, quote) or position
        output += block[position:field_start]
        prefix = bytes(output[record_output_start:])
        if block[field_start:quote].strip():
            position = _find_match_end(re.compile(rb"[^%b]*+" % field_end), block, quote)
            output += block[field_start:position]
        elif (field := closed_field.match(block, quote)) and (
            is_standard or not _spans_rows(prefix, field, dialect, width)
        ):
            output += field[0]
            position = field.end()
        elif may_continue and not re.compile(QUOTED_FIELD).match(block, quote):
            return bytes(output[:record_output_start]), block[record_start:]
        else:
            repaired_field, length = _repair_field(prefix, _get_rest_of_line(block, quote), dialect, width)
            output += repaired_field
            position = quote + length
    return bytes(output) + block[position:], b""


def _has_standard_quoting(block: bytes, dialect: Dialect) -> bool:
    """Return whether all quotes follow RFC 4180, and are too frequent to be stray ones that pair up by chance."""
    field_end = dialect.field_end
    unquoted_parts = re.split(rb"(?<![^%b])%b(?![^%b])" % (field_end, QUOTED_FIELD, field_end), block)
    if any(b'"' in part for part in unquoted_parts[:-1]):  # the last field may continue in the next block
        return False
    return len(unquoted_parts) - 1 > max(3, sum(part.count(b"\n") for part in unquoted_parts) / 10)


def _find_match_end(pattern: re.Pattern[bytes], block: bytes, position: int) -> int:
    match = pattern.match(block, position)
    return match.end() if match else position


def _find_after_last(block: bytes, characters: bytes, start: int, end: int) -> int:
    """Return the index after the last of `characters` in the range, or 0 if there is none."""
    return max(block.rfind(character, start, end) for character in characters) + 1


def _get_rest_of_line(block: bytes, position: int) -> bytes:
    line_break = LINE_BREAK.search(block, position)
    return block[position : line_break.start() if line_break else None]


def _spans_rows(prefix: bytes, field: re.Match[bytes], dialect: Dialect, width: int) -> bool:
    """Return whether each line of a quoted field is a complete row, with the same types as the others."""
    if width == 1 or b'""' in field[0][1:-1] or not LINE_BREAK.search(field[0]):
        return False
    lines = (field[0][1:-1] + _get_rest_of_line(field.string, field.end())).splitlines()
    rows = []
    for line in filter(None, [prefix + lines[0] if lines else prefix, *lines[1:]]):
        rows.append(dialect.split_fields(line))
        if len(rows[-1]) != width:
            return False
    if len(rows) < 2:
        return False
    if numeric_columns := find_numeric_columns(rows[:1]):
        has_numbers = [any(is_numeric(row[index]) for index in numeric_columns) for row in rows[1:]]
        return sum(has_numbers) > len(has_numbers) / 2
    return dialect.delimiter == "\t" or len(rows) >= MIN_SPANNED_ROW_COUNT


def _repair_field(prefix: bytes, line: bytes, dialect: Dialect, width: int) -> tuple[bytes, int]:
    """Return the repaired first field of `line`, and its original length. Prefer a repair that gives `width` cells."""
    interpretations = list(_iter_interpretations(line, dialect))
    matching_interpretations = (
        (field, length)
        for field, length in interpretations
        if len(dialect.split_fields(prefix + field + line[length:])) == width
    )
    return next(matching_interpretations, interpretations[0])


def _iter_interpretations(line: bytes, dialect: Dialect) -> Iterator[tuple[bytes, int]]:
    """Yield each possible repair of the first field of `line`, and the field's original length.

    In order, they assume backslash escapes, text after the closing quote, literal quotes, and unescaped inner quotes.
    """
    end = rb"(?= *+(?:[%b]|$))" % dialect.field_end
    if (match := re.match(rb'"((?:[^"\\]++|\\.)*+)"' + end, line)) and b'\\"' in match[0]:
        yield quote_field(re.sub(rb'\\(["\\])', rb"\1", match[1])), match.end()
    if match := re.match(rb"%b[^%b]*+" % (QUOTED_FIELD, dialect.field_end), line):
        yield match[0], match.end()
    literal_text = line.partition(dialect.delimiter.encode())[0]
    yield quote_field(literal_text), len(literal_text)
    for match in re.finditer(rb'(?<!^)"' + end, line):
        yield quote_field(line[1 : match.start()]), match.end()
