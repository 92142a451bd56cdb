import sqlite3
from contextlib import closing

import pandas as pd

import automl
from automl.active_learning.pool import Pool
from automl.data.raw_table import as_raw_table


def test_project_reopens_its_pool_with_the_original_encoding(tmp_path):
    pool_path = tmp_path / "pool.csv"
    project_path = tmp_path / "project.db"
    pool_path.write_bytes("x,city\n1,Омск\n2,Тула\n".encode("cp1251"))
    learner = automl.ActiveLearner(automl.Dataset(pool_path, encoding="cp1251"), project=project_path, store=None)
    learner.teach([1], ["a"])
    assert automl.ActiveLearner.open(project_path, store=None).rows([1])["city"].tolist() == ["Тула"]


def test_project_of_the_first_release_keeps_its_row_ids(tmp_path):
    pool_path = tmp_path / "pool.csv"
    project_path = tmp_path / "project.db"
    pool_path.write_text("x,city\n1,Bern\nx,city\n2,Oslo\n")
    pool_with_repeated_header = pd.DataFrame({"x": ["1", "x", "2"], "city": ["Bern", "city", "Oslo"]})
    automl.ActiveLearner(pool_with_repeated_header, project=project_path, store=None).teach([2], ["a"])
    with closing(sqlite3.connect(project_path)) as connection, connection:
        connection.execute("DELETE FROM settings WHERE name = 'reading'")  # release 0.1.0 did not store it
    assert len(Pool(automl.Dataset(as_raw_table(pool_path)))) == 2
    for _ in range(2):  # the first iteration stores the read options, and the second uses them
        learner = automl.ActiveLearner(pool_path, project=project_path, store=None)
        assert learner.rows([2])["city"].tolist() == ["Oslo"]
