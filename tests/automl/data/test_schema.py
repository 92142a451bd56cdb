import numpy as np
import pandas as pd
import pytest

from automl import AutoMLWarning, DataError, limits
from automl.data.raw_table import RawTable, as_raw_table
from automl.data.schema_inference import infer_schema
from tests.tables import make_churn_table, make_linear_data, make_training_data


def build_text_table(**columns):
    return RawTable(pd.DataFrame(columns, dtype="str"), "t.csv", is_text_format=True, delimiter=",")


def fit_schema(raw_table, **kinds):
    notes = []
    schema, table = infer_schema(raw_table, list(raw_table.frame.columns), kinds, notes)
    return schema, table, " ".join(notes)


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1,234", "5,678.5"], [1234, 5678.5]),
        (["1,234", "5,25"], [1.234, 5.25]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1,23,456", "1'000.5"], [123456, 1000.5]),
        (["(12.5)", "\u22123", "-$4", "50%", "1e3"], [-12.5, -3, -4, 0.5, 1000]),
    ],
)
def test_number_format_is_inferred_from_the_whole_column(texts, values):
    np.testing.assert_allclose(fit_schema(build_text_table(x=texts))[1].numbers[:, 0], values, rtol=1e-6)


def test_ambiguous_number_is_resolved_by_other_columns_or_a_declared_kind():
    ambiguous_texts = ["1,234", "12"]
    with pytest.raises(DataError, match=r"'x' contains '1,234'.*number:decimal-comma"):
        fit_schema(build_text_table(x=ambiguous_texts))
    assert fit_schema(build_text_table(x=ambiguous_texts), x="number:decimal-point")[1].numbers[0, 0] == 1234
    assert fit_schema(build_text_table(x=ambiguous_texts, y=["0,5", "2"]))[1].numbers[0, 0] == pytest.approx(1.234)
    assert fit_schema(build_text_table(x=["1.234", "12"], y=["0,5", "2"]))[1].numbers[0, 0] == 1234


def test_ambiguous_date_order_is_resolved_by_a_declared_kind_or_the_training_rows():
    ambiguous_texts = build_text_table(when=["01/02/2024", "03/04/2024"])
    with pytest.raises(DataError, match=r"'01/02/2024'.*date:day-first"):
        fit_schema(ambiguous_texts)
    with pytest.raises(DataError, match="day first in '13/01/2024' but the month first in '01/13/2024'"):
        fit_schema(build_text_table(when=["13/01/2024", "01/13/2024"]))
    first_of_february = (pd.Timestamp("2024-02-01") - pd.Timestamp(0)).days
    assert fit_schema(ambiguous_texts, when="date:day-first")[1].dates[0, 0] == first_of_february
    day_first_schema, *_ = fit_schema(build_text_table(when=["25/12/2023", "01/01/2024"]))
    assert day_first_schema.encode(ambiguous_texts).dates[0, 0] == first_of_february


def test_case_variants_are_merged_only_in_files_and_never_for_short_codes():
    answers = ["Red", "red", "Red", "Tan", "TAN", "Tan"]
    grades = ["A", "a", "AA", "Aa", "A", "a"]
    schema, _, notes = fit_schema(build_text_table(answer=answers, grade=grades))
    assert [set(column.levels) for column in schema.columns] == [{"Red", "Tan"}, {"A", "a", "AA", "Aa"}]
    assert "red = Red" in notes
    assert len(fit_schema(as_raw_table(pd.DataFrame({"answer": answers})))[0].columns[0].levels) == 4


def test_na_and_none_are_categories_in_a_text_column():
    schema, table, _ = fit_schema(build_text_table(country=["NA", "DE", "None", None]))
    assert [schema.columns[0].levels[code] for code in table.categories[:, 0]] == ["NA", "DE", "None", ""]


def test_rare_words_among_numbers_are_missing_values():
    schema, table, notes = fit_schema(build_text_table(x=[*(f"{index}.5" for index in range(40)), "unknown"]))
    assert np.isnan(table.numbers[:, 0]).tolist() == [False] * 40 + [True]
    assert "'unknown'" in notes
    assert np.isnan(schema.encode(build_text_table(x=["unknown"])).numbers).all()
    with pytest.raises(DataError, match=r"'x' should contain numbers.*'tall'"):
        schema.encode(build_text_table(x=["tall"]))


