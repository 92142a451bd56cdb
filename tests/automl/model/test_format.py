"""A model file contains no executable code, training rows or rare categories."""

import io
import json
import pickle
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

import automl
from automl.model.header_format import ATTRIBUTES
from search_spaces import Needs, SearchSpace, Stage, component
from tests.archives import read_members, replace_members
from tests.tables import fit_small_model, make_churn_table, make_linear_data


@pytest.fixture(scope="module")
def model():
    return fit_small_model(make_churn_table(), target="churned", max_trials=1, only=["linear"], cv=2)


@pytest.fixture
def model_path(model, tmp_path):
    model.save(tmp_path / "model.automl")
    return tmp_path / "model.automl"


def test_load_unpickles_nothing_and_the_json_is_strict(model, model_path, monkeypatch):
    for name in ("loads", "load", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    table = make_churn_table()
    np.testing.assert_array_equal(automl.load(model_path).predict_proba(table), model.predict_proba(table))
    members = read_members(model_path)
    assert {name.partition("/")[0] for name in members} == {"header.json", "predictor.json", "arrays"}
    for name in ("header.json", "predictor.json"):
        json.loads(members[name], parse_constant=pytest.fail)


def test_header_declares_every_persistent_field():
    undeclared_fields = {field.name for record in ATTRIBUTES for field in fields(record)}
    undeclared_fields -= {attribute for attributes in ATTRIBUTES.values() for attribute in attributes.values()}
    assert undeclared_fields == {"rejects_unknown"}


@pytest.mark.parametrize(
    ("member", "old_text", "new_text", "message"),
    [
        ("predictor.json", '"inverse_temperature"', '"temperature"', r"lacks the keys \['inverse_temperature'\]"),
        ("predictor.json", '"stack"', '"extra": 1, "stack"', r"unknown keys \['extra'\]"),
        ("predictor.json", '"linear", "version": 1', '"linear", "version": 2', "version 2 of the type 'linear'"),
        ("predictor.json", '{"array"', '{"pickle"', "untrusted key 'pickle'"),
        ("header.json", '"is_closed"', '"closed"', r"column lacks the keys \['is_closed'\]"),
        ("header.json", '"kind": "number"', '"kind": "ignore"', "cannot predict"),
    ],
)
def test_load_rejects_a_missing_unknown_or_inconsistent_key(model_path, member, old_text, new_text, message):
    text = read_members(model_path)[member].decode()
    replace_members(model_path, {member: text.replace(old_text, new_text, 1)})
    with pytest.raises(automl.ModelFileError, match=message):
        automl.load(model_path)


def test_load_rejects_an_array_of_pickled_objects(model_path):
    buffer = io.BytesIO()
    np.save(buffer, np.array([{}], object))
    array_name = next(name for name in read_members(model_path) if name.endswith(".npy"))
    replace_members(model_path, {array_name: buffer.getvalue()})
    with pytest.raises(automl.ModelFileError, match="allow_pickle"):
        automl.load(model_path)


def test_custom_component_loads_only_if_trusted(tmp_path):
    @component(Stage.MODEL, needs=Needs(numeric=True))
    def custom_ridge(problem):
        return Ridge()

    x, y = make_linear_data()
    model = fit_small_model((x, y), max_trials=1, cv=2, space=SearchSpace().plus(custom_ridge).only("custom_ridge"))
    model.save(path := tmp_path / "model.automl")
    with pytest.raises(automl.ModelFileError, match="trusted=True"):
        automl.load(path)
    np.testing.assert_array_equal(automl.load(path, trusted=True).predict(x), model.predict(x))
    assert automl.load(path, header_only=True).genomes == model.genomes


def to_dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def count_stored_rows(model, x):
    """Return how many rows of `x` coincide with a center that the model's only learner stores."""
    [[pipeline]] = model.get_predictor().pipelines.values()
    table = model._encode_rows(x)
    learner = pipeline.learner
    for _, step in pipeline.steps:
        table = step.transform(table)
    rows = learner.metric.transform(table) / getattr(learner, "bandwidth", 1)
    distances = cdist(to_dense(rows), to_dense(learner.centers))
    return np.count_nonzero(distances.min(axis=1) < 1e-5)


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("learner", ["kernel_ridge", "nearest_neighbours"])
def test_model_stores_training_rows_only_if_allowed(learner, to_matrix):
    x, y = make_linear_data(300)
    x = to_matrix(x)
    options = {"max_trials": 1, "only": [learner], "cv": 2}
    default_model = fit_small_model((x, y), **options)
    assert count_stored_rows(default_model, x) == 0
    assert default_model.validation_score < 0.7
    model_with_rows = fit_small_model((x, y), limits=automl.Limits(allow_training_rows=True), **options)
    assert count_stored_rows(model_with_rows, x) == count_stored_rows(model_with_rows.refit((x, y)), x) == 300


def test_saved_model_recognizes_rare_categories_without_storing_their_text(tmp_path):
    emails = [f"person{index}@example.com" for index in np.arange(100).repeat(2)] + ["shared@example.com"] * 3
    emails[1] = emails[1].upper()
    table = pd.DataFrame({"email": emails, "target": make_linear_data(102)[1].repeat([2] * 101 + [1])})
    table.to_csv(tmp_path / "table.csv", index=False)
    dataset = automl.Dataset(tmp_path / "table.csv", kinds={"email": "category"})
    model = fit_small_model(dataset, max_trials=1, only=["linear"], cv=2)
    expected = model.predict(table)
    model.save(path := tmp_path / "model.automl")
    for content in (b"".join(read_members(path).values()), pickle.dumps(model)):
        assert b"shared@example.com" in content
        assert b"person" not in content.lower()
    loaded_model = automl.load(path)
    assert len(np.unique(expected.round(6))) > 90
    np.testing.assert_array_equal(loaded_model.predict(table), expected)
    np.testing.assert_array_equal(loaded_model.predict(table.assign(email=table["email"].str.title())), expected)
    assert loaded_model.check(table).empty
