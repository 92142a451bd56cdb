"""Numbers, dates and durations are parsed to the same values from every text format and input type."""

from datetime import time

import numpy as np
import pandas as pd
import pytest

from automl import DataError
from automl.data.columns import Column, Kind
from automl.data.raw_table import RawTable, as_raw_table
from automl.data.schema import Schema
from automl.data.schema_inference import infer_schema

AMOUNTS = np.arange(1000, 1040) * 1.25
TIMES = pd.Timestamp("1961-03-13 08:09:10") + pd.to_timedelta(np.arange(40) * 37_000_003, unit="s")


def build_text_table(cells):
    return RawTable(pd.DataFrame({"x": cells}, dtype="str"), "t.csv", is_text_format=True, delimiter=",")


def fit_column(cells, kind=None, raw_table=None):
    """Infer the schema of one column, and return the schema, the encoded values and the notes."""
    raw_table = raw_table or build_text_table(cells)
    notes = []
    schema, table = infer_schema(raw_table, ["x"], {"x": kind} if kind else {}, notes)
    np.testing.assert_array_equal(schema.encode(raw_table).to_matrix(), table.to_matrix())
    return schema, get_column_values(schema, table), " ".join(notes)


def get_column_values(schema, table):
    [column] = schema.columns
    return table.dates[:, 0] if column.kind is Kind.DATE else table.to_matrix()[:, 0] + column.offset


def encode_cells(schema, cells):
    return get_column_values(schema, schema.encode(as_raw_table({"x": cells})))


def to_days(times):
    return (pd.DatetimeIndex(times) - pd.Timestamp(0)) / pd.Timedelta(days=1)


@pytest.mark.parametrize("is_dataframe", [False, True])
@pytest.mark.parametrize(
    ("template", "scale"),
    [
        *((template, 1) for template in ("{} kg", "{}kg", "EUR {}", "{} USD", "R$ {}", "Rs.{}", "₹{:,}", "{} m²")),
        *((template, 1) for template in ("{} km/h", "{} °C", "{} sq ft", "{} beats/min", "US${:,}", "{} zł")),
        *((template, -1) for template in ("{}-", "(${:,})", "$({})", "-€{}", "{} €-")),
        ("{} %", 0.01),
        ("${}k", 1000),
    ],
)
def test_numbers_with_units_and_signs_keep_their_values(template, scale, is_dataframe):
    cells = [template.format(amount) for amount in AMOUNTS]
    values = fit_column(cells, raw_table=as_raw_table({"x": cells}) if is_dataframe else None)[1]
    np.testing.assert_allclose(values, AMOUNTS * scale, rtol=1e-6)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("<0.5", 0.5),
        (">= 7", 7),
        ("10+", 10),
        ("approx. 12", 12),
        ("100 - 200", 150),
        ("1 to 2", 1.5),
        ("$10-$20", 15),
        ("12.-", 12),
        ("1,00,000", 100_000),
        ("1k-5M", np.nan),
        ("ask", np.nan),
    ],
)
def test_bound_or_range_among_numbers_keeps_its_value(cell, expected):
    np.testing.assert_allclose(fit_column([*map(str, AMOUNTS), cell])[1], [*AMOUNTS, expected])


def test_other_units_are_converted_to_the_training_unit_or_rejected():
    schema, values, notes = fit_column(["1.5 kg", "2 kg", "3 KG", "500 g"])
    np.testing.assert_allclose(values, [1.5, 2, 3, 0.5])
    assert "read in kg" in notes
    np.testing.assert_allclose(encode_cells(schema, ["250g", "2 lbs", "4"]), [0.25, 0.907185, 4], rtol=1e-5)
    with pytest.raises(DataError, match=r"numbers in kg, but the table has '3 km'"):
        encode_cells(schema, ["3 km"])


