"""Detection of the formulas in an .xlsx worksheet that were saved without a result."""

import re
import zipfile
from xml.etree import ElementTree

FORMULA_CELL = re.compile(
    rb"<(?:\w+:)?c\b([^>]*)><(?:\w+:)?f\b(?:[^>]*/>|.*?</(?:\w+:)?f>)(?:<(?:\w+:)?v>([^<]*))?", re.DOTALL
)


def find_uncalculated_cells(archive: zipfile.ZipFile, sheet_name: str) -> list[tuple[int, str]]:
    """Return the 0-based row index and the reference of each formula cell that has no cached value."""
    if "xl/workbook.xml" not in archive.namelist():
        return []
    workbook = archive.read("xl/workbook.xml")
    content = archive.read(_find_sheet_path(archive, workbook, sheet_name))
    if not re.search(rb"f[ >]", content):
        return []
    cells = FORMULA_CELL.findall(content)
    # XlsxWriter caches 0 for every formula, and asks for a calculation when the workbook is opened.
    has_placeholders = b'fullCalcOnLoad="1"' in workbook and all(value == b"0" for _, value in cells)
    references = (
        re.search(rb'\br="([A-Z]+(\d+))"', attributes)
        for attributes, value in cells
        if has_placeholders or not (value or b't="str"' in attributes)
    )
    return [(int(reference[2]) - 1, reference[1].decode()) for reference in references if reference]


def _find_sheet_path(archive: zipfile.ZipFile, workbook: bytes, sheet_name: str) -> str:
    sheets = {sheet.get("name"): sheet for sheet in ElementTree.fromstring(workbook).iterfind(".//{*}sheet")}
    identifier = next(value for key, value in sheets[sheet_name].items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {element.get("Id"): element.attrib["Target"] for element in relationships}[identifier]
    return target.removeprefix("/") if target.startswith("/") else f"xl/{target}"
