"""Tests of the code blocks, commands and links in the documentation, and of the examples."""

import re
import runpy
import shlex
import sys
from pathlib import Path
from unittest.mock import create_autospec

import numpy as np
import pandas as pd
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import automl
from automl.cli import app
from automl.search.budget import Budget
from docs import generate_api
from docs.generate_tutorial import update_output_blocks
from search_spaces import SearchSpace
from tests.tables import make_churn_table, make_linear_data

ROOT = Path(__file__).parents[1]
PAGE_PATHS = {path.name: path for path in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]}
SEPARATELY_TESTED_PAGES = {"cluster.md", "discovery.md", "labelling.md", "media.md"}


def read_page(page_name):
    return PAGE_PATHS[page_name].read_text(encoding="utf-8")


def list_code_blocks(page_name, language):
    return re.findall(rf"```{language}\n(.*?)```", read_page(page_name), re.DOTALL)


def run_python_blocks(page_name, **variables):
    """Run the page's Python blocks in one namespace that is initialized with `variables`."""
    variables["__name__"] = "__main__"
    for block in list_code_blocks(page_name, "python"):
        exec(block, variables)


def run_example(name):
    return runpy.run_path(ROOT / "examples" / f"{name}.py")


def list_heading_fragments(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def single_trial_budget(monkeypatch):
    monkeypatch.setattr("automl.api.Budget", lambda time_budget, max_trials: Budget(None, 1))


@pytest.fixture
def table_files(working_directory):
    """Write the CSV files that the guides assume."""
    customers = make_churn_table(120)
    customers.to_csv("customers.csv", index=False)
    make_churn_table(20, seed=1).to_csv("new_customers.csv", index=False)
    make_churn_table(40, seed=2).to_csv("validation.csv", index=False)
    visits = customers.rename(columns={"churned": "readmitted", "city": "patient", "joined": "date", "plan": "ward"})
    visits.to_csv("visits.csv", index=False)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:no pipeline predicts a row in")  # this warning depends on the machine's load
@pytest.mark.parametrize(
    "page_name",
    [name for name in sorted(PAGE_PATHS.keys() - SEPARATELY_TESTED_PAGES) if list_code_blocks(name, "python")],
)
def test_python_blocks_run(page_name, table_files):
    run_python_blocks(page_name)


@pytest.mark.slow
@pytest.mark.extra
def test_cluster_guide_runs(table_files):
    from tests.clusters import start_cluster

    with start_cluster(1) as client:
        run_python_blocks("cluster.md", client=client)


@pytest.mark.slow
@pytest.mark.extra
def test_discovery_guide_runs(monkeypatch):
    from search_spaces.programs.estimators import DiscoveredRegressor

    # The mock checks the arguments. The real search would spend most of a minute compiling.
    monkeypatch.setattr(automl, "discover", create_autospec(automl.discover, return_value=DiscoveredRegressor()))
    features, targets = make_linear_data()
    run_python_blocks("discovery.md", X=features, y=targets)


@pytest.mark.slow
def test_labeling_guide_runs():
    pool, _ = make_linear_data()
    run_python_blocks("labelling.md", pool=pool, labels=np.arange(20) % 2, new_rows=pool[:5])


@pytest.mark.slow
@pytest.mark.extra
def test_media_guide_runs():
    from tests import media

    pd.DataFrame({"review": media.make_reviews(), "recommended": media.make_labels(80)}).to_csv(
        "reviews.csv", index=False
    )
    media.write_files(Path("photos"), "image")
    encoder = SearchSpace()["minilm"]
    Path("legal-bert").symlink_to(encoder.build(encoder.default, None).encoders[0].directory)
    run_python_blocks("media.md", signals=media.make_sine_series(), labels=media.make_labels(40))


@pytest.mark.slow
def test_readme_shell_example_writes_predictions():
    [block] = [block for block in list_code_blocks("README.md", "sh") if "automl fit" in block]
    for program, *arguments in map(shlex.split, block.splitlines()):
        if program == "python":
            exec(arguments[-1], {})
        else:
            result = CliRunner().invoke(app, arguments)
            assert result.exit_code == 0, result.output
    assert len(pd.read_csv("predictions.csv")) == len(pd.read_csv("wine.csv"))


def test_documented_commands_parse():
    lines = [line for name in PAGE_PATHS for block in list_code_blocks(name, "sh") for line in block.splitlines()]
    argument_lists = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("automl ")]
    assert len(argument_lists) > 15
    for arguments in argument_lists:
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context("automl", arguments)


@pytest.mark.parametrize("page_name", sorted(PAGE_PATHS))
def test_links_resolve_to_files_and_headings(page_name):
    for relative_path, fragment in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(page_name)):
        linked_path = PAGE_PATHS[page_name].parent / (relative_path or page_name)
        assert linked_path.exists()
        if fragment:
            assert fragment in list_heading_fragments(linked_path)


def test_readme_links_to_every_page():
    readme = read_page("README.md")
    assert [path.name for path in (ROOT / "docs").glob("*.md") if f"(docs/{path.name})" not in readme] == []


def test_tutorial_generator_replaces_stale_output():
    code_blocks = "```python\nvalue = 2\n```\n\n```python\nprint(value)\n```\n"
    assert update_output_blocks(f"{code_blocks}\n```text\n1\n```\n") == f"{code_blocks}\n```text\n2\n```\n"


@pytest.mark.slow
def test_api_reference_is_up_to_date():
    assert read_page("api.md") == generate_api.render_page(), "docs/api.md is out of date. Run `make docs`."


@pytest.mark.slow
def test_public_names_and_parameters_are_documented():
    assert generate_api.list_undocumented_names() == []


def test_api_reference_lists_every_export():
    assert {f"automl.{name}" for name in automl.__all__} <= set(generate_api.iter_public_names())


@pytest.mark.slow
def test_churn_example_predicts_unseen_month():
    assert run_example("churn")["scores"]["roc_auc"] > 0.8


@pytest.mark.slow
def test_batch_example_stores_anchors_of_finished_jobs():
    variables = run_example("night")
    assert list(variables["summary"]["state"]) == ["finished", "finished"]
    assert not variables["best_pipelines"].empty


@pytest.mark.slow
def test_labeling_example_labels_pool_accurately(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)  # as in the base install, which needs no encoder
    assert run_example("labelling")["accuracy"] > 0.95
