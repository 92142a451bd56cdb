"""Weka's ARFF format, dense or sparse, as chunks with the declared types."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from automl.errors import DataError
from automl.io.cells import TEXT_TYPE
from automl.io.context import ReadContext, shorten_text
from automl.io.streams import ByteStream
from automl.io.text import iter_line_blocks, iter_utf8_blocks

QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
FIELD = re.compile(rf"\s*((?:\d+\s+)?(?:{QUOTED})|[^,\t]*?) *[,\t]")


@dataclass(frozen=True)
class _Attribute:
    name: str
    declaration: str

    @property
    def is_nominal(self) -> bool:
        return self.declaration.startswith("{")

    @property
    def sparse_default(self) -> str:
        return _split_fields(self.declaration.strip("{}"))[0] if self.is_nominal else "0"

    def build_column(self, fields: list[str]) -> pa.Array:
        cells = pa.array([None if field in ("?", "") else _unquote_field(field) for field in fields], TEXT_TYPE)
        if self.declaration.lower().startswith(("numeric", "real", "integer")):
            return cells.cast(pa.float64())
        return cells.dictionary_encode() if self.is_nominal else cells


def iter_arff_chunks(stream: ByteStream) -> Iterator[pa.Table]:
    """Yield the instances of an ARFF file."""
    attributes: list[_Attribute] = []
    is_in_data = False
    for block in iter_line_blocks(iter_utf8_blocks(stream), stream.context):
        lines = []
        for line in (line.decode().strip() for line in block.splitlines()):
            if is_in_data and line and not line.startswith("%"):
                lines.append(line)
            elif match := ATTRIBUTE.match(line):
                attributes.append(_Attribute(_unquote_field(match[1]), match[2]))
            is_in_data = is_in_data or line.lower().startswith("@data")
        if is_in_data:
            defaults = [attribute.sparse_default for attribute in attributes]
            rows = [_parse_instance(line, defaults, stream.context) for line in lines]
            columns = [
                attribute.build_column([row[index] for row in rows]) for index, attribute in enumerate(attributes)
            ]
            yield pa.table(columns, names=[attribute.name for attribute in attributes])
    if not is_in_data:
        raise DataError(f"{stream.context.path.name} is not an ARFF file: it has no @data line")


def _parse_instance(line: str, defaults: list[str], context: ReadContext) -> list[str]:
    if line.startswith("{"):
        pairs = (field.split(maxsplit=1) for field in _split_fields(line.strip("{}")) if field)
        fields_by_index = {int(index): field for index, field in pairs}
        return [fields_by_index.get(index, default) for index, default in enumerate(defaults)]
    fields = _split_fields(line)
    if len(fields) != len(defaults):
        raise DataError(
            f"{context.path.name} declares {len(defaults)} attributes, but has a row of {len(fields)}: "
            f"{shorten_text(line)!r}"
        )
    return fields


def _split_fields(line: str) -> list[str]:
    return FIELD.findall(line + ",")


def _unquote_field(field: str) -> str:
    return re.sub(r"\\(.)", r"\1", field[1:-1]) if field[0] in "'\"" else field
