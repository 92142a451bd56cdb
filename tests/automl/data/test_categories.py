import pandas as pd
import pytest

from automl import DataError
from automl.data.raw_table import as_raw_table
from automl.data.schema_inference import infer_schema
from automl.inspection import drift


def fit_schema(values):
    return infer_schema(as_raw_table({"x": values}), ["x"], {"x": "category"}, [])


def decode_levels(schema, values):
    levels = [*schema.columns[0].levels, None]
    return [levels[code] for code in schema.encode(as_raw_table({"x": values})).categories[:, 0]]


@pytest.mark.parametrize(
    ("levels", "spellings"),
    [
        (["yes", "no"], [True, False]),
        (["Y", "N"], [1.0, 0.0]),
        (["True", "False"], ["on", "OFF"]),
        (["M", "F"], ["m", "f"]),
        (["São Paulo", "New York"], ["sao_paulo", "NEW-YORK"]),
    ],
)
def test_equivalent_spellings_match_the_training_levels(levels, spellings):
    assert decode_levels(fit_schema(levels * 20)[0], spellings * 10) == levels * 10


def test_ambiguous_or_different_spelling_is_unknown():
    assert decode_levels(fit_schema(["M", "F"] * 20)[0], [False, "no"]) == [None, None]
    assert decode_levels(fit_schema(["AA", "Aa", "B+"] * 20)[0], ["aa", "B-", "B"]) == [None] * 3


def test_batch_of_only_unknown_categories_is_rejected():
    schema, _ = fit_schema(["red", "green"] * 20)
    with pytest.raises(DataError, match=r"No value of column 'x'.*got 'rouge', 'vert'"):
        decode_levels(schema, ["rouge", "vert", None] * 10)


def test_unknown_categories_are_accepted_in_a_small_or_mixed_batch():
    schema, _ = fit_schema(["red", "green"] * 20)
    assert decode_levels(schema, ["rouge"] * 3) == [None] * 3
    assert decode_levels(schema, ["rouge"] * 20 + ["red"]) == [None] * 20 + ["red"]


def test_drift_detection_reports_a_batch_of_only_unknown_categories():
    schema, table = fit_schema(["red", "green"] * 20)
    drift_table = drift.detect_drift(
        schema, drift.compute_histograms(table), as_raw_table(pd.DataFrame({"x": ["rouge"] * 20}))
    )
    assert drift_table[["change", "share"]].to_numpy().tolist() == [["unseen categories", 1.0]]


@pytest.mark.parametrize("ids", [[index // 8 for index in range(200)], [index % 150 for index in range(200)]])
def test_column_with_frequent_new_categories_accepts_a_batch_of_unknown_ones(ids):
    schema, _ = fit_schema([f"p{number}" for number in ids])
    assert decode_levels(schema, [f"q{number}" for number in range(30)]) == [None] * 30
