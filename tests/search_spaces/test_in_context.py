"""The TabICL learner, run through the real library on small untrained checkpoints."""

import zipfile
from dataclasses import replace

import numpy as np
import pytest

import automl
from search_spaces import SearchSpace
from search_spaces.models.in_context import create_tabicl_component, tabicl
from search_spaces.parts import Stopping
from tests.tables import fit_small_model, make_linear_data, make_training_data

pytestmark = [pytest.mark.extra, pytest.mark.slow]

X, Y = make_linear_data(60)
TARGETS = {"binary": Y > 0, "multiclass": np.digitize(Y, [-0.5, 0.5]), "regression": Y}
NETWORK_CONFIG = {
    "embed_dim": 16,
    "col_num_blocks": 1,
    "col_nhead": 2,
    "col_num_inds": 4,
    "row_num_blocks": 1,
    "row_nhead": 2,
    "icl_num_blocks": 1,
    "icl_nhead": 2,
    "zero_init": False,
}


def write_checkpoint(path, task):
    import torch
    from tabicl._model.tabicl import TabICL

    torch.manual_seed(0)
    config = NETWORK_CONFIG | ({"max_classes": 0, "num_quantiles": 99} if task == "regression" else {})
    torch.save({"config": config, "state_dict": TabICL(**config).state_dict()}, path)
    return path


def test_learner_applies_only_if_training_rows_are_allowed():
    problem = make_training_data((X, Y)).problem
    assert not tabicl.suits(problem)
    assert tabicl.suits(replace(problem, allow_training_rows=True))


@pytest.mark.parametrize("task", TARGETS)
def test_predictions_have_the_target_shape_and_depend_on_the_context(task, tmp_path):
    data = make_training_data((X, TARGETS[task]))
    component = create_tabicl_component(write_checkpoint(tmp_path / "network.ckpt", task))
    learner = component.build(component.default, data.problem)
    predictions = []
    for context_rows in (slice(0, 25), slice(25, 50)):
        learner.fit(data.sample[context_rows], Stopping())
        predictions.append(learner.predict(data.sample.table[50:]))
    assert predictions[0].shape == data.sample.y[50:].shape
    assert np.isfinite(predictions).all()
    assert not np.allclose(*predictions)


def test_model_is_saved_without_pickles_and_predicts_the_same(tmp_path):
    component = create_tabicl_component(write_checkpoint(tmp_path / "network.ckpt", "binary"))
    space = SearchSpace().plus(component).only("tabicl")
    limits = automl.Limits(allow_training_rows=True)
    model = fit_small_model((X, TARGETS["binary"]), max_trials=1, space=space, limits=limits, cv=2, n_jobs=1)
    model.save(tmp_path / "model.automl")
    assert not [name for name in zipfile.Path(tmp_path / "model.automl").iterdir() if name.name == "custom"]
    np.testing.assert_allclose(
        automl.load(tmp_path / "model.automl").predict_proba(X), model.predict_proba(X), atol=1e-5
    )
