import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import automl
from anchors import RunStatus, Store
from automl.cli import app
from tests.stores import record_scores
from tests.tables import fit_small_model, make_linear_data

X, Y = make_linear_data(60, 2)
TABLE = pd.DataFrame(X, columns=["a", "b"]).assign(target=["sí" if value > 0 else "no" for value in Y])


@pytest.fixture(scope="module")
def model():
    return fit_small_model(TABLE, max_trials=1, only=["linear"], cv=2)


@pytest.fixture(autouse=True)
def write_input_files(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("old.automl")
    for name in ("train.csv", "valid.csv"):
        TABLE.to_csv(name, index=False)
    Path("symbolic.csv").symlink_to("train.csv")
    Path("hard.csv").hardlink_to("train.csv")
    Path("texts/spam").mkdir(parents=True)
    for name in ("texts/spam/1.txt", "photo.png"):
        Path(name).write_text("content")
    Path("linked.txt").hardlink_to("texts/spam/1.txt")
    record_scores(Store("team.db"), [0.7])
    automl.ActiveLearner("train.csv", project="labels.db")


def run_command(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.name != "labels.db"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit train.csv --store team.db -o team.db", "also an input"),
        ("fit train.csv --store new.db --report texts/../new.db", "also an input"),
        ("fit train.csv -o default/anchors.db", "default anchor store"),
        ("fit train.csv --cv valid.csv -o valid.csv", "also an input"),
        ("fit train.csv -o symbolic.csv", "also an input"),
        ("fit train.csv -o hard.csv", "also an input"),
        ("fit train.csv -o same --report ./same", "another output"),
        ("fit train.csv -o labels.db", "is a database"),
        ("fit train.csv -o photo.png", "media file"),
        ("fit texts -o texts/spam/1.txt", "also an input"),
        ("predict old.automl texts -o linked.txt", "also an input"),
        ("predict old.automl train.csv -o team.db", "is a database"),
        ("report old.automl -o old.automl", "also an input"),
        ("refit old.automl train.csv -o team.db", "is a database"),
        ("discover linear --store new.db -o new.db", "also an input"),
        ("label start default/anchors.db train.csv", "default anchor store"),
        ("label finish labels.db -o symbolic.csv", "also an input"),
        ("label finish labels.db -o all.csv --labels all.csv", "another output"),
    ],
)
def test_protected_output_is_rejected_before_anything_is_written(command, message):
    original_files = read_files()
    with pytest.raises(automl.AutoMLError, match=message):
        run_command(command)
    assert read_files() == original_files


def stub_fit(monkeypatch, model, status):
    stub_model = automl.load("old.automl")
    stub_model.description = replace(stub_model.description, summary=replace(model.summary, status=status))
    labels = pd.DataFrame({"label": ["no"]})
    monkeypatch.setattr(automl, "fit", lambda *_, **__: stub_model)
    monkeypatch.setattr(automl.Model, "refit", lambda *_, **__: stub_model)
    monkeypatch.setattr(automl.ActiveLearner, "finish", lambda *_: (stub_model, labels))


@pytest.mark.parametrize("command", ["fit train.csv", "refit old.automl train.csv", "label finish labels.db"])
@pytest.mark.parametrize(("status", "exit_status"), list(zip(RunStatus, (0, 4, 5), strict=True)))
def test_exit_status_matches_the_run_status(model, monkeypatch, command, status, exit_status):
    stub_fit(monkeypatch, model, status)
    assert run_command(f"{command} -o new.automl").exit_code == exit_status
    assert automl.load("new.automl").summary.status == status


def test_earlier_output_inside_an_input_directory_is_replaced(model, monkeypatch):
    stub_fit(monkeypatch, model, RunStatus.FINISHED)
    Path("texts/model.automl").touch()
    assert run_command("fit texts -o texts/model.automl").exit_code == 0
    assert automl.load("texts/model.automl").summary.run == model.summary.run


@pytest.mark.slow
def test_fallback_is_stored_and_does_not_replace_the_existing_model():
    original_bytes = Path("old.automl").read_bytes()
    with pytest.warns(automl.AutoMLWarning, match="too short"):
        result = run_command("fit train.csv --time-budget 0.001 --n-jobs 1 --no-shipped --store team.db -o old.automl")
    assert (result.exit_code, Path("old.automl").read_bytes()) == (5, original_bytes)
    assert automl.load("old.fallback.automl").summary.status == "fallback"
    assert run_command("anchors runs --store team.db").stdout.splitlines()[1].split()[-1] == "fallback"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "expected"),
    [("predict old.automl train.csv", "sí\n".encode()), ("anchors sql SELECT(char(237))", b"\\xed")],
)
def test_ascii_locale_prints_csv_as_utf8_and_tables_with_escapes(command, expected):
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert expected in subprocess.check_output([sys.executable, "-m", "automl", *command.split()], env=environment)


def test_predict_writes_every_row_and_exits_with_3_if_a_prediction_is_missing(monkeypatch):
    predictions = pd.DataFrame({"target": [None, *["no"] * 59]})
    monkeypatch.setattr(automl.Model, "predict_frame", lambda *_, **__: predictions)
    assert run_command("predict old.automl train.csv -o scored.jsonl").exit_code == 3
    assert Path("scored.jsonl").read_text().splitlines() == ['{"target": null}', *['{"target": "no"}'] * 59]


def test_report_method_rejects_its_dataset_as_the_output_path(model):
    TABLE.to_parquet("rows.parquet")
    with pytest.raises(automl.AutoMLError, match="also an input"):
        model.report("rows.parquet", automl.Dataset("rows.parquet"))
