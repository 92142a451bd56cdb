import pandas as pd
import pytest
from typer.testing import CliRunner

import automl
from automl.cli import app
from automl.data.chunks import iter_raw_tables
from automl.io import columnar, streams
from tests.tables import fit_small_model, make_churn_table

TABLE = make_churn_table(400).sort_values("joined", ignore_index=True).assign(note=['two\n"lines"; é', "one"] * 200)
WRITERS = {
    "t.csv": lambda path: TABLE.to_csv(path, index=False),
    "t.csv.gz": lambda path: TABLE.to_csv(path, index=False),
    "european.csv": lambda path: TABLE.to_csv(
        path, index=False, sep=";", decimal=",", date_format="%d/%m/%Y", encoding="utf-16"
    ),
    "t.jsonl": lambda path: TABLE.astype({"joined": str}).to_json(path, orient="records", lines=True),
    "t.parquet": TABLE.to_parquet,
}


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.automl"
    fit_small_model(TABLE, target="spend", n_jobs=1).save(path)
    return path


@pytest.fixture(autouse=True)
def use_small_chunks(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(columnar, "CHUNK_CELL_COUNT", 500)


def run_predict(*arguments):
    CliRunner().invoke(app, ["predict", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.slow
def test_chunked_predictions_equal_in_memory_predictions(name, model_path, tmp_path):
    WRITERS[name](tmp_path / name)
    assert len(list(iter_raw_tables(automl.Dataset(tmp_path / name), automl.load(model_path).description.schema))) > 5
    for output_name, read_table in (("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)):
        run_predict(model_path, tmp_path / name, "-o", tmp_path / output_name, "--interval", 0.8, "--keep", "note")
        expected = TABLE[["note"]].join(automl.load(model_path).predict_frame(TABLE, interval=0.8))
        pd.testing.assert_frame_equal(read_table(tmp_path / output_name).astype({"note": str}), expected, rtol=1e-4)


def test_malformed_last_row_is_reported_and_the_old_output_is_kept(model_path, tmp_path):
    (tmp_path / "t.csv").write_text(TABLE.to_csv(index=False) + "1,2\n")
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(automl.DataError, match=r"row 401 of t\.csv has 2 cells"):
        run_predict(model_path, tmp_path / "t.csv", "-o", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "old"


def test_date_order_of_the_first_chunk_applies_to_the_whole_file(model_path, tmp_path):
    dates = ["25/12/2021"] + ["01/02/2021"] * 399
    TABLE.assign(joined=dates).to_csv(tmp_path / "t.csv", index=False)
    run_predict(model_path, tmp_path / "t.csv", "-o", tmp_path / "out.csv")
    expected = automl.load(model_path).predict(TABLE.assign(joined=pd.to_datetime(dates, dayfirst=True)))
    pd.testing.assert_series_equal(
        pd.read_csv(tmp_path / "out.csv")["spend"], pd.Series(expected, name="spend", dtype=float), rtol=1e-4
    )
    TABLE.assign(joined=[*dates[:-1], "12/25/2021"]).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(automl.DataError, match="'12/25/2021', which contradicts the date order"):
        run_predict(model_path, tmp_path / "t.csv", "-o", tmp_path / "out.csv")


def test_predict_command_accepts_a_sheet_and_an_encoding(model_path, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        TABLE[:30].to_excel(writer, sheet_name="old", index=False)
        TABLE[:5].to_excel(writer, sheet_name="new", index=False)
    TABLE[:5].to_csv(tmp_path / "t.csv", index=False, encoding="cp850")
    for name, *option in [("t.xlsx", "--sheet", "new"), ("t.csv", "--encoding", "cp850")]:
        run_predict(model_path, tmp_path / name, "-o", tmp_path / "out.csv", "--keep", "note", *option)
        assert pd.read_csv(tmp_path / "out.csv")["note"].tolist() == TABLE["note"][:5].tolist()


@pytest.mark.parametrize("line_end", ["\n", ",\n"])
def test_headerless_columns_are_matched_by_position_with_and_without_chunks(line_end, model_path, tmp_path):
    features = TABLE.drop(columns=["spend"]).assign(note="one", age=float("nan"))
    (tmp_path / "t.csv").write_text(features.to_csv(index=False, header=False).replace("\n", line_end), "utf-8")
    run_predict(model_path, tmp_path / "t.csv", "-o", tmp_path / "out.csv")
    expected = pytest.approx(automl.load(model_path).predict(features), rel=1e-4)
    assert pd.read_csv(tmp_path / "out.csv")["spend"].to_numpy() == expected
    assert automl.load(model_path).predict(tmp_path / "t.csv") == expected
