"""Labeling through spreadsheets."""

import pandas as pd
import pytest
from typer.testing import CliRunner

import automl
from automl.active_learning.sheets import import_sheet
from automl.cli import app
from tests.tables import make_churn_table


def run_label_command(*arguments):
    return CliRunner().invoke(app, ["label", *map(str, arguments)], catch_exceptions=False).output


@pytest.mark.slow
def test_label_commands_run_a_complete_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pool = make_churn_table(150).assign(label="=1+1")
    true_labels = pool.pop("churned")
    pool.to_csv("pool.csv", index=False)
    run_label_command("start", "project.db", "pool.csv", "--kind", "label=category", "--class", "yes", "--class", "no")
    with pytest.warns(automl.AutoMLWarning, match="Escaped 40 cells"):
        run_label_command("next", "project.db", "-n", 40, "-o", "sheet.csv")
    sheet = pd.read_csv("sheet.csv")
    assert set(sheet["label (pool)"]) == {"'=1+1"}

    sheet["label"] = [*true_labels[sheet["id"]].str.upper()[:35], " Skip", *[""] * 4]
    sheet.to_csv("sheet.csv", index=False, sep=";")
    with pytest.raises(automl.AutoMLError, match="Choose a new path"):
        run_label_command("next", "project.db", "-o", "sheet.csv")
    assert "36 new or changed answers; 4 rows are pending" in run_label_command("import", "project.db", "sheet.csv")

    flipped_label = "no" if sheet["label"][0] == "YES" else "yes"
    sheet[:1].assign(label=flipped_label).to_csv("correction.csv", index=False)
    assert "1 new" in run_label_command("import", "project.db", "correction.csv")
    assert "0 new" in run_label_command("import", "project.db", "sheet.csv")
    run_label_command("undo", "project.db")
    assert "35 labeled" in run_label_command("status", "project.db")

    with pytest.warns(automl.AutoMLWarning, match="Escaped 150 cells"):
        run_label_command("finish", "project.db", "--time-budget", 4)
    output = pd.read_csv("labels.csv")
    predictions = automl.load("model.automl").predict("pool.csv")
    assert (output["label"] == true_labels)[output["source"] == "given"].tolist() == [True] * 35
    assert (output["label"] == predictions)[output["source"] == "predicted"].all()


@pytest.fixture
def learner():
    return automl.ActiveLearner(make_churn_table(20).assign(label=""))


def import_cp1252_sheet(learner, text, directory):
    (directory / "sheet.csv").write_bytes(text.encode("cp1252"))
    import_sheet(learner, directory / "sheet.csv", new_classes=False)


def test_sheet_labels_match_declared_classes_regardless_of_case_and_encoding(learner, tmp_path):
    learner.declare(["y", "não", "skip"])
    import_cp1252_sheet(learner, "id;label\n0;Y\n1;não\n2;skip\n3;?\n", tmp_path)
    assert learner.labels.tolist() == ["y", "não", "skip"]


def test_empty_label_column_is_not_a_feature(learner):
    assert learner.rows([0]).columns.tolist() == make_churn_table().columns.tolist()


def test_numeric_sheet_rejects_text_but_accepts_a_missing_value(learner, tmp_path):
    numeric_lines = "".join(f"{index},{100 * index}\n" for index in range(6))
    with pytest.raises(automl.DataError, match="numbers, not 'lots'"):
        import_cp1252_sheet(learner, f"id,label\n{numeric_lines}6,lots\n", tmp_path)
    import_cp1252_sheet(learner, f"id,label\n{numeric_lines}6,n/a\n", tmp_path)
    assert learner.labels.tolist() == list(range(0, 600, 100))
