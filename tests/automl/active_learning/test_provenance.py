import numpy as np
import pandas as pd
import pytest

import automl
from automl.active_learning.provenance import PROJECT_COLUMN
from automl.active_learning.sheets import create_sheet, import_sheet
from automl.writing.tables import write_table
from tests.tables import make_churn_table

LABELS = ["yes", "no"] * 3


def make_pool(seed=0):
    pool = make_churn_table(40, seed).drop(columns="churned")
    ratios = np.random.default_rng(seed).normal(size=40)
    return pool.assign(
        code=[f"{index:05}" for index in range(40)], ratio=ratios, active=True, note="=1+1", country="Côte"
    )


def make_learner(pool, seed=0):
    return automl.ActiveLearner(pool, strategy="random", store=None, seed=seed)


def export_sheet(learner, has_project_id):
    sheet = create_sheet(learner, learner.query(len(LABELS))).assign(label=LABELS)
    return sheet if has_project_id else sheet.drop(columns=PROJECT_COLUMN)


def write_and_import_sheet(learner, sheet, directory, **csv_options):
    path = directory / "sheet.csv"
    sheet.to_csv(path, index=False, **csv_options)
    import_sheet(learner, path, new_classes=False)
    return learner.labels.to_dict()


@pytest.mark.parametrize(
    ("other_pool", "other_seed", "has_project_id", "message"),
    [
        (make_pool(), 0, True, "its column 'automl project' contains"),
        (make_pool(), 1, False, "has not asked for those rows"),
        (make_pool(1), 0, False, "differs from the pool's rows"),
        (make_pool().add_prefix("other "), 0, False, "has none of its columns"),
        (make_pool()[["city"]].add_prefix("other "), 1, False, "has not asked for those rows"),
    ],
)
def test_sheet_of_another_project_is_rejected(tmp_path, other_pool, other_seed, has_project_id, message):
    learner = make_learner(make_pool())
    learner.query(len(LABELS))  # with the same seed, both projects query the same ids
    sheet = export_sheet(make_learner(other_pool, other_seed), has_project_id)
    with pytest.raises(automl.DataError, match=message):
        write_and_import_sheet(learner, sheet, tmp_path)
    assert learner.labels.empty


@pytest.mark.parametrize("has_project_id", [True, False])
def test_exported_sheet_is_imported_after_a_spreadsheet_reformats_it(tmp_path, has_project_id):
    learner = make_learner(make_pool())
    sheet = export_sheet(learner, has_project_id).sort_values("id")
    sheet = sheet.assign(
        spend=sheet["spend"].map("{:,.0f}".format),
        plan=sheet["plan"].str.encode("utf-8").str.decode("cp1252"),
        joined=sheet["joined"].dt.strftime("%d-%b-%y"),
        code=sheet["code"].astype(int),
        ratio=sheet["ratio"].round(3),
        active="WAHR",
        note="'=1+1",
        country="Co\u0302te",
        comment="checked",
    )
    labels = write_and_import_sheet(learner, sheet, tmp_path, sep=";", decimal=",")
    assert labels == dict(zip(sheet["id"], sheet["label"], strict=True))


@pytest.mark.parametrize("suffix", [".xlsx", ".jsonl", ".parquet"])
def test_exported_sheet_is_imported_from_each_typed_format(tmp_path, suffix):
    learner = make_learner(make_pool())
    write_table([export_sheet(learner, has_project_id=True)], path := tmp_path / f"sheet{suffix}")
    import_sheet(learner, path, new_classes=False)
    assert learner.labels.tolist() == LABELS


@pytest.mark.parametrize("columns", [[], ["city"], ["comment"]])
def test_manually_written_sheet_labels_rows_that_were_never_queried(tmp_path, columns):
    pool = make_pool()
    extra_columns = pool.head(6).assign(comment=pd.Series(["unsure"]))[columns]
    sheet = pd.DataFrame({"id": range(6), "label": LABELS}).join(extra_columns)
    assert write_and_import_sheet(make_learner(pool), sheet, tmp_path) == dict(enumerate(LABELS))
