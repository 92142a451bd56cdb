"""A file is encoded like the equivalent DataFrame, regardless of its format and dialect."""

import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import automl
from automl import AutoMLWarning, DataError, fitting
from automl.data.raw_table import as_raw_table
from tests.tables import make_churn_table, make_training_data

TABLE = make_churn_table(80)
REFERENCE = make_training_data(TABLE, target="churned")


def format_csv(table=TABLE, **options):
    return table.to_csv(index=False, **options)


def format_columns(**columns):
    return format_csv(
        TABLE.assign(**{name: TABLE[name].map(formatter, na_action="ignore") for name, formatter in columns.items()})
    )


def uppercase_some_cells(column):
    return TABLE[column].where(np.arange(80) % 9 != 8, " " + TABLE[column].str.upper() + " ")


FILE_CONTENTS = {
    "default": format_csv().encode(),
    "tabs": format_csv(sep="\t").encode(),
    "pipes": format_csv(sep="|").encode(),
    "German": format_csv(sep=";", decimal=",", date_format="%d.%m.%Y").encode(),
    "Windows": format_csv(lineterminator="\r\n").encode("cp1252"),
    "old Mac": format_csv(lineterminator="\r").encode(),
    "byte-order mark": format_csv().encode("utf-8-sig"),
    "UTF-16": format_csv(sep="\t").encode("utf-16"),
    "all quoted": format_csv(quoting=1).encode(),
    "title": f"Customers, by plan\n\n{format_csv()}".encode(),
    "Excel's title": f"Customers,,,,,,\n,,,,,,\n{format_csv()},,,,,,\n".encode(),
    "separator line": f"sep=;\n{format_csv(sep=';')}".encode(),
    "empty lines": format_csv().replace("\n", "\n\n").encode(),
    "trailing separators": format_csv().replace("\n", ",\n").encode(),
    "spaces": format_csv().replace(",", " , ").encode(),
    "index": TABLE.to_csv().encode(),
    "upper-case header": format_csv(TABLE.rename(columns=str.upper)).encode(),
    "letter case": format_csv(
        TABLE.assign(plan=uppercase_some_cells("plan"), churned=uppercase_some_cells("churned"))
    ).encode(),
    "decomposed accents": format_csv().replace("é", "e\u0301", 1).encode(),
    "thousands": format_columns(spend="{:,.2f}".format).encode(),
    "currency": format_columns(spend="${:,.2f}".format).encode(),
    "French": format_columns(spend=lambda value: f"{value:,.2f} €".replace(",", "\u202f").replace(".", ",")).encode(),
    **{
        f"missing as {marker}": format_csv(na_rep=marker).encode() for marker in ("NA", "n/a", "NULL", "#N/A", "?", "-")
    },
    **{
        f"dates as {date_format}": format_csv(date_format=date_format).encode()
        for date_format in (
            "%m/%d/%Y",
            "%d/%m/%Y",
            "%d/%m/%y",
            "%Y/%m/%d",
            "%d-%b-%Y",
            "%B %d, %Y",
            "%Y-%m-%dT%H:%M:%SZ",
        )
    },
}


def assert_matches_reference(data):
    training_data = make_training_data(data, target="churned")
    assert training_data.target.labels == ("no", "yes")
    np.testing.assert_array_equal(training_data.sample.y, REFERENCE.sample.y)
    np.testing.assert_array_equal(training_data.sample.table.to_matrix(), REFERENCE.sample.table.to_matrix())
    np.testing.assert_array_equal(
        REFERENCE.schema.encode(as_raw_table(data)).to_matrix(), REFERENCE.sample.table.to_matrix()
    )


@pytest.mark.parametrize("variant", FILE_CONTENTS)
def test_text_file_reads_like_the_dataframe(tmp_path, variant):
    (path := tmp_path / "customers.csv").write_bytes(FILE_CONTENTS[variant])
    assert_matches_reference(path)


@pytest.mark.parametrize(
    ("name", "write_file"),
    [
        ("t.parquet", TABLE.to_parquet),
        ("t.XLSX", lambda path: TABLE.to_excel(path, index=False, startrow=2, startcol=1, engine="openpyxl")),
        ("t.jsonl", lambda path: TABLE.to_json(path, orient="records", lines=True, date_format="iso")),
        ("t.csv.gz", lambda path: path.write_bytes(gzip.compress(format_csv().encode()))),
    ],
)
def test_other_file_formats_read_like_the_dataframe(tmp_path, name, write_file):
    write_file(tmp_path / name)
    assert_matches_reference(str(tmp_path / name))


@pytest.mark.parametrize(
    "table",
    [
        pl.from_pandas(TABLE),
        pa.Table.from_pandas(TABLE),
        TABLE.convert_dtypes(),
        TABLE.convert_dtypes(dtype_backend="pyarrow"),
        TABLE.astype({"plan": "category", "city": object, "churned": "category", "age": object}),
        TABLE.set_index(np.zeros(80, int)),
        TABLE.to_dict("records"),
    ],
    ids=["polars", "arrow", "nullable", "arrow dtypes", "categorical", "repeated index", "records"],
)
def test_other_table_types_read_like_the_dataframe(table):
    assert_matches_reference(table)


