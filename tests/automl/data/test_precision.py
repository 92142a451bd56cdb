import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from automl.data.raw_table import as_raw_table
from automl.data.schema_inference import infer_schema


def encode_column(rows):
    raw_table = as_raw_table(rows)
    schema, table = infer_schema(raw_table, ["x"], {}, [])
    np.testing.assert_array_equal(schema.encode(raw_table).to_matrix(), table.to_matrix())
    return table.to_matrix()[:, 0]


@pytest.mark.parametrize("seed", range(30))
def test_clusters_of_close_values_keep_their_order_despite_outliers(seed):
    rng = np.random.default_rng(seed)
    centers = rng.choice([-1, 1], 3) * 10 ** rng.integers(5, 15, 3)
    step = rng.choice([1, 0.25])
    clusters = [center + step * rng.integers(0, 200, 150) for center in centers[: rng.integers(1, 4)]]
    values = rng.permutation(np.concatenate([*clusters, rng.choice([0, -1, 9e15, -1e25], rng.integers(0, 4))]))
    encoded_values = encode_column({"x": values})
    np.testing.assert_array_equal(
        np.unique(encoded_values, return_inverse=True)[1], np.unique(values, return_inverse=True)[1]
    )


def test_small_steps_stay_distinct_despite_a_sentinel():
    assert len(set(encode_column({"x": [*(1 + 1e-9 * np.arange(200)), -999]}))) == 201


def test_unix_timestamps_that_span_years_stay_distinct():
    seconds = 1_600_000_000 + np.random.default_rng(0).choice(10**8, 20_000, replace=False)
    table = infer_schema(as_raw_table({"time": seconds}), ["time"], {}, [])[1]
    assert len(set(table.numbers[:, 0])) == 20_000


def test_ordinary_values_are_not_shifted():
    values = np.random.default_rng(0).lognormal(10, 1, 50_000)
    np.testing.assert_array_equal(encode_column({"x": values}), values.astype(np.float32))


@pytest.mark.parametrize("container", ["pandas", "objects", "arrow", "parquet"])
def test_int64_with_a_null_stays_exact(container, tmp_path):
    values = [2**62 + 3, None, 2**62, 2**62 + 1]
    pa.parquet.write_table(pa.table({"x": values}), tmp_path / "rows.parquet")
    rows = {
        "pandas": pd.DataFrame({"x": pd.array(values, "Int64")}),
        "objects": pd.DataFrame({"x": values}, dtype=object),
        "arrow": pa.table({"x": values}),
        "parquet": tmp_path / "rows.parquet",
    }
    np.testing.assert_array_equal(encode_column(rows[container]), [2, np.nan, -1, 0])


def test_integers_beyond_float64_precision_stay_distinct_in_distant_clusters():
    assert len(set(encode_column({"x": [2**60, 2**60 + 1, 2**62, 2**62 + 1] * 3}))) == 4
