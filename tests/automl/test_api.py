import re

import pytest

import automl
from tests.tables import make_churn_table, make_linear_data


@pytest.mark.parametrize(
    ("arguments", "keywords", "suggested_call"),
    [
        ((make_churn_table(), "churned"), {}, "target='churned'"),
        (make_linear_data(), {}, "automl.fit((X, y))"),
        (make_linear_data()[:1], {"y": make_linear_data()[1]}, "automl.fit((X, y))"),
        ((make_churn_table(),), {"target": "churned", "groups": "city"}, "automl.Dataset(data, groups=...)"),
    ],
)
def test_call_in_the_style_of_another_library_suggests_the_correct_call(arguments, keywords, suggested_call):
    with pytest.raises(automl.AutoMLError, match=re.escape(suggested_call)):
        automl.fit(*arguments, **keywords)
