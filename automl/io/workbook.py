"""One worksheet of an Excel or OpenDocument workbook as a chunk of text cells."""

import zipfile
from collections.abc import Iterator

import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from automl.errors import DataError, format_values, suggest_alternative
from automl.io.cells import build_text_column, format_cell
from automl.io.context import ReadContext
from automl.io.formulas import find_uncalculated_cells
from automl.io.header import HEAD_ROW_COUNT, find_header
from automl.io.rows import remove_non_data_rows
from automl.io.streams import ByteStream

CELL_BYTES = 32  # the memory of one loaded cell, empty or not
MAX_COVER_ROW_COUNT = 10  # a sheet with at most this many rows is a cover page if another is much longer


def iter_workbook_chunks(stream: ByteStream) -> Iterator[pa.Table]:
    """Yield the data rows of the selected sheet."""
    context = stream.context
    file = stream.open_seekable()
    archive = zipfile.ZipFile(file) if zipfile.is_zipfile(file) else None
    if archive:
        context.check_memory(sum(member.file_size for member in archive.infolist()))
    file.seek(0)
    has_merged_ranges = stream.suffix != ".ods" and not context.options.is_verbatim  # calamine omits them for ODS
    with CalamineWorkbook.from_filelike(file) as workbook:
        sheet = _select_sheet(workbook, context, has_merged_ranges)
    context.is_text = True
    context.sheet = sheet.name
    context.check_memory(CELL_BYTES * sheet.height * sheet.width)
    rows = [[format_cell(cell).strip() for cell in row] for row in sheet.to_python()]
    uncalculated_cells = (
        find_uncalculated_cells(archive, sheet.name) if archive and not context.options.is_verbatim else []
    )
    header = find_header(rows[:HEAD_ROW_COUNT], context)
    if has_merged_ranges:
        _fill_merged_ranges(rows, sheet, header.data_index)
    data_rows = rows[header.data_index :]
    columns = [build_text_column(row[index] for row in data_rows) for index in range(sheet.width)]
    table = remove_non_data_rows(pa.table(columns, names=header.names), context, is_first=True, is_last=True)
    data_start = (sheet.start or (0, 0))[0] + header.data_index
    if references := [
        reference for row, reference in uncalculated_cells if data_start <= row < data_start + len(table)
    ]:
        raise DataError(
            f"Sheet {sheet.name!r} of {context.path.name} has formulas with no cached value, in "
            f"{format_values(references, 3)}. Open the workbook in a spreadsheet program, recalculate it and save it."
        )
    yield table


def _select_sheet(workbook: CalamineWorkbook, context: ReadContext, has_merged_ranges: bool) -> CalamineSheet:
    """Return the requested sheet, or else the first visible one that holds a table."""
    requested_sheet = context.options.sheet
    names = workbook.sheet_names
    if requested_sheet is not None:
        names_by_key = {str(index): name for index, name in enumerate(names)}
        names_by_key |= {name.casefold(): name for name in names}
        if (name := names_by_key.get(str(requested_sheet).casefold())) is None:
            suggestion = suggest_alternative(requested_sheet, names)
            raise DataError(f"sheet={requested_sheet!r} is not in {context.path.name}. {suggestion}")
        return workbook.get_sheet_by_name(name, load_merged_cells=has_merged_ranges)
    is_verbatim = context.options.is_verbatim
    visible_names = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and (is_verbatim or sheet.visible == SheetVisibleEnum.Visible)
    ]
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=has_merged_ranges) for name in visible_names or names]
    max_height = max(sheet.height for sheet in sheets)

    def compute_sheet_rank(sheet: CalamineSheet) -> tuple[bool, ...]:
        is_cover = sheet.height <= MAX_COVER_ROW_COUNT and max_height > 4 * sheet.height and not is_verbatim
        return sheet.height > 1, sheet.width > 1, not is_cover or _has_numeric_column(sheet)

    return max(sheets, key=compute_sheet_rank)


def _has_numeric_column(sheet: CalamineSheet) -> bool:
    columns = zip(*sheet.to_python()[1:], strict=True)
    return any(all(isinstance(cell, int | float) for cell in column) for column in columns)


def _fill_merged_ranges(rows: list[list[str]], sheet: CalamineSheet, data_index: int) -> None:
    """Copy the value of each merged range in the data to its other cells, except in a row that holds only a note."""
    top, left = sheet.start or (0, 0)
    for (first_row, first_column), (last_row, last_column) in sheet.merged_cell_ranges:
        if not (data_index <= first_row - top < len(rows) and 0 <= first_column - left < sheet.width):
            continue
        columns = range(first_column - left, min(last_column - left + 1, sheet.width))
        value = rows[first_row - top][columns[0]]
        for row in rows[first_row - top : last_row - top + 1]:
            if any(row[: columns[0]]) or any(row[columns.stop :]):
                row[columns[0] : columns.stop] = [value] * len(columns)
