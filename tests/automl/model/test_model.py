import errno
import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import automl
from search_spaces import SearchSpace
from tests.archives import read_members, replace_members
from tests.tables import fit_small_model, make_churn_table, make_linear_data

NEW_ROWS = make_churn_table(600, seed=1)
SHOPS = np.arange(300) // 5


@pytest.fixture(scope="module")
def model():
    dataset = automl.Dataset(make_churn_table().assign(shop=SHOPS), target="churned", groups="shop")
    return fit_small_model(dataset, max_trials=3)


@pytest.fixture
def model_path(model, tmp_path):
    model.save(tmp_path / "churn.automl")
    return tmp_path / "churn.automl"


def read_header(path):
    return json.loads(read_members(path)["header.json"])


def update_header(path, **fields):
    replace_members(path, {"header.json": json.dumps(read_header(path) | fields)})


def compute_test_auc(model):
    return roc_auc_score(NEW_ROWS["churned"], model.predict_proba(NEW_ROWS)[:, 1])


def fit_linear_model(dataset, metric=None):
    return fit_small_model(dataset, metric, max_trials=1, only=["linear"])


def test_columns_are_matched_by_name(model):
    assert compute_test_auc(model) > 0.92
    reordered_rows = NEW_ROWS.iloc[:, ::-1].assign(extra=1)
    np.testing.assert_array_equal(model.predict_proba(reordered_rows), model.predict_proba(NEW_ROWS))


def test_single_row_and_empty_table_are_predicted(model):
    np.testing.assert_allclose(model.predict_proba(NEW_ROWS.iloc[7]), model.predict_proba(NEW_ROWS)[[7]], atol=1e-5)
    assert model.predict_proba(NEW_ROWS.head(0)).shape == (0, 2)


def test_all_unseen_categories_give_the_same_prediction(model):
    rows = NEW_ROWS[:5]
    expected = model.predict_proba(rows.assign(city="Atlantis"))
    np.testing.assert_array_equal(model.predict_proba(rows.assign(city="Oz")), expected)


def test_special_characters_in_column_names_do_not_change_the_model():
    x, y = make_linear_data()
    table = pd.DataFrame(x, columns=["a:b", "[c]<", 7, '"{,}"'])
    expected = fit_small_model((x, y), cv=2).predict(x)
    np.testing.assert_array_equal(fit_small_model((table, y), cv=2).predict(table), expected)


@pytest.mark.slow
def test_moved_file_predicts_in_another_process_without_a_store(model, model_path, tmp_path, default_store):
    NEW_ROWS.to_parquet(tmp_path / "new.parquet")
    model_path.rename(tmp_path / "moved")
    code = "import automl; print(automl.load('moved').predict_proba('new.parquet')[:, 1].tolist())"
    process = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True)
    np.testing.assert_allclose(json.loads(process.stdout), model.predict_proba(NEW_ROWS)[:, 1], atol=1e-6)
    assert not default_store.exists()


def test_header_is_json_and_restores_the_description(model, model_path):
    header = read_header(model_path)
    assert header["format"] == 2
    assert header["versions"]["numpy"] == np.__version__
    assert header["schema"]["columns"][0]["name"] == "spend"
    assert header["trials"][0]["genome"]["ensembling"]["name"] == "refit"
    assert automl.load(model_path).description == model.description


def test_refit_works_from_the_header_when_the_predictor_cannot_be_loaded(model, model_path):
    replace_members(model_path, {"predictor.json": '{"type": "no_such_type", "version": 1, "state": {}}'})
    update_header(model_path, versions={"numpy": "1.1.0"})
    with pytest.raises(automl.ModelFileError, match=r"cannot predict.*numpy 1\.1\.0.*header_only=True"):
        automl.load(model_path)
    header_model = automl.load(model_path, header_only=True)
    with pytest.raises(automl.ModelFileError, match="can refit but not predict"):
        header_model.predict(NEW_ROWS)

    refitted_model = header_model.refit(make_churn_table(seed=2).assign(shop=SHOPS, extra=np.arange(300) % 7))
    assert refitted_model.genomes == model.genomes
    assert refitted_model.kinds == model.kinds
    assert refitted_model.summary.validation == "5 folds by group"
    assert compute_test_auc(refitted_model) > 0.92


