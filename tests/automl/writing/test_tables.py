import csv
import io
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from python_calamine import CalamineWorkbook

from automl import AutoMLError, AutoMLWarning
from automl.writing import typed
from automl.writing.tables import write_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "-1\n=2"]
NON_FORMULAS = ["-5", "+1,5", "-1E-3", "007", "a=b", "-", "café"]
SPECIAL_TEXTS = ["<r><t>x</t></r>", "a\x01b\r\nc", "_x0041_", " padded ", "{=A1}", "https://example.com", "\u2028"]
ARROW_TYPES = [pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.string())]


@pytest.mark.parametrize("dtype", ["str", "string[python]", object, "category", *map(pd.ArrowDtype, ARROW_TYPES)])
@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".tsv", "\t")])
def test_formulas_of_any_dtype_are_escaped_and_counted(tmp_path, dtype, suffix, separator):
    frame = pd.DataFrame({"=name": pd.Series([*FORMULAS, *NON_FORMULAS, None], dtype=dtype), "number": -1.5})
    original_frame = frame.copy()
    path = tmp_path / f"table{suffix}"
    with pytest.warns(AutoMLWarning, match="Escaped 13 cells"):
        write_table([frame, frame], path)
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file, delimiter=separator))
    expected = [[text, "-1.5"] for text in (*(f"'{formula}" for formula in FORMULAS), *NON_FORMULAS, "")]
    assert rows == [["'=name", "number"], *expected, *expected]
    pd.testing.assert_frame_equal(frame, original_frame)


def test_writing_to_stdout_bypasses_its_encoding_and_newline_translation(monkeypatch):
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="ascii", newline="\r\n")
    monkeypatch.setattr(sys, "stdout", stdout)
    monkeypatch.setattr(os, "linesep", "\r\n")
    write_table([pd.DataFrame([["sí", 1]], columns=["a", "a"])], None)
    assert stdout.buffer.getvalue() == "a,a\r\nsí,1\r\n".encode()


def test_workbook_stores_text_unchanged_in_string_cells(tmp_path):
    texts = [*FORMULAS, *NON_FORMULAS, *SPECIAL_TEXTS]
    path = tmp_path / "table.xlsx"
    frame = pd.DataFrame({"=name": pd.Categorical(texts), "id": 2**60 + 1, "score": -0.25, "flag": True})
    write_table([frame[:3], frame[3:]], path)
    expected = [[text, str(2**60 + 1), -0.25, True] for text in texts]
    with CalamineWorkbook.from_path(path) as workbook:
        assert workbook.get_sheet_by_index(0, load_merged_cells=False).to_python() == [list(frame.columns), *expected]
    assert {cell.data_type for cell in openpyxl.load_workbook(path).active["A"]} == {"s"}


@pytest.mark.parametrize("limit_name", list(typed.EXCEL_LIMITS))
def test_workbook_over_a_limit_is_rejected_and_the_old_file_is_kept(tmp_path, monkeypatch, limit_name):
    frame = pd.DataFrame("abc", index=range(2), columns=list("xyz"))
    path = tmp_path / "table.xlsx"
    monkeypatch.setitem(typed.EXCEL_LIMITS, limit_name, 3)
    write_table([frame], path)
    content = path.read_bytes()
    monkeypatch.setitem(typed.EXCEL_LIMITS, limit_name, 2)
    with pytest.raises(AutoMLError, match=f"limit of 2 {limit_name}"):
        write_table([frame], path)
    assert path.read_bytes() == content


def test_json_lines_stores_each_value_exactly(tmp_path):
    frame = pd.DataFrame(
        {
            "text": ["=1+1", None],
            "id": pd.array([2**60 + 1, None], "int64[pyarrow]"),
            "score": [0.1 + 0.2, np.nan],
            "upper": [np.inf, 1.0],
            "time": pd.to_datetime(["2024-01-31 08:00Z", None]),
            "price": [Decimal("1.10"), None],
            "series": [np.array([1.0, np.nan]), None],
        }
    )
    write_table([frame[:1], frame[1:]], path := tmp_path / "table.jsonl")
    first_row, second_row = map(json.loads, path.read_text().splitlines())
    assert list(first_row.values()) == [
        "=1+1",
        2**60 + 1,
        0.1 + 0.2,
        "inf",
        "2024-01-31T08:00:00+00:00",
        "1.10",
        [1, None],
    ]
    assert second_row == dict.fromkeys(frame.columns) | {"upper": 1.0}


@pytest.mark.parametrize(
    ("suffix", "read_table"),
    [(".csv", pd.read_csv), (".parquet", pd.read_parquet), (".xlsx", partial(pd.read_excel, engine="openpyxl"))],
)
def test_table_is_written_to_a_fifo(tmp_path, suffix, read_table):
    os.mkfifo(path := tmp_path / f"table{suffix}")
    frame = pd.DataFrame({"name": ["a", "b"], "count": [1, 2]})
    with ThreadPoolExecutor() as executor:
        content_future = executor.submit(path.read_bytes)
        write_table([frame], path)
    pd.testing.assert_frame_equal(read_table(io.BytesIO(content_future.result())), frame)
