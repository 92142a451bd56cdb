"""CSV and TSV output in which a spreadsheet evaluates no cell as a formula."""

import codecs
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, BinaryIO

from automl.errors import warn

if TYPE_CHECKING:
    from pandas import DataFrame, Series

# A signed number is not a formula, and columns that are copied from a text file hold their numbers as strings.
FORMULA = re.compile(r"[=@\t\r\n]|[-+](?![\d.,]*\Z|[\d.,]+[eE][-+]?\d+\Z)")


def write_delimited(chunks: Iterable[DataFrame], file: BinaryIO, separator: str = ",", write_bom: bool = False) -> None:
    """Write UTF-8 text, and warn with the number of escaped cells if there are any."""
    if write_bom:
        file.write(codecs.BOM_UTF8)
    escaped_count = 0
    for chunk_index, chunk in enumerate(chunks):
        header = chunk.columns.tolist() if chunk_index == 0 else []
        escaped_count += _escape_formulas(header)
        escaped_chunk = chunk.copy(deep=False)
        for column_index, (_, column) in enumerate(chunk.items()):
            if column.dtype == "float64":
                escaped_chunk.isetitem(column_index, _format_floats(column))
            cells = [] if column.dtype.kind in "biufM" else column.tolist()
            if formula_count := _escape_formulas(cells):
                escaped_chunk.isetitem(column_index, cells)
                escaped_count += formula_count
        text = escaped_chunk.to_csv(index=False, header=header or False, sep=separator)
        file.write(text.encode(errors="backslashreplace"))
    if escaped_count:
        warn(
            f"Escaped {escaped_count:,} {'cell' if escaped_count == 1 else 'cells'} with a leading apostrophe, so that "
            "spreadsheets do not evaluate them as formulas. JSON, .xlsx and .parquet outputs hold the exact text."
        )


def _format_floats(column: Series) -> Series:
    """Return the shortest text that round-trips each value. Arrow formats several times faster than `to_csv`."""
    texts = column.astype("float64[pyarrow]").astype("large_string[pyarrow]")
    return texts.str.replace(r"^(-?\d+)$", r"\1.0", regex=True)


def _escape_formulas(cells: list[Any]) -> int:
    """Prefix each formula in `cells` with an apostrophe, in place, and return their count."""
    indices = [index for index, cell in enumerate(cells) if FORMULA.match(str(cell))]
    for index in indices:
        cells[index] = f"'{cells[index]}"
    return len(indices)
