import re

import openpyxl
import pytest

from automl import DataError
from automl.data.raw_table import as_raw_table
from automl.io.context import ReadOptions
from tests.archives import read_members, replace_members
from tests.files import list_rows

ROWS = [["site", "x"], *([site, str(index)] for index, site in enumerate("aabb" * 5))]


def build_workbook(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return workbook


def read_workbook(workbook, directory, **options):
    workbook.save(directory / "book.xlsx")
    return as_raw_table(directory / "book.xlsx", ReadOptions(**options))


def test_first_visible_table_is_read_unless_a_sheet_is_specified(tmp_path):
    workbook = build_workbook(old=ROWS[:3], cover=[["Author", "Ann"], ["Status", "final"]], data=ROWS, more=ROWS[:9])
    workbook["old"].sheet_state = "hidden"
    workbook.active = 1
    table = read_workbook(workbook, tmp_path)
    assert list_rows(table) == ROWS
    assert "sheet 'data'" in table.context.describe_layout()[0]
    for sheet, row_count in [("old", 2), ("More", 8), (3, 8)]:
        assert len(read_workbook(workbook, tmp_path, sheet=sheet)) == row_count
    with pytest.raises(DataError, match=r"sheet='dat' is not in book\.xlsx\. Did you mean 'data'"):
        read_workbook(workbook, tmp_path, sheet="dat")


def test_merged_ranges_are_filled_but_a_merged_title_is_not_the_header(tmp_path):
    workbook = build_workbook(data=[[None, "Title"], *([None, *row] for row in ROWS)])
    for cell_range in ["B1:C1", *(f"B{row}:B{row + 1}" for row in range(3, 23, 2))]:
        workbook["data"].merge_cells(cell_range)
    assert list_rows(read_workbook(workbook, tmp_path)) == ROWS


def test_formula_without_a_cached_value_is_rejected_except_in_a_footer(tmp_path):
    assert list_rows(read_workbook(build_workbook(data=[*ROWS, ["Total", "=SUM(B2:B21)"]]), tmp_path)) == ROWS
    with pytest.raises(DataError, match="formulas with no cached value, in 'B4'"):
        read_workbook(build_workbook(data=[*ROWS[:3], ["c", "=B3+1"], *ROWS[3:]]), tmp_path)


def write_cached_formula(path, value):
    """Write a workbook that requests recalculation on load. Its cell B2 is a formula with the cached `value`."""
    build_workbook(data=[["x", "double"], [3, "=2*A2"]]).save(path)
    sheet_name = "xl/worksheets/sheet1.xml"
    sheet_xml = re.sub(rb"</f><v(?: ?/>|></v>)", b"</f><v>%d</v>" % value, read_members(path)[sheet_name])
    replace_members(path, {sheet_name: sheet_xml})


def test_cached_formula_value_is_read_but_a_placeholder_is_rejected(tmp_path):
    write_cached_formula(path := tmp_path / "book.xlsx", 6)
    assert list_rows(as_raw_table(path))[1] == ["3", "6"]
    write_cached_formula(path, 0)
    with pytest.raises(DataError, match="no cached value"):
        as_raw_table(path)
