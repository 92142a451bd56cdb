import pytest

from automl import DataError
from automl.io import streams
from tests.files import list_rows, read_content

HEADER = "shop,visits,sales\n"
ROWS = [[shop, str(10 + index), f"{100 + 7 * index}.5"] for index, shop in enumerate(["north", "south"] * 5)]
BODY = "".join(",".join(row) + "\n" for row in ROWS)
EXPECTED_ROWS = [["shop", "visits", "sales"], *ROWS]


@pytest.mark.parametrize(
    "footer",
    [
        "Total,145,1320\n",
        'GRAND TOTAL:,,"$1,320.00"\n',
        ",145,1320\n",
        "Yhteensä,145,1320\n",
        "Total,1320\n",
        ",,1320\n",
        "Total,145,1320\n" + ",,\n" * 30,
        "Average,14.5,132\n",
        "Min,10,100.5\nMax,19,163.5\n",
        "1) provisional,,\n2) revised,,\n",
        "Total,145,1320\nMean,14.5,132\n\nSource: survey, 2024\n",
        ",,\nPrepared by finance,,\n",
        "(10 rows affected)\n",
        "All figures are in thousands,,\n",
        HEADER,
    ],
)
def test_footer_totals_and_notes_are_skipped_and_reported(footer, tmp_path):
    table = read_content(tmp_path, HEADER + BODY + footer)
    assert list_rows(table) == EXPECTED_ROWS
    assert footer.strip(",\n")[:3] in table.context.describe_skipped_rows()[0]


@pytest.mark.parametrize(
    "row",
    [
        "Total,12,130.5",
        "Average,19,101.5",
        "Total Wine,90,5000",
        "east,,",
        "north,,",
        "Total,12,400",
        "Max,19,163.5",
        "Source A,12,",
        "#1 Deli,12,",
    ],
)
def test_last_row_that_could_be_data_is_kept(row, tmp_path):
    assert list_rows(read_content(tmp_path, f"{HEADER}{BODY}{row}\n"))[-1] == [cell or None for cell in row.split(",")]


@pytest.mark.parametrize(
    "content",
    [
        HEADER + ",count,EUR\n" + BODY,
        HEADER + ",-,-\n" + BODY,
        HEADER + "name,-,(EUR)\n" + BODY,
        HEADER + "Total,145,1320\n" + BODY,
        "Report,Sales,2024\nAuthor,Finance,\n\n" + HEADER + BODY,
        "# a note, with a comma\n" * 150 + HEADER + BODY,
        HEADER + "-----+-----,,\n" + BODY,
        "Location,Figures,\n" + HEADER + BODY,
        "# exported, with, many, commas\n" + HEADER + BODY,
    ],
)
def test_preamble_lines_are_skipped_and_reported(content, tmp_path):
    table = read_content(tmp_path, content)
    assert list_rows(table) == EXPECTED_ROWS
    assert table.context.describe_skipped_rows() or table.context.describe_layout()


@pytest.mark.parametrize("separator_line", [HEADER, "\ufeff" + HEADER.upper(), "South total,145,1320\n"])
def test_repeated_header_or_subtotal_is_skipped(separator_line, tmp_path):
    assert list_rows(read_content(tmp_path, HEADER + BODY + separator_line + BODY)) == [*EXPECTED_ROWS, *ROWS]


def test_repeated_headers_and_totals_are_skipped_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 700)
    table = read_content(tmp_path, (HEADER + BODY) * 50 + "Total,7250,66000\n")
    assert list_rows(table) == [EXPECTED_ROWS[0], *ROWS * 50]
    assert "50 rows" in table.context.describe_skipped_rows()[0]


def test_statistic_below_a_numeric_column_is_skipped(tmp_path):
    content = "day,sales\n" + "".join(f"{day},{day**2}\n" for day in range(1, 10)) + "Median,25\n"
    assert list_rows(read_content(tmp_path, content))[-1] == ["9", "81"]


def test_total_as_an_ordinary_category_is_kept(tmp_path):
    assert len(read_content(tmp_path, HEADER + BODY.replace("south", "Total"))) == 10


@pytest.mark.parametrize("content", [BODY, "0.5,3,1\n0.7,2,0\n0.1,9,1\n", "Ann,3,1.5\nBo,2,0.5\nCy,9,1.5\n"])
def test_file_without_a_header_keeps_its_first_row(content, tmp_path):
    table = read_content(tmp_path, content)
    assert list_rows(table) == [["column 1", "column 2", "column 3"], *(row.split(",") for row in content.split())]
    assert "has no header" in table.context.describe_layout()[0]


