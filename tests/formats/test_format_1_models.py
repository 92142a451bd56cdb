"""Models saved by release 0.1.0 keep their predictions. `write_format_1_models.py` generated the fixtures."""

import json
import platform
from pathlib import Path

import pandas as pd
import pytest

import automl
from automl.model.legacy_format import STORED_TYPES, _MigratingUnpickler
from tests.archives import read_members

MODEL_DIRECTORY = Path(__file__).parent / "0.1.0" / "models"
MODEL_PATHS = sorted(MODEL_DIRECTORY.glob("*.automl"))
BASE_INSTALL_MODELS = {"binary", "multiclass", "multilabel", "quantile", "regression", "stacked", "text"}


def get_marks(path):
    is_base_install = path.stem in BASE_INSTALL_MODELS or path.stem.startswith("forest")
    return [] if is_base_install else [pytest.mark.extra, pytest.mark.slow]


def skip_if_bytecode_is_incompatible(path):
    saved_version = json.loads(read_members(path)["header.json"])["versions"]["python"]
    if path.stem == "custom" and saved_version.split(".")[:2] != list(platform.python_version_tuple()[:2]):
        pytest.skip("custom components contain the bytecode of the Python version that saved them")


@pytest.mark.filterwarnings("ignore:.* was saved with", "ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", [pytest.param(path, id=path.stem, marks=get_marks(path)) for path in MODEL_PATHS])
def test_model_predicts_the_same_before_and_after_saving_in_format_2(path, tmp_path):
    skip_if_bytecode_is_incompatible(path)
    model = automl.load(path)
    rows_path = path.with_suffix(".rows.parquet")
    output_options = {"interval": 0.8} if model.task == "regression" else {"proba": True, "sets": 0.8}
    predictions = model.predict_frame(rows_path, **output_options)
    expected = pd.read_csv(path.with_suffix(".predictions.csv"))
    if path.stem.endswith(("encoder", "tuned")):  # bfloat16 results differ between processors
        columns = expected.filter(like="p(").columns
        pd.testing.assert_frame_equal(predictions[columns], expected[columns], atol=0.02)
    else:
        pd.testing.assert_frame_equal(predictions, expected, rtol=1e-5, atol=1e-5, check_dtype=False)

    model.save(tmp_path / "model.automl")
    migrated_model = automl.load(tmp_path / "model.automl", trusted=path.stem == "custom")
    pd.testing.assert_frame_equal(migrated_model.predict_frame(rows_path, **output_options), predictions)


def test_fixtures_contain_every_migrated_class():
    class_names = set()

    class RecordingUnpickler(_MigratingUnpickler):
        def find_class(self, module, name):
            class_names.add(f"{module}.{name}")
            return super().find_class(module, name)

    for path in MODEL_PATHS:
        automl.load(path, header_only=True)
        if path.stem != "custom":
            RecordingUnpickler(read_members(path)["fitted.pickle"]).load()
    assert STORED_TYPES.keys() - class_names == {"search_spaces.adapters.Estimator"}  # used by the custom model
    project_class_names = {name for name in class_names if name.startswith(("automl.", "search_spaces."))}
    public_class_names = {"search_spaces.parts.Step", "search_spaces.component.Needs", "search_spaces.problem.Modality"}
    assert project_class_names - STORED_TYPES.keys() == public_class_names