def test_ambiguous_number_is_parsed_with_the_training_decimal_separator():
    schema = fit_column(["1,5", "2,25"])[0]
    np.testing.assert_allclose(encode_cells(schema, ["1.234"]), [1234])
    np.testing.assert_allclose(encode_cells(schema, ["1,234"]), [1.234], rtol=1e-6)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([*map(str, range(1, 9))] * 9 + ["unknown"] * 9, "number"),
        ([*map(str, range(300)), *["too low", "pending"] * 40], "number"),
        ([f"{low}-{2 * low}" for low in range(50, 150)], "number"),
        (["18-25", "26-35", "36-45", "46+"] * 9, "category"),
        (["0", "1", "1", "1", "2-10", "Over 10"] * 9, "category"),
        (["<=50K", ">50K"] * 9, "category"),
        (["2WD", "4WD"] * 9, "category"),
        (["3k", "5k", "10k"] * 9, "category"),
        (["3G", "4G", "5G"] * 9, "category"),
        (["1M", "3M", "1Y", "5Y"] * 9, "category"),
        (["1970s", "1980s"] * 9, "category"),
        ([f"{row}{seat}" for row in range(1, 30) for seat in "KLM"] * 3, "category"),
        ([f"{count}{scale}" for count in range(1, 30) for scale in "KM"] * 3, "number"),
        ([f"+4317048{line}" for line in range(1000, 1050)] * 3, "category"),
        ([*map(str, range(20000, 20100)), "20001-1234"] * 3, "category"),
        ([f"192.168.100.{host}" for host in range(100, 150)] * 3, "category"),
        (["1st", "2nd", "3rd"] * 9, "category"),
        (["2", "4", "more"] * 9, "category"),
        ([*map(str, range(1, 23)), "X", "Y"] * 9, "category"),
        ([*map(str, range(250, 700)), *(f"V{code}" for code in range(10, 20))] * 2, "category"),
        ([f"555-{line}" for line in range(1000, 1100)] * 3, "category"),
        ([f"1.{minor}.{patch}" for minor in range(1, 9) for patch in (10, 11, 12)] * 3, "category"),
        ([str(10**17 + code) for code in range(3)] * 20, "category"),
    ],
)
def test_mostly_numeric_column_is_a_number_but_codes_are_categories(cells, expected):
    assert fit_column(cells)[0].columns[0].kind == expected


def test_integer_strings_in_a_dataframe_are_categories_unless_one_is_a_missing_marker():
    digits = [*map(str, range(50, 90))] * 2
    assert fit_column(None, raw_table=as_raw_table({"x": digits}))[0].columns[0].kind == "category"
    np.testing.assert_array_equal(fit_column(None, raw_table=as_raw_table({"x": [*digits, "?"]}))[1][-2:], [89, np.nan])


def test_large_close_integers_in_a_file_stay_distinct():
    cells = [str(2**60 + offset) for offset in (3, 0, 1)]
    schema, table = infer_schema(build_text_table([*cells, "NA"]), ["x"], {}, [])
    np.testing.assert_array_equal(table.numbers[:, 0], [2, -1, 0, np.nan])
    assert schema.encode(build_text_table(cells[:1])).numbers[0, 0] == 2


