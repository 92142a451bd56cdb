"""The index of predictions, media files that cannot be read, and concurrent calls."""

import pickle
import shutil
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import automl
from automl.ensemble import conformal
from automl.ensemble.predictor import Predictor
from automl.errors import ignore_warnings
from automl.threads import limit_native_threads
from automl.writing.tables import write_table
from tests import media
from tests.tables import fit_small_model, make_linear_data

X, Y = make_linear_data()
ROWS = pd.DataFrame(X, columns=list("abcd"))


@pytest.fixture(scope="module")
def regressor():
    return fit_small_model((ROWS, Y), max_trials=1, only=["linear"])


@pytest.fixture(scope="module")
def image_table_path(tmp_path_factory):
    """Return the path of a CSV file whose image paths are relative to its directory."""
    directory = tmp_path_factory.mktemp("images")
    paths = [Path(path).relative_to(directory) for path in media.write_files(directory, "image")["file"]]
    pd.DataFrame({"file": paths, "label": media.make_labels(40)}).to_csv(directory / "rows.csv", index=False)
    return directory / "rows.csv"


@pytest.fixture(scope="module")
def image_model(image_table_path):
    return fit_small_model(image_table_path, max_trials=1, cv=2)


@pytest.mark.parametrize(
    "index",
    [pd.Index([7, 3, 7], name="id"), pd.Index(list("xyz")), pd.MultiIndex.from_product([["a"], [3, 2, 1]])],
)
def test_predict_frame_keeps_the_index(regressor, index):
    rows = ROWS[:3].set_axis(index)
    for data in (rows, automl.Dataset(rows)):
        predictions = regressor.predict_frame(data, interval=0.8)
        pd.testing.assert_index_equal(predictions.index, index)
        np.testing.assert_array_equal(predictions.iloc[:, 0], regressor.predict(X[:3]))


@pytest.mark.extra
def test_predict_frame_accepts_a_series_as_a_row_or_a_column(regressor, image_model, image_table_path):
    assert regressor.predict_frame(ROWS.loc[17]).index.tolist() == [17]
    paths = pd.Series([image_table_path.parent / name for name in ("upright/001.png", "lying/000.png")], index=[9, 4])
    assert image_model.predict_frame(paths)["label"].to_dict() == {9: 1, 4: 0}


@pytest.mark.extra
def test_array_outputs_reject_a_missing_file_but_not_a_missing_value(image_model, image_table_path, tmp_path):
    existing_path = str(image_table_path.parent / "upright" / "001.png")
    for predict in (image_model.predict, image_model.predict_proba, image_model.predict_set):
        with pytest.raises(automl.DataError, match=r"1 of the rows .*gone\.png.*predict_frame"):
            predict([existing_path, str(tmp_path / "gone.png")])
    assert image_model.predict(pd.DataFrame({"file": [existing_path, None]}))[0] == 1


@pytest.mark.extra
@pytest.mark.parametrize("deleted_pattern", ["upright/001.png", "*/*.png"])
def test_missing_file_is_not_looked_up_in_the_working_directory(
    image_model, image_table_path, deleted_pattern, tmp_path, monkeypatch
):
    directory = shutil.copytree(image_table_path.parent, tmp_path / "new")
    for path in list(directory.glob(deleted_pattern)):
        path.unlink()
    monkeypatch.chdir(image_table_path.parent)
    with pytest.warns(automl.AutoMLWarning, match="left empty"):
        predictions = image_model.predict_frame(directory / "rows.csv", proba=True, sets=0.9)
    expected = [not (directory / path).exists() for path in pd.read_csv(image_table_path)["file"]]
    assert predictions.isna().all(axis=1).tolist() == predictions.isna().any(axis=1).tolist() == expected


@pytest.mark.extra
def test_paths_relative_to_the_working_directory_work_in_fit_and_predict(image_table_path, tmp_path, monkeypatch):
    table_path = shutil.copy(image_table_path, tmp_path)
    monkeypatch.chdir(image_table_path.parent)
    model = fit_small_model(table_path, max_trials=1, cv=2)
    assert model.predict(table_path).tolist() == media.make_labels(40).tolist()


@pytest.mark.extra
@pytest.mark.filterwarnings("ignore:.*left empty")
def test_chunks_with_and_without_missing_files_form_one_table(image_model, image_table_path, tmp_path):
    paths = [tmp_path / "gone.png", image_table_path.parent / "upright" / "001.png"]
    write_table([image_model.predict_frame([path], sets=0.9) for path in paths], tmp_path / "predictions.parquet")
    predictions = pd.read_parquet(tmp_path / "predictions.parquet")
    assert predictions["label"].tolist() == [pd.NA, 1]
    assert predictions["may be(1)"].tolist() == [pd.NA, True]


def get_global_state():
    """Return the BLAS thread counts and the warning filters. OpenMP's thread count is thread-local."""
    thread_counts = [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]
    return thread_counts, list(warnings.filters)


def test_predicting_in_a_thread_changes_no_global_state(regressor, monkeypatch):
    observed_states = []
    predict_chunk = Predictor._predict_chunk

    def record_state_and_predict(*arguments):
        observed_states.append(get_global_state())
        return predict_chunk(*arguments)

    monkeypatch.setattr(Predictor, "_predict_chunk", record_state_and_predict)
    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        pool.submit(regressor.predict, np.tile(X, (3, 1))).result()
        expected = get_global_state()
    assert observed_states
    assert all(state == expected for state in observed_states)


def test_concurrent_predict_interval_calls_calibrate_once(monkeypatch):
    model = fit_small_model((ROWS, Y), max_trials=1, only=["linear"])
    barrier = threading.Barrier(4)
    fit_calibration = Mock(wraps=conformal.fit_calibration)
    monkeypatch.setattr(conformal, "fit_calibration", fit_calibration)

    def predict_interval(_):
        barrier.wait()
        return model.predict_interval(ROWS)

    with ThreadPoolExecutor(4) as pool:
        intervals = list(pool.map(predict_interval, range(4)))
    assert fit_calibration.call_count == 1
    np.testing.assert_array_equal(intervals, [pickle.loads(pickle.dumps(model)).predict_interval(ROWS)] * 4)


@pytest.mark.parametrize("context_manager", [limit_native_threads, ignore_warnings])
def test_overlapping_threads_restore_the_global_state(context_manager):
    has_entered = threading.Event()
    may_exit = threading.Event()

    def enter_context():
        with context_manager():
            has_entered.set()
            may_exit.wait()

    with ThreadPoolExecutor(1) as pool:
        expected = get_global_state()
        with context_manager():
            future = pool.submit(enter_context)
            has_entered.wait(0.2)  # the other thread may block until this one exits the context
        may_exit.set()
        future.result()
        assert get_global_state() == expected


@pytest.mark.extra
@pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")
def test_finish_aligns_predictions_with_the_pool_and_leaves_a_missing_file_unlabeled(image_table_path):
    table = pd.read_csv(image_table_path).set_axis(range(140, 100, -1))
    pool = pd.DataFrame({"file": [str(image_table_path.parent / path) for path in table["file"]]}, index=table.index)
    pool.loc[101, "file"] += ".gone.png"
    pool["label"] = table["label"][:30]
    _, labels = automl.ActiveLearner(pool, store=None).finish(None, max_trials=1, n_jobs=1)
    assert labels["label"].drop(101).to_dict() == table["label"].drop(101).to_dict()
    assert labels.loc[101, ["label", "confidence"]].isna().all()
