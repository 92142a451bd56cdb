import numpy as np
import pandas as pd
import pytest

from automl.data.raw_table import as_raw_table
from automl.data.schema_inference import infer_schema

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2023-01-01", periods=200)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("n", np.arange(200), "ignore"),
        ("n", np.arange(200, 0, -1), "ignore"),
        ("invoice", np.delete(np.arange(50_001, 50_201), [3, 70, 71]), "ignore"),
        ("PassengerId", np.arange(1892, 2092), "ignore"),
        ("order_id", np.cumsum(RNG.integers(1, 50, 200)), "ignore"),
        ("serial", 2**60 + np.arange(200), "ignore"),
        ("n", RNG.permutation(200), "number"),
        ("vintage", np.arange(1820, 2020), "number"),
        ("booked", DAYS.strftime("%Y%m%d").astype(int), "number"),
        ("days_open", np.arange(200), "number"),
        ("celsius", np.arange(-50, 150), "number"),
        ("area", np.sort(RNG.choice(np.arange(1000, 4000), 200, replace=False)), "number"),
        ("sqft", np.sort(RNG.choice(np.arange(1000, 1280), 200, replace=False)), "number"),
        ("dose", np.arange(200), "number"),
        ("body_mass_index", np.arange(15, 215), "number"),
        ("Unnamed: 0", np.cumsum(RNG.integers(1, 4, 200)), "ignore"),
        ("revenue", RNG.integers(10**9, 11 * 10**8, 200), "number"),
        ("user_id", 1_700_000_000 + RNG.integers(0, 10**7, 200), "number"),
        ("opened", 1_700_000_000 + RNG.integers(0, 10**7, 200), "date"),
    ],
)
def test_only_a_row_counter_is_ignored(name, values, expected):
    raw_table = as_raw_table(pd.DataFrame({name: values, "x": np.arange(len(values)) % 7}))
    assert infer_schema(raw_table, [name, "x"], {}, [])[0].columns[0].kind == expected


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_unix_timestamps_encode_like_datetimes(unit):
    times = pd.DataFrame({"start": DAYS.as_unit(unit) + pd.Timedelta(seconds=7).as_unit(unit)})
    schema, table = infer_schema(as_raw_table(times.astype("int64")), ["start"], {}, [])
    np.testing.assert_allclose(table.dates[:, 0], 19358 + np.arange(200) + 7 / 86400, rtol=0, atol=1e-9)
    for rows in (times, times.astype("int64")):
        np.testing.assert_allclose(schema.encode(as_raw_table(rows)).dates, table.dates, rtol=0, atol=1e-9)
    assert infer_schema(as_raw_table(times.astype("int64")), ["start"], {"start": "date"}, [])[0] == schema