@pytest.mark.parametrize(
    ("template", "unit"),
    [
        *((template, "D") for template in ("%m/%d/%y", "%d.%m.%y", "%y-%m-%d", "%d-%b-%y", "%A, %B %d, %Y")),
        *((template, "D") for template in ("%Y年%m月%d日", "%d %B %Y", "%Y.%m.%d", "%d%b%Y")),
        *((template, "M") for template in ("%b-%y", "%B %Y", "%Y-%m", "%m/%Y", "%m-%Y", "%YM%m", "%Y %b")),
        *((template, "m") for template in ("%d/%m/%Y %H.%M", "%d.%m.%Y %H:%M Uhr")),
        ("%Y-%m-%d_%H-%M-%S", "s"),
        *((template, "s") for template in ("%a %b %d %H:%M:%S +0000 %Y", "%d%b%Y:%H:%M:%S", "%Y%m%dT%H%M%S")),
        *((template, "s") for template in ("%m/%d/%Y %I:%M:%S %p", "%d/%b/%Y:%H:%M:%S +0000", "%c")),
        *((template, "s") for template in ("%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%dT%H:%M:%S.%f000Z")),
    ],
)
def test_date_format_is_parsed(template, unit):
    expected = to_days(TIMES.to_numpy().astype(f"datetime64[{unit}]").astype("datetime64[s]"))
    np.testing.assert_allclose(fit_column(TIMES.strftime(template))[1], expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("zone", ["-08:00", "-0800", " PST", " GMT-8", " Etc/GMT+8"])
def test_explicit_timezone_also_applies_to_later_naive_times(zone):
    schema, values, _ = fit_column(TIMES.strftime(f"%Y-%m-%d %H:%M:%S{zone}"))
    expected = to_days(TIMES + pd.Timedelta(hours=8))
    np.testing.assert_allclose(values, expected, rtol=0, atol=1e-9)
    np.testing.assert_allclose(encode_cells(schema, TIMES), expected, rtol=0, atol=1e-9)


def test_naive_times_follow_the_daylight_saving_of_the_training_timezone():
    aware_times = pd.date_range("2024-01-01 12:00", periods=12, freq="31D", tz="Europe/Berlin")
    schema, values, _ = fit_column(None, raw_table=as_raw_table({"x": aware_times}))
    for cells in (
        aware_times.tz_localize(None),
        aware_times.strftime("%d.%m.%Y %H:%M"),
        aware_times.tz_convert("Asia/Tokyo"),
    ):
        np.testing.assert_array_equal(encode_cells(schema, cells), values)
    schema, values_from_text, _ = fit_column(aware_times.astype(str))
    np.testing.assert_array_equal(values_from_text, values)
    with pytest.raises(DataError, match="several UTC offsets"):
        encode_cells(schema, aware_times.tz_localize(None))


@pytest.mark.parametrize(("first_year", "last_year"), [(1931, 2004), (1945, 1955), (2019, 2033), (1988, 2026)])
def test_century_is_inferred_from_the_training_rows(first_year, last_year):
    dates = pd.to_datetime([f"{year}-08-24" for year in range(first_year, last_year + 1)])
    for training_cells in (dates.strftime("%m/%d/%y"), dates.strftime("%Y-%m-%d")):
        schema, values, _ = fit_column(training_cells)
        np.testing.assert_array_equal(values, to_days(dates))
        np.testing.assert_array_equal(encode_cells(schema, dates[:1].strftime("%m/%d/%y")), values[:1])


def test_ambiguous_day_and_year_order_requires_a_declared_kind():
    cells = ["24-01-15", "24-02-03"]
    with pytest.raises(DataError, match="date:year-first"):
        fit_column(cells)
    schema, values, _ = fit_column(cells, "date:year-first")
    np.testing.assert_array_equal(values, to_days(["2024-01-15", "2024-02-03"]))
    assert schema.columns[0].get_declared_kind() == "date:year-first"


@pytest.mark.parametrize("cell", [45322, 20240131, 1706659200, 1706659200000])
def test_date_column_accepts_serial_dates_compact_dates_and_unix_timestamps(cell):
    np.testing.assert_array_equal(encode_cells(fit_column(TIMES.astype(str))[0], [cell]), to_days(["2024-01-31"]))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["08:30", "23:59:30", "1:05 PM", "12 am"], [30600, 86370, 47100, 0]),
        (["1h 30m", "45m", "2 days 3 hours", "PT1M30S"], [5400, 2700, 183600, 90]),
        (["1 days 00:00:01", "-1 days +23:00:00", "1 day, 2:00:00", "1:02.5"], [86401, -3600, 93600, 62.5]),
        (["48:29", "9:05", "1:01:25"], [2909, 545, 3685]),
        ([time(1, 30), time(2)], [5400, 7200]),
    ],
)
def test_clock_times_and_durations_are_converted_to_seconds(cells, expected):
    np.testing.assert_array_equal(fit_column(None, raw_table=as_raw_table({"x": cells}))[1], expected)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.jsonl", "t.parquet"])
def test_timedelta_has_the_same_value_in_every_file_format(name, tmp_path):
    frame = pd.DataFrame({"x": pd.to_timedelta([59, 3600, 200_001], unit="s")})
    writers = {
        "t.csv": lambda path: frame.to_csv(path, index=False),
        "t.xlsx": lambda path: frame.to_excel(path, index=False),
        "t.jsonl": lambda path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
        "t.parquet": frame.to_parquet,
    }
    writers[name](tmp_path / name)
    schema = fit_column(None, raw_table=as_raw_table(frame))[0]
    np.testing.assert_array_equal(schema.encode(as_raw_table(tmp_path / name)).numbers[:, 0], [59, 3600, 200_001])


