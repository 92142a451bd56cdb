import numpy as np
import pandas as pd
import pytest

import automl
from automl.data.parsing import parse_dataset
from tests.tables import fit_small_model, make_linear_data


@pytest.mark.parametrize(
    ("texts", "is_classification", "expected"),
    [
        (["1.1", "1.10", "1.2"], None, ["1.1", "1.10", "1.2"]),
        (["1.10", "1.2"], True, ["1.10", "1.2"]),
        (["1.1", "1.10", "1.2"], False, [1.1, 1.1, 1.2]),
        (["1", "1.0", "2"], True, [1, 1, 2]),
        (["0.50", "1.25"], True, [0.5, 1.25]),
        (["1", "2", "3+"], None, ["1", "2", "3+"]),
        (["36 months", "60 months"], None, ["36 months", "60 months"]),
        (["36 months", "60 months"], False, [36, 60]),
        (["NA", "EU", "APAC"], None, ["NA", "EU", "APAC"]),
        (["NA", "EMEA", "null"], None, ["NA", "EMEA"]),
        (["NA", "SA"], None, ["NA", "SA"]),
        (["Na", "K", "Cl"], None, ["Na", "K", "Cl"]),
        (["T", "F", "N"], None, ["T", "F", "N"]),
        (["NA", "YES", "NO"], None, ["YES", "NO"]),
        (["NA", "cat", "dog"], None, ["cat", "dog"]),
        (["yes", "yes", "Y", "no", "no", "0"], None, ["yes"] * 3 + ["no"] * 3),
    ],
)
def test_labels_in_a_file_keep_their_values(texts, is_classification, expected, tmp_path, recwarn):
    (path := tmp_path / "t.csv").write_text("x,target\n" + "".join(f"1,{text}\n" for text in texts))
    assert parse_dataset(automl.Dataset(path), [], is_classification).labels["target"].tolist() == expected


def test_dataframe_target_of_decimal_strings_is_numeric():
    frame = pd.DataFrame({"x": 1, "target": [*(f"{index}.5" for index in range(30)), "?"]})
    with pytest.warns(automl.AutoMLWarning, match="1 of 31 rows have no target"):
        labels = parse_dataset(automl.Dataset(frame), []).labels
    assert labels["target"].tolist() == [index + 0.5 for index in range(30)]


def test_interval_labels_are_classes():
    x, y = make_linear_data()
    bins = pd.cut(y, [-100, 0, 100])
    model = fit_small_model((x, bins), "accuracy", max_trials=1, only=["linear"], n_jobs=1)
    assert model.classes_.tolist() == ["(-100, 0]", "(0, 100]"]
    assert model.evaluate((x, bins))["accuracy"] == np.mean(model.predict(x) == bins.astype(str)) > 0.8


def test_zero_weight_rows_are_dropped_with_a_note():
    dataset = automl.Dataset(pd.DataFrame({"x": [1, 2, 3], "target": [0, 1, 2]}), weights=[1, 0, 2])
    notes = []
    assert parse_dataset(dataset, notes).labels["target"].tolist() == [0, 2]
    assert notes == ["1 rows have the weight 0 and were dropped"]
