import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import automl
from automl.cli import app
from tests import media
from tests.browsers import launch_browser
from tests.tables import fit_small_model, make_churn_table

MARKUP = "<b>$x^$ 日本</b>"
TABLE = make_churn_table().rename(columns={"spend": MARKUP})
TEXT_TABLE = pd.DataFrame({MARKUP: media.make_reviews(), "label": media.make_labels(80)})


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.mark.slow
@pytest.mark.extra
@pytest.mark.parametrize(
    ("table", "options", "expected_heading"),
    [
        pytest.param(TABLE.replace("yes", MARKUP), {"target": "churned"}, "Confusion matrix", id="binary"),
        pytest.param(TABLE, {"target": "plan"}, "Calibration", id="multiclass"),
        pytest.param(TABLE, {"target": "visits", "task": "regression"}, "Residuals", id="regression"),
        pytest.param(TEXT_TABLE, {"target": "label"}, "Precision and recall", id="text"),
    ],
)
def test_report_is_self_contained_and_escapes_markup(table, options, expected_heading, browser, tmp_path):
    path = tmp_path / "report.html"
    model = fit_small_model(table, cv=2, **options)
    model.report(path)
    requested_urls = []
    console_messages = []
    page = browser.new_page()
    page.on("request", lambda request: requested_urls.append(request.url))
    page.on("console", lambda message: console_messages.append(message.text))
    page.goto(path.as_uri())
    assert requested_urls == [path.as_uri()]
    assert console_messages == []
    assert MARKUP in page.locator("td.name").all_inner_texts()
    assert expected_heading in page.locator("h3").all_inner_texts()
    assert page.locator("b").all_inner_texts()[0] == f"{model.validation_score:.4g}"
    assert page.locator("b").count() == 3
    assert "<b>" not in model._repr_html_()


def run_command(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.slow
def test_model_commands_work_on_a_saved_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report_path = tmp_path / "report.html"
    table = make_churn_table()
    table.assign(churned=np.where(table.index < 3, None, table["churned"])).to_csv("old.csv", index=False)
    make_churn_table(seed=1).replace({"plan": {"plus": "gold"}}).to_csv("new.csv", index=False)
    with pytest.warns(automl.AutoMLWarning, match="no target"):
        run_command("fit", "old.csv", "-t", "churned", "--max-trials", "1")

    run_command("report", "model.automl")
    assert "3 of 300 rows have no target" in report_path.read_text()
    assert "--data FILE" in report_path.read_text()
    run_command("report", "model.automl", "--data", "new.csv")
    assert "is shuffled" in report_path.read_text()

    assert float(run_command("evaluate", "model.automl", "new.csv").output.split()[1]) > 0.75
    assert run_command("check", "model.automl", "old.csv").exit_code == 0
    assert run_command("check", "model.automl", "new.csv").exit_code == 3
    predictions = run_command("predict", "model.automl", "new.csv", "--set", "0.9").output
    assert predictions.startswith("churned,may be(no),may be(yes)")
    run_command("refit", "model.automl", "new.csv", "-o", "refitted.automl")
    assert automl.load("refitted.automl").genomes == automl.load("model.automl").genomes