def test_timedelta_is_rejected_if_the_training_numbers_had_no_unit():
    with pytest.raises(DataError, match="contains timedeltas"):
        encode_cells(fit_column(["1.5", "2.5"])[0], pd.to_timedelta([1], unit="D"))


def test_ordered_categorical_keeps_its_ranks_in_prediction_and_refit():
    grades = pd.Categorical(["high", "low", None, "mid"], ["low", "mid", "high"], ordered=True)
    schema, values, _ = fit_column(None, raw_table=as_raw_table({"x": grades}))
    np.testing.assert_array_equal(values, [2, 0, np.nan, 1])
    np.testing.assert_array_equal(encode_cells(schema, ["Mid", "extreme"]), [1, np.nan])
    refitted_table = infer_schema(build_text_table(["mid", "high"]), ["x"], {"x": "number"}, [], schema)[1]
    np.testing.assert_array_equal(refitted_table.numbers[:, 0], [1, 2])


def test_booleans_in_mixed_spellings_are_two_levels():
    cells = ["1", "yes", "TRUE", "Y", "0", "no", "False", "n"]
    for raw_table in (build_text_table(cells), as_raw_table({"x": [True, *cells[1:]]})):
        values = fit_column(None, raw_table=raw_table)[1]
        assert set(values[:4]) == {values[0]} != {values[4]} == set(values[4:])


def test_column_without_a_recorded_unit_or_century_is_read_as_in_format_1():
    schema = Schema((Column("x", Kind.NUMBER, decimal_separator=".", missing_texts=("10 - 20",)),))
    np.testing.assert_array_equal(encode_cells(schema, ["10 - 20", "$3", "€4"]), [np.nan, 3, 4])
    np.testing.assert_array_equal(encode_cells(schema, pd.to_timedelta([90], unit="s")), [90])
    date_schema = Schema((Column("x", Kind.DATE),))
    np.testing.assert_array_equal(encode_cells(date_schema, ["24-01-31"]), to_days(["2031-01-24"]))


@pytest.mark.parametrize(
    ("cell", "note"),
    [
        ("3k", "read as multipliers"),
        ("(3)", "read as negative"),
        ("30k-50k", "ranges as their midpoints"),
        ("3%", "read as fractions"),
    ],
)
def test_single_conversion_in_a_long_column_is_reported(cell, note):
    cells = ["7", "8", "5"] * 40_000
    cells[1] = cell
    assert note in fit_column(cells)[2]


def test_conversion_between_units_is_reported():
    assert "read in kg; converted from 'g'" in fit_column(["1.5 kg", "2 kg", "500 g"])[2]


@pytest.mark.parametrize(
    ("cells", "expected"), [(["$83,075", "$9,120"], [83075, 9120]), (["950", "1,200"], [950, 1200])]
)
def test_currency_or_short_integer_implies_that_commas_separate_thousands(cells, expected):
    np.testing.assert_array_equal(fit_column(cells)[1], expected)


def test_worksheet_text_follows_the_decimal_comma_of_other_columns(tmp_path):
    pd.DataFrame({"x": ["1.250", "2.317"], "other": ["0,5", "1,5"]}).to_excel(tmp_path / "t.xlsx", index=False)
    np.testing.assert_array_equal(fit_column(None, raw_table=as_raw_table(tmp_path / "t.xlsx"))[1], [1250, 2317])


def test_duration_without_hours_is_read_as_in_training():
    np.testing.assert_array_equal(encode_cells(fit_column(["48:29", "1:01:25"])[0], ["9:05"]), [545])


def test_month_names_and_timezone_abbreviations_are_parsed():
    values = fit_column(["3 maggio 2023", "4/dez/2023"])[1]
    np.testing.assert_array_equal(values, to_days(["2023-05-03", "2023-12-04"]))
    values = fit_column(["5 Jan 2023 12:00 ET", "5 Jul 2023 12:00 ET"])[1]
    np.testing.assert_allclose(values, to_days(["2023-01-05 17:00", "2023-07-05 16:00"]), rtol=0, atol=1e-9)
