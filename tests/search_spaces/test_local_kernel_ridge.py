from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from search_spaces.models.kernel_ridge import nystroem
from search_spaces.models.local_kernel_ridge import local_kernel_ridge
from search_spaces.parts import Stopping
from tests.tables import make_training_data


@pytest.fixture(scope="module")
def data():
    """Return a target that changes over short distances."""
    x = np.random.default_rng(0).uniform(-1, 1, size=(4500, 2))
    return make_training_data((x, np.sin(12 * x[:, 0]) * np.sin(12 * x[:, 1])))


def fit_learner(component, data, **arguments):
    learner = component.build(component.gene(**arguments), data.problem)
    learner.fit(data.sample[:4000], Stopping())
    return learner


def test_local_models_beat_a_global_model_with_as_many_centers_per_row(data):
    validation = data.sample[4000:]
    local_error, global_error = (
        np.std(learner.predict(validation.table) - validation.y)
        for learner in (
            fit_learner(local_kernel_ridge, data, cell_rows=600),
            fit_learner(nystroem, data, landmarks=200),
        )
    )
    assert local_error < 0.5 * global_error


def test_no_center_is_a_training_row(data):
    learner = fit_learner(local_kernel_ridge, data, cell_rows=600)
    rows = learner._embed_rows(learner._whiten_table(data.sample.table[:4000]))
    assert len(learner.centers) <= 4000 // 3
    assert min(np.abs(rows - center).max(axis=1).min() for center in learner.centers) > 1e-7


def test_sparse_columns_are_ignored(data):
    table = replace(data.sample.table, sparse=sparse.eye(len(data.sample), format="csr"))
    sparse_data = replace(data, sample=replace(data.sample, table=table))
    expected = fit_learner(local_kernel_ridge, data, cell_rows=600).predict(data.sample.table[:10])
    np.testing.assert_array_equal(
        fit_learner(local_kernel_ridge, sparse_data, cell_rows=600).predict(table[:10]), expected
    )
