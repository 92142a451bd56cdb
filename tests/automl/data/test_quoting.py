import csv

import numpy as np
import pandas as pd
import pytest

from tests.tables import make_training_data


@pytest.mark.parametrize(
    ("quoting", "expected_kind"),
    [(csv.QUOTE_NONNUMERIC, "category"), (csv.QUOTE_ALL, "number"), (csv.QUOTE_MINIMAL, "number")],
)
def test_quoted_integers_are_categories_only_if_other_numbers_are_unquoted(tmp_path, quoting, expected_kind):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"store": rng.integers(10, 15, 60).astype(str), "visits": rng.integers(50, size=60)})
    table["price"] = [f"{price:,.2f}" for price in rng.uniform(1000, 2000, 60)]
    table.assign(target=rng.normal(size=60)).to_csv(tmp_path / "table.csv", index=False, quoting=quoting)
    kinds = [column.kind for column in make_training_data(tmp_path / "table.csv").schema.columns]
    assert kinds == [expected_kind, "number", "number"]
