import io
import json
import re
import subprocess
import sys
import warnings
from contextlib import chdir
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import automl
from automl.cli import app, main
from tests.tables import make_churn_table

DATASET_NAME = "[b]shops"  # Rich would interpret [b] as markup


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cli")
    row_indices = np.arange(300)
    row_ids = [f"{index:04}" for index in row_indices]
    table = make_churn_table().assign(id=row_ids, shop=row_indices % 40, weight=1 + row_indices % 2)
    table.to_csv(directory / "train.csv", index=False)
    return directory


@pytest.fixture(autouse=True)
def change_to_data_directory(data_directory, monkeypatch):
    monkeypatch.chdir(data_directory)


def run_command(*arguments):
    """Return the stdout of a command, which must succeed. Its warnings are ignored."""
    with warnings.catch_warnings(action="ignore", category=automl.AutoMLWarning):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def run_anchors_command(*arguments, store="anchors.db"):
    return run_command("anchors", *arguments, "--store", store)


@pytest.fixture(scope="module")
def fit_output(data_directory):
    """Write model.automl and anchors.db, and return the stdout of the fit."""
    roles = "--target churned --groups shop --time joined --weights weight --positive no --kind visits=category"
    options = f"--cv 2 --max-trials 3 --n-jobs 2 --store anchors.db --no-shipped --name {DATASET_NAME}"
    with chdir(data_directory):
        return run_command("fit", "train.csv", *roles.split(), *options.split())


@pytest.fixture
def new_rows(data_directory):
    """Write new.csv and return its rows. A spreadsheet would evaluate some of the ids as formulas."""
    rows = make_churn_table(4, seed=1).drop(columns="churned").assign(id=["007", "=1+1", "-5", "@x"])
    rows.to_csv(data_directory / "new.csv", sep=";", decimal=",", index=False)
    return rows


@pytest.mark.slow
@pytest.mark.usefixtures("fit_output")
class TestAfterFit:
    def test_fit_prints_the_inferred_task_and_the_score(self, fit_output):
        assert "binary, target churned, positive class no" in fit_output
        assert "category columns: 3" in fit_output
        assert "ignored as row identifiers (give them a kind to keep them): 'id'" in fit_output
        assert re.search(
            r"roc_auc 0\.[89]\d* \(95% interval .*\) on 2 folds by time and group; the baseline scores 0\.5\b",
            fit_output,
        )
        assert re.search(r"Best pipeline .* > refit", fit_output)

    def test_predict_matches_the_python_api(self, new_rows):
        predictions = pd.read_csv(io.StringIO(run_command("predict", "model.automl", "new.csv", "--proba")))
        model = automl.load("model.automl")
        assert predictions["churned"].tolist() == model.predict(new_rows).tolist()
        np.testing.assert_allclose(predictions[["p(no)", "p(yes)"]], model.predict_proba(new_rows))

    def test_predict_escapes_formulas_in_csv_but_not_in_parquet(self, new_rows):
        csv_text = run_command("predict", "model.automl", "new.csv", "--keep", "id")
        assert pd.read_csv(io.StringIO(csv_text), dtype={"id": str})["id"].tolist() == ["007", "'=1+1", "-5", "'@x"]
        run_command("predict", "model.automl", "new.csv", "--keep", "id", "-o", "predictions.parquet")
        assert pd.read_parquet("predictions.parquet")["id"].tolist() == new_rows["id"].tolist()

    def test_anchors_queries_print_tables(self, fit_output):
        _, run_line = run_anchors_command("runs").splitlines()
        assert DATASET_NAME in run_line
        assert run_anchors_command("show", run_line[:6]).count("default") == 3
        [best_pipeline] = re.findall(r"Best pipeline +(.*\S)", fit_output)
        assert best_pipeline in run_anchors_command("best", DATASET_NAME).splitlines()[1]
        assert run_anchors_command("sql", "SELECT count(*) AS n FROM anchors").split() == ["n", "3"]

    def test_anchors_queries_print_json(self):
        [run] = json.loads(run_anchors_command("runs", "--json"))
        lineage = json.loads(run_anchors_command("lineage", run["run"], "--json"))
        assert [trial["origin"] for trial in lineage] == ["default"]
        similar_datasets = json.loads(run_anchors_command("similar", DATASET_NAME, "--json"))
        assert {dataset["shipped"] for dataset in similar_datasets} == {True}

    def test_anchors_queries_print_csv(self):
        components = pd.read_csv(io.StringIO(run_anchors_command("components", "--csv")))
        assert components.query("stage == 'model'")["weight"].sum() == pytest.approx(1)
        assert run_anchors_command("sql", "SELECT '=1+1' AS text", "--csv").split() == ["text", "'=1+1"]

    def test_anchors_suggest_lists_stored_and_default_pipelines(self):
        pipelines = json.loads(run_anchors_command("suggest", "train.csv", "-t", "churned", "--json"))
        assert {f"anchor from {DATASET_NAME}", "default"} <= {pipeline["origin"] for pipeline in pipelines}

    def test_anchors_merge_and_forget_print_their_counts(self, tmp_path):
        store = tmp_path / "merged.db"
        merge_output = run_anchors_command("merge", "anchors.db", "anchors.db", store=store)
        assert merge_output.splitlines() == ["anchors.db: 3 new trials", "anchors.db: 0 new trials"]
        assert run_anchors_command("forget", "--dataset", DATASET_NAME, store=store).strip() == "Runs deleted: 1"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit missing.csv --target x", "there is no file missing.csv"),
        ("fit train.csv --target churn", "Did you mean 'churned'?"),
        ("fit train.csv --target churned --metric acuracy", "Did you mean 'accuracy'?"),
        ("fit train.csv --target churned --kind visits", "--kind must be COLUMN=KIND, not 'visits'"),
        ("fit train.csv --target churned -o train.csv", "also an input"),
        ("fit train.csv --target churned -o missing/model.automl", "cannot be written"),
        ("fit train.csv --target churned --predict-ms 0", "predict_ms must be a positive"),
        ("predict train.csv train.csv", "not a model file"),
        ("anchors suggest train.csv --target churn", "Did you mean 'churned'?"),
        ("anchors sql SELEC", "syntax error"),
    ],
)
def test_user_error_prints_one_line_and_exits_with_1(command, message, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["automl", *command.split()])
    # `main` must not change the process-wide state of the test run.
    monkeypatch.setattr("automl.cli.signal", Mock())
    monkeypatch.setattr("automl.cli.gc", Mock())
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    with pytest.raises(SystemExit) as exit_info:
        main()
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert exit_info.value.code == 1


@pytest.mark.slow
def test_installed_script_prints_an_error_without_a_traceback():
    command = [Path(sys.executable).with_name("automl"), "anchors", "sql", "SELEC"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    [line] = process.stderr.splitlines()
    assert line.startswith("Error: ")
    assert process.returncode == 1
