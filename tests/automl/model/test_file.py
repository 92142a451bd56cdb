import os
import stat
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import automl
from anchors import Store
from tests.stores import record_scores
from tests.tables import fit_small_model, make_linear_data

X, Y = make_linear_data(60)


@pytest.fixture(scope="module")
def model():
    return fit_small_model((X, Y), max_trials=1, only=["linear"], n_jobs=1, cv=2)


@pytest.fixture(scope="module")
def model_bytes(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("file") / "model.automl")
    return path.read_bytes()


@pytest.mark.slow
@settings(max_examples=400)
@given(data=st.data())
def test_corrupt_file_predicts_the_same_or_raises_model_file_error(model, model_bytes, tmp_path, data):
    central_directory_index = model_bytes.index(b"PK\x01\x02")
    last_index = len(model_bytes) - 1
    indices = st.integers(0, last_index) | st.integers(central_directory_index, last_index) | st.integers(0, 40)
    corrupt_bytes = bytearray(model_bytes)
    for index, mask in data.draw(st.dictionaries(indices, st.integers(1, 255), min_size=1, max_size=3)).items():
        corrupt_bytes[index] ^= mask
    (path := tmp_path / "corrupt.automl").write_bytes(corrupt_bytes)
    with suppress(automl.ModelFileError), warnings.catch_warnings(action="ignore", category=automl.AutoMLWarning):
        np.testing.assert_array_equal(automl.load(path).predict(X), model.predict(X))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["save", "report"])
def test_stores_and_labeling_projects_are_never_overwritten(model, tmp_path, default_store, method):
    record_scores(Store(tmp_path / "team.db"), [0.7])
    automl.ActiveLearner(X, project=tmp_path / "labels")
    for path in (tmp_path / "team.db", tmp_path / "labels"):
        original_content = path.read_bytes()
        with pytest.raises(automl.AutoMLError, match="is a database"):
            getattr(model, method)(path)
        assert path.read_bytes() == original_content
    with pytest.raises(automl.AutoMLError, match="default anchor store"):
        getattr(model, method)(default_store)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["save", "report"])
def test_overwritten_file_keeps_its_permissions(model, tmp_path, method):
    (path := tmp_path / "private").touch(0o600)
    getattr(model, method)(path)
    assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_size > 0) == (0o600, True)


def test_model_is_saved_through_a_fifo(model, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with ThreadPoolExecutor() as executor:
        content_future = executor.submit(fifo.read_bytes)
        model.save(fifo)
    (path := tmp_path / "copy.automl").write_bytes(content_future.result())
    np.testing.assert_array_equal(automl.load(path).predict(X), model.predict(X))