def test_empty_rows_are_dropped_with_a_warning(tmp_path):
    lines = format_csv().splitlines()
    (path := tmp_path / "t.csv").write_text("\n".join([*lines[:5], ",,,,,,", *lines[5:]]), encoding="utf-8")
    with pytest.warns(AutoMLWarning, match="1 empty rows"):
        assert_matches_reference(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"a,target\n", "has no rows"),
        ("t.csv", b"a,a,target\n1,2,3\n", "more than one column named 'a'"),
        ("t.csv", b"a,b,target\n1,2,3\n1,2,3\n4,5,6,7\n", "row 3 of t.csv has 4 cells"),
        ("t.csv", bytes(range(256)) * 9, "not text"),
        ("t.parquet", b"a,b\n", "cannot be read"),
        ("t.xlsx", b"a,b\n", "cannot be read"),
        ("t.jsonl", b'{"a": 1}\n{nope\n', "line 2 of t.jsonl"),
    ],
)
def test_invalid_file_is_rejected_with_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=message):
        make_training_data(tmp_path / name)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["TRUE", "false"], (False, True)),
        (["-1", "1"], (-1, 1)),
        (["01", "02"], ("01", "02")),
        (["+", "-"], ("+", "-")),
        (["A", "a"], ("A", "a")),
        (["None", "Mild"], ("Mild", "None")),
        (["NA", "DE", "FR", "US"], ("DE", "FR", "NA", "US")),
    ],
)
def test_label_type_is_inferred_from_the_text(tmp_path, texts, expected):
    pd.DataFrame({"x": np.arange(24) % 5, "target": np.resize(texts, 24)}).to_csv(tmp_path / "t.csv", index=False)
    labels = make_training_data(tmp_path / "t.csv").target.labels
    assert labels == expected
    assert type(labels[0]) is type(expected[0])


def test_model_reuses_the_training_encoding_and_reports_skipped_rows(tmp_path):
    table = TABLE.assign(plan=TABLE["plan"].map({"café": "кафе", "plus": "плюс", "basic": "база"}))
    (path := tmp_path / "t.csv").write_bytes((format_csv(table) + "Source: survey\n").encode("cp1251"))
    automl.fit(
        automl.Dataset(path, target="churned", encoding="cp1251"), time_budget=None, max_trials=1, n_jobs=1, store=None
    ).save(tmp_path / "m")
    model = automl.load(tmp_path / "m")
    assert "decoded as cp1251" in str(model)
    assert "'Source: survey'" in str(model)
    with pytest.warns(AutoMLWarning, match="'Source: survey'"):
        np.testing.assert_array_equal(model.predict_proba(path), model.predict_proba(table))


def test_headerless_columns_are_matched_by_position(tmp_path):
    (path := tmp_path / "t.csv").write_text(format_csv(TABLE.drop(columns="churned"), header=False), "utf-8")
    np.testing.assert_array_equal(
        REFERENCE.schema.encode(as_raw_table(path)).to_matrix(), REFERENCE.sample.table.to_matrix()
    )
    with pytest.raises(DataError, match=r"t\.csv \(which has no header\)"):
        make_training_data(path, target="churned")


def test_series_indexed_by_column_names_is_one_row():
    raw_table = REFERENCE.schema.load_rows(TABLE.astype(str).iloc[0].rename("a"))
    np.testing.assert_array_equal(
        REFERENCE.schema.encode(raw_table).to_matrix(), REFERENCE.sample.table.to_matrix()[:1]
    )


def test_dataframe_index_can_supply_a_column():
    raw_table = REFERENCE.schema.load_rows(TABLE.set_index("joined"))
    np.testing.assert_array_equal(REFERENCE.schema.encode(raw_table).to_matrix(), REFERENCE.sample.table.to_matrix())


def test_series_with_other_index_labels_is_one_column():
    schema = REFERENCE.schema
    texts = pd.Series(["a fine day", "a poor day"], index=["first", "second"])
    assert schema.load_rows(texts).frame["0"].tolist() == as_raw_table(texts).frame["0"].tolist() == texts.tolist()


def test_reading_a_large_file_before_starting_workers_gives_the_same_model(tmp_path, monkeypatch):
    (path := tmp_path / "t.csv").write_text(format_csv() + "Source: survey\n", "utf-8")
    settings = {"target": "churned", "time_budget": None, "max_trials": 1, "n_jobs": 1, "store": None}
    expected = automl.fit(path, **settings)
    monkeypatch.setattr(fitting, "LARGE_FILE_BYTES", 0)
    model = automl.fit(path, **settings)
    assert model.summary.notes == expected.summary.notes != ()
    np.testing.assert_array_equal(model.predict_proba(TABLE), expected.predict_proba(TABLE))