def test_loaded_model_needs_its_custom_metric_to_refit_but_not_to_predict(tmp_path):
    x, y = make_linear_data()
    model = fit_linear_model((x, y), metric=lambda y_true, y_pred: np.abs(y_true - y_pred).max())
    model.save(tmp_path / "model.automl")
    loaded_model = automl.load(tmp_path / "model.automl")
    assert loaded_model.predict(x) == pytest.approx(y, abs=1.5)
    with pytest.raises(automl.AutoMLError, match="pass it as metric="):
        loaded_model.refit((x, y))
    assert loaded_model.refit((x, -y), metric="mae").predict(x) == pytest.approx(-y, abs=1.5)


def test_refit_keeps_the_indices_of_ignored_columns():
    x, y = make_linear_data()
    x[:, 2] = 0
    assert fit_linear_model((x, y)).refit((x, y)).predict(x) == pytest.approx(y, abs=1.5)


def test_refit_keeps_a_declared_date_format(tmp_path):
    path = tmp_path / "table.csv"
    x, y = make_linear_data()
    months = [f"01/{1 + index % 12:02}/2024" for index in range(200)]
    pd.DataFrame(x).assign(month=months, target=y).to_csv(path, index=False)
    model = fit_linear_model(automl.Dataset(path, time="month", kinds={"month": "date:day-first"}))
    assert model.refit(path).validation_score == pytest.approx(model.validation_score, rel=0.1)


def test_failed_save_keeps_the_old_file_and_leaves_no_temporary_file(model, model_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    original_content = model_path.read_bytes()
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(automl.ModelFileError, match="No space left"):
        model.save(model_path)
    assert [path.read_bytes() for path in model_path.parent.iterdir()] == [original_content]


def test_load_rejects_a_newer_format(model_path):
    update_header(model_path, format=3)
    with pytest.raises(automl.ModelFileError, match="newer release"):
        automl.load(model_path)


def test_load_rejects_a_truncated_file(model_path):
    model_path.write_bytes(model_path.read_bytes()[:999])
    with pytest.raises(automl.ModelFileError, match="not a model file, or is damaged"):
        automl.load(model_path)


def test_load_rejects_a_missing_file(tmp_path):
    with pytest.raises(automl.ModelFileError, match="No such file"):
        automl.load(tmp_path / "missing.automl")


TARGET_STRATEGIES = [
    st.integers(-(2**62), 2**62),
    st.integers(0, 2),
    st.floats(),
    st.floats(-5, 5) | st.none(),
    st.booleans() | st.none(),
    st.sampled_from(["a", "B", "NA", "", "007", "1,5", "2024-02-03", None]),
    st.text(max_size=4),
]
FEATURE_STRATEGIES = [*TARGET_STRATEGIES, st.datetimes() | st.none(), st.integers(0, 9) | st.text("ab1.", max_size=2)]


@st.composite
def draw_table(draw):
    row_count = draw(st.integers(0, 30))
    feature_strategies = draw(st.lists(st.sampled_from(FEATURE_STRATEGIES), min_size=1, max_size=4))
    strategies = dict(enumerate(feature_strategies)) | {"target": draw(st.sampled_from(TARGET_STRATEGIES))}
    columns = {name: st.lists(cells, min_size=row_count, max_size=row_count) for name, cells in strategies.items()}
    return pd.DataFrame({name: draw(column) for name, column in columns.items()})


@pytest.mark.slow
@settings(max_examples=40)
@given(table=draw_table())
def test_arbitrary_small_table_is_rejected_or_predicted_consistently(tmp_path, table):
    with warnings.catch_warnings(action="ignore", category=automl.AutoMLWarning):
        try:
            model = fit_small_model(table, max_trials=9, cv=2, space=SearchSpace())
        except automl.DataError:
            return
    assert model.leaderboard["cause"].isna().all()

    def predict(model, rows):
        return model.predict(rows) if model.task == "regression" else model.predict_proba(rows)

    table = table.dropna(subset="target")
    batch_predictions = predict(model, table)
    assert np.isfinite(batch_predictions).all()
    row_predictions = np.concatenate([predict(model, table.iloc[[index]]) for index in range(len(table))])
    np.testing.assert_allclose(row_predictions, batch_predictions, atol=1e-4 * np.abs(batch_predictions).max())
    model.save(tmp_path / "model.automl")
    np.testing.assert_array_equal(predict(automl.load(tmp_path / "model.automl"), table), batch_predictions)
