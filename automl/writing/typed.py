"""Writers of the formats with typed cells, which need no formula escaping: Parquet, JSON Lines and Excel."""

import json
import math
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from datetime import date
from typing import TYPE_CHECKING, Any, BinaryIO

from automl.errors import AutoMLError, format_values

if TYPE_CHECKING:
    from pandas import DataFrame

EXCEL_LIMITS = {"rows": 1_048_576, "columns": 16_384, "characters in a cell": 32_767}
EXCEL_MAX_INTEGER = 10**15 - 1  # Excel keeps 15 significant digits
# Matches the text that XML or Excel would alter.
EXCEL_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_parquet(chunks: Iterable[DataFrame], file: BinaryIO) -> None:
    """Write a row group for each chunk, with the schema of the first."""
    import pyarrow as pa
    import pyarrow.parquet

    chunks = iter(chunks)
    first_table = pa.Table.from_pandas(next(chunks), preserve_index=False)
    with pa.parquet.ParquetWriter(file, first_table.schema) as writer:
        writer.write(first_table)
        for chunk in chunks:
            writer.write(pa.Table.from_pandas(chunk, first_table.schema, preserve_index=False))


def write_json_lines(chunks: Iterable[DataFrame], file: BinaryIO) -> None:
    """Write one JSON object for each row."""
    rows = _iter_rows(chunks)
    header = next(rows, [])
    if duplicates := {name for name in header if header.count(name) > 1}:
        raise AutoMLError(f"JSON Lines needs unique column names, but the output repeats {format_values(duplicates)}.")
    for row in rows:
        line = json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False)
        file.write(f"{line}\n".encode(errors="backslashreplace"))


def write_workbook(chunks: Iterable[DataFrame], file: BinaryIO) -> None:
    """Write one worksheet in constant memory, or raise `AutoMLError` if the table exceeds Excel's limits."""
    from openpyxl import Workbook

    workbook = Workbook(write_only=True)
    worksheet = workbook.create_sheet()
    with tempfile.TemporaryFile() as workbook_file:  # the zip writer seeks, which `file` may not allow
        try:
            for row_index, row in enumerate(_iter_rows(chunks)):
                _check_excel_limit("rows", row_index + 1)
                _check_excel_limit("columns", len(row))
                worksheet.append([_convert_to_excel(worksheet, cell) for cell in row])
        finally:
            workbook.save(workbook_file)  # also deletes the worksheet's temporary file
        workbook_file.seek(0)
        shutil.copyfileobj(workbook_file, file)


def _convert_to_excel(worksheet: Any, value: Any) -> Any:
    """Return `value` if Excel can represent it exactly as a boolean or number, and otherwise a text cell."""
    if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) <= EXCEL_MAX_INTEGER):
        return value
    from openpyxl.cell import WriteOnlyCell

    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = text.encode(errors="backslashreplace").decode()  # a file name may contain surrogates
    text = EXCEL_ESCAPED.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    _check_excel_limit("characters in a cell", len(text))
    cell = WriteOnlyCell(worksheet, text)
    cell.data_type = "s"  # not a formula or an error value, whatever the text
    return cell


def _check_excel_limit(quantity: str, count: int) -> None:
    if count > EXCEL_LIMITS[quantity]:
        raise AutoMLError(
            f"The output exceeds Excel's limit of {EXCEL_LIMITS[quantity]:,} {quantity}. Use .csv, .jsonl or .parquet."
        )


def _iter_rows(chunks: Iterable[DataFrame]) -> Iterator[list[Any]]:
    """Yield the header, then each row as JSON values."""
    for chunk_index, chunk in enumerate(chunks):
        if chunk_index == 0:
            yield [str(name) for name in chunk.columns]
        cells = chunk.astype(object).where(chunk.notna(), None)
        yield from map(_convert_to_json, cells.to_numpy())


def _convert_to_json(value: Any) -> Any:
    """Return `value` as a JSON value. Dates, decimals and infinities, which JSON lacks, become strings."""
    if hasattr(value, "tolist"):  # a NumPy scalar or array
        value = value.tolist()
    match value:
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        case None | str() | int() | float():
            return value
        case list() | tuple():
            return [_convert_to_json(item) for item in value]
        case dict():
            return {str(key): _convert_to_json(item) for key, item in value.items()}
        case date():
            return value.isoformat()
    return str(value)