def test_new_rows_are_coerced_to_the_training_schema():
    schema, *_ = fit_schema(
        build_text_table(code=["007", "010", "007"], count=["1", "2", "5"], flag=["True", "False", "True"])
    )
    new_rows = pd.DataFrame({"extra": 0, "FLAG": [0, 1, 1], "count": [None, None, None], "code": [10.0, 7, 99]})
    table = schema.encode(as_raw_table(new_rows))
    assert table.categories.tolist() == [[1, 1], [0, 0], [-1, 0]]
    assert np.isnan(table.numbers).all()
    with pytest.raises(DataError, match="lacks columns that the model needs: 'code', 'count'"):
        schema.encode(as_raw_table(new_rows[["FLAG"]]))


def test_large_numbers_stay_distinct_and_infinity_is_missing():
    table = fit_schema(as_raw_table(pd.DataFrame({"x": [1e12, 1e12 + 1, np.inf]})))[1]
    np.testing.assert_array_equal(table.numbers[:, 0], [0, 1, np.nan])


def test_only_row_identifiers_are_ignored():
    rng = np.random.default_rng(0)
    table = make_churn_table().assign(
        id=np.sort(rng.permutation(400)[:300]),
        key=[f"K{index}" for index in range(300)],
        shop=np.arange(300) // 3,
        remark=[f"call number {index}" for index in range(300)],
        price=rng.choice(10**7, 300, replace=False),
        weight=rng.random(300) + 1,
        family=np.arange(300) // 2,
    )
    training_data = make_training_data(table, target="churned", weights="weight", groups="family")
    assert {column.name for column in training_data.schema.used_columns} == {
        *make_churn_table().columns[:-1],
        "shop",
        "remark",
        "price",
    }
    assert "'id', 'key'" in training_data.notes[1]


def test_row_identifier_with_a_declared_kind_is_kept():
    training_data = make_training_data(
        make_churn_table().assign(id=np.arange(300)), target="churned", kinds={"id": "number"}
    )
    assert "id" in [column.name for column in training_data.schema.used_columns]


@pytest.mark.parametrize("as_text", [False, True])
def test_leaking_column_is_named_in_a_warning(as_text):
    table = make_churn_table().sort_values("churned")
    refund = np.where(table["churned"] == "yes", 10, 0) + np.arange(300) % 3
    with pytest.warns(AutoMLWarning, match="'refund'"):
        make_training_data(table.assign(refund=refund.astype(str) if as_text else refund), target="churned")


@pytest.mark.parametrize(
    ("unit", "make_data"),
    [
        ("columns", lambda: (np.zeros((2, 100_001)), [0, 1])),
        ("classes", lambda: (make_linear_data(5000)[0], (np.arange(5000) // 2).astype(str))),
        ("targets", lambda: (make_linear_data(5)[0], make_linear_data(5, 1001)[0])),
        ("categories", lambda: (make_churn_table(), make_linear_data(300)[1])),
    ],
)
def test_input_above_a_limit_is_rejected(unit, make_data, monkeypatch):
    monkeypatch.setitem(limits.INPUT_LIMITS, "categories", 13 if unit == "categories" else 10**6)
    with pytest.raises(DataError, match=f"{unit}; the limit is"):
        make_training_data(make_data())


def test_thousands_separator_is_not_silently_read_as_a_decimal_point(tmp_path):
    (tmp_path / "t.csv").write_text("x;y\n1.234;a\n12.567;b\n")
    for raw_table in (as_raw_table(tmp_path / "t.csv"), build_text_table(x=["950", "1.200"])):
        with pytest.raises(DataError, match="number:decimal-comma"):
            fit_schema(raw_table)


def test_declared_format_is_applied_and_contradictions_are_rejected():
    raw_table = build_text_table(when=["01.02.2024", "01.03.2024"], x=["1.234", "5"])
    schema, table, _ = fit_schema(raw_table, when="date:month-first", x="number:decimal-comma")
    assert (np.diff(table.dates[:, 0]), table.numbers[0, 1]) == (1, 1234)
    with pytest.raises(DataError, match="'25/12/2024', which contradicts"):
        schema.encode(build_text_table(when=["25/12/2024"], x=["5"]))
    with pytest.raises(DataError, match=r"decimal separator '\.', which contradicts"):
        schema.encode(build_text_table(when=["12/25/2024"], x=["2.5"]))


def test_training_columns_that_differ_only_in_case_are_not_interchangeable():
    with pytest.raises(DataError, match="needs: 'T'"):
        fit_schema(build_text_table(T=["1", "2"], t=["3", "5"]))[0].encode(build_text_table(t=["3"]))


def test_category_codes_do_not_follow_the_order_of_the_rows():
    codes = fit_schema(build_text_table(name=[f"person {index // 2:03}" for index in range(500)]))[1].categories[:, 0]
    assert abs(np.corrcoef(codes, np.arange(500))[0, 1]) < 0.15
