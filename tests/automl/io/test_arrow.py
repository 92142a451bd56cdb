from datetime import time
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from automl.data.raw_table import as_raw_table
from automl.data.schema_inference import infer_schema


def encode_column(table):
    _, encoded_table = infer_schema(as_raw_table(table), ["x"], {}, [])
    return encoded_table.to_matrix()[:, 0]


@pytest.mark.parametrize(
    "table",
    [
        *(
            pl.DataFrame({"x": pl.Series([0, None, -1, 5], dtype=dtype), "y": [1, 2, 3, 4]})
            for dtype in (pl.Int128, pl.Object, pl.Float16, pl.Decimal(20, 0))
        ),
        pl.DataFrame({"x": pl.Series([2**90, None, 2**90 - 1, 2**90 + 5], dtype=pl.UInt128)}),
        pa.table({"x": pc.run_end_encode(pa.array([0, None, -1, 5]))}),
        pa.table({"x": pa.array([Decimal(0), None, Decimal(-1), Decimal(5)], pa.decimal256(50, 2))}),
    ],
)
def test_unusual_numeric_dtypes_keep_their_values(table):
    np.testing.assert_array_equal(encode_column(table), [0, np.nan, -1, 5])


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame({"x": pl.Series(["a", "b", "a"], dtype=pl.Categorical)}),
        pl.DataFrame({"x": [b"a", b"b", b"a"]}),
        pl.DataFrame({"x": [{"key": 1}, {"key": 2}, {"key": 1}]}),
        pl.DataFrame({"x": [time(1), time(2), time(1)]}),
        pa.table({"x": pa.array(["a", "b", "a"], pa.string_view())}),
    ],
)
def test_non_numeric_dtypes_preserve_equality_of_cells(table):
    first, second, third = encode_column(table)
    assert first == third != second