@pytest.mark.parametrize("header", ["0,1,2", "2019,2020,2021", "7,3,5", "400.5,401.5,y"])
def test_numeric_header_is_detected(header, tmp_path):
    assert list_rows(read_content(tmp_path, f"{header}\n0.5,3.5,1\n0.7,2.5,0\n"))[0] == header.split(",")


@pytest.mark.parametrize("prefix", ["Source ", "#"])
def test_short_row_with_a_common_prefix_is_not_a_footnote(prefix, tmp_path):
    lines = ["tag,count,note", *(f"{prefix}{index},{index}{',x' * (index % 2)}" for index in range(10)), f"{prefix}Z"]
    assert list_rows(read_content(tmp_path, "\n".join(lines)))[1:] == [
        *([f"{prefix}{index}", str(index), "x" if index % 2 else None] for index in range(10)),
        [f"{prefix}Z", None, None],
    ]


@pytest.mark.parametrize(
    "lines",
    [
        [f"{test},{2000 + index},{index + len(test)}" for index in range(20) for test in ("HDL", "Total")],
        ["Basic,10,1", "Total Care,10,1", *["Basic,12,0"] * 10],
        [*["a,1,1"] * 3, *["b,0,1"] * 20, "c,3,1"],
        [*BODY.split(), "Max,11,105", "Max,12,110", "Min,13,120"],
        ["first,unknown,unknown", *BODY.split()],
        ["first,5 kg,3k", *BODY.split()],
    ],
)
def test_rows_that_resemble_totals_or_units_by_chance_are_kept(lines, tmp_path):
    assert list_rows(read_content(tmp_path, HEADER + "\n".join(lines)))[1:] == [line.split(",") for line in lines]


@pytest.mark.parametrize(
    "content",
    [
        BODY * 60 + "All shops,8700,79200\n",
        BODY * 60 + "Total,8700,79200\n" + ",,\n" * 2000,
        "Total,8700,79200\n" + BODY * 60,
        (BODY * 3 + "Subtotal,435,3960\n") * 20,
        (BODY * 20 + "Subtotal,2900,26400\n") * 3,
    ],
    ids=["unlabeled", "above empty rows", "first", "short runs", "long runs"],
)
def test_total_that_spans_several_chunks_is_skipped(content, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1900)
    assert list_rows(read_content(tmp_path, HEADER + content)) == [EXPECTED_ROWS[0], *ROWS * 60]


@pytest.mark.parametrize("title", ["Sales report\n", "Sales report,,\n"])
def test_repeated_title_and_unit_rows_are_skipped(title, tmp_path):
    assert list_rows(read_content(tmp_path, f"{title}{HEADER},count,EUR\n{BODY}" * 2)) == [*EXPECTED_ROWS, *ROWS]


def test_repeated_header_with_reordered_columns_is_rejected(tmp_path):
    with pytest.raises(DataError, match="another order: 'shop, sales, visits'"):
        read_content(tmp_path, f"{HEADER}{BODY}shop,sales,visits\n{BODY}")


@pytest.mark.parametrize("names", ["2021,2020", "1990,2015", "12/31/20,1/1/21", "0-4,5-9"])
def test_years_dates_and_bins_are_column_names(names, tmp_path):
    content = f"country,{names}\n" + "".join(f"C{index},{index},{500 * index}\n" for index in range(20))
    assert list_rows(read_content(tmp_path, content))[0] == ["country", *names.split(",")]


@pytest.mark.parametrize(
    "lines",
    [
        [f"{cap},{size}" for cap in ("flat", "round") for size in ("small", "large")] * 5,
        [f"{label},this is message number {index}" for index, label in enumerate(["ham", "spam"] * 5)],
        [f"{index},{index + 1},{index + 2}" for index in range(1, 10)],
        ["1.5,,,3", *["2.5,1,2,4"] * 9],
        ["39,State,17", *["25,Private,30"] * 20],
    ],
)
def test_first_row_that_resembles_the_others_is_data(lines, tmp_path):
    rows = list_rows(read_content(tmp_path, "\n".join(lines)))
    assert rows[1:] == [[cell or None for cell in line.split(",")] for line in lines]


@pytest.mark.parametrize(
    ("content", "names", "row_count"),
    [
        ("label,text,,,\n" + "ham,hello,,,\n" * 9 + "ham,one,two,three,four\n", ["label", "text"], 10),
        ("text,spam\n" + "hello,ham\nbuy,spam\n" * 9, ["text", "spam"], 18),
        ("Red,Blue\n" + "Red,\n,Blue\n" * 9, ["Red", "Blue"], 18),
        ("# a b c\n" + "1.5 2.5 3.5\n" * 3, ["a", "b"], 3),
    ],
)
def test_unusual_header_is_detected(content, names, row_count, tmp_path):
    table = read_content(tmp_path, content)
    assert (list(table.frame.columns[:2]), len(table)) == (names, row_count)
