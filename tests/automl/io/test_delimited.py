import csv
import io
import random

import pytest

from automl import DataError
from automl.io import streams
from tests.files import list_rows, read_content


@pytest.mark.parametrize("seed", range(40))
def test_csv_writer_output_is_read_back_at_any_block_size(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(streams, "BLOCK_BYTES", rng.choice([200, 1000, 1 << 20]))
    fragments = ["tea", "é", '"', '""', ",", ";", "\t", "\n", "\r\n", " ", "\\", "|"]
    rows = [["number", "first", "second"]]
    for index in range(150):
        texts = [f"a{''.join(rng.choices(fragments, k=rng.randrange(5)))}z" for _ in range(2)]
        rows.append([str(index), *texts])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=rng.choice(",;\t|"), quoting=quoting).writerows(rows)
    assert list_rows(read_content(tmp_path, buffer.getvalue())) == rows


@pytest.mark.parametrize("seed", range(40))
def test_unbalanced_quotes_in_unquoted_text_lose_no_row(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(streams, "BLOCK_BYTES", rng.choice([200, 1 << 20]))
    notes = rng.choices(["good", '"Best ever', 'fits a 15"', 'a 5" nail'], [30, 1, 1, 1], k=150)
    rows = [["number", "note", "y"], *([str(index), note, "1"] for index, note in enumerate(notes))]
    delimiter = rng.choice(",\t;")
    assert list_rows(read_content(tmp_path, "\n".join(map(delimiter.join, rows)))) == rows


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('a, b\n1, "x, y"\n2, "z"\n', [["a", "b"], ["1", "x, y"], ["2", "z"]]),
        ('a,b\n1,"say \\"hi\\", ok"\n2,z\n', [["a", "b"], ["1", 'say "hi", ok'], ["2", "z"]]),
        ('a,b\n1,"a 15" screen, new"\n2,z\n', [["a", "b"], ["1", 'a 15" screen, new'], ["2", "z"]]),
        ('a,b\n1,x\n2,"open\n', [["a", "b"], ["1", "x"], ["2", '"open']]),
        ('a,b\nx,"one\ntwo, three"\ny,z\n', [["a", "b"], ["x", "one\ntwo, three"], ["y", "z"]]),
        ('a\tb\tc\n1\tx\ty\n2\t"x\ty"\n', [["a", "b", "c"], ["1", "x", "y"], ["2", '"x', 'y"']]),
        ("a,b\n1,x,\n2,y,\n", [["a", "b"], ["1", "x"], ["2", "y"]]),
        ("a,b,\n1,x\n2,y\n", [["a", "b"], ["1", "x"], ["2", "y"]]),
        ("a,b\n1,x\n2,y,,\n3,z\n", [["a", "b"], ["1", "x"], ["2", "y"], ["3", "z"]]),
        ('"a","b"\n"1",5,x\n"2",6,y\n', [["column 1", "a", "b"], ["1", "5", "x"], ["2", "6", "y"]]),
        ('"a" "b"\n"r1" 5 "x y"\n"r2" 6 "z"\n', [["column 1", "a", "b"], ["r1", "5", "x y"], ["r2", "6", "z"]]),
        ("a,b,c\n1,x,5\n2,y\n3,z\n", [["a", "b", "c"], ["1", "x", "5"], ["2", "y", None], ["3", "z", None]]),
        ("  a   b  c\n1.5   x  3\n 12  yy  4\n", [["a", "b", "c"], ["1.5", "x", "3"], ["12", "yy", "4"]]),
        ("a\n1\n\n3\n\n\n", [["a"], ["1"], [None], ["3"]]),
        ('a\r\n1\r\n""\r\n', [["a"], ["1"], [None]]),
        ("a\n\n1\n\n2\n\n3\n", [["a"], ["1"], ["2"], ["3"]]),
        ("price\n1,5\n2,25\n", [["price"], ["1,5"], ["2,25"]]),
        ("text\nHello, you\nFine\nSee you\nBye\n", [["text"], ["Hello, you"], ["Fine"], ["See you"], ["Bye"]]),
        ("unit price\n5 kg\n6 kg\n", [["unit price"], ["5 kg"], ["6 kg"]]),
        ("a,b\n1,x\n# a, b, and c\n2,y\n", [["a", "b"], ["1", "x"], ["2", "y"]]),
    ],
)
def test_irregular_csv_keeps_its_rows_and_columns(content, expected, tmp_path):
    assert list_rows(read_content(tmp_path, content)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "row 2 of rows.csv has 2 cells"),
        ("a,b,c\n1,x,3\n1,x,3\n4,5\n6,7\n", "row 3 of rows.csv has 2 cells"),
        ("a,b\n1,x\n2,y\n3,Smith, John\n", "row 3 of rows.csv has 3 cells"),
    ],
)
def test_row_with_ambiguous_cell_count_is_rejected(content, message, tmp_path):
    with pytest.raises(DataError, match=message):
        read_content(tmp_path, content)


def test_very_long_cell_is_read(tmp_path):
    text = "word, " * 1_600_000 + "end"
    assert list_rows(read_content(tmp_path, f'a,b\n1,"{text}"\n2,x\n'))[1:] == [["1", text], ["2", "x"]]


@pytest.mark.slow
def test_very_wide_table_is_read(tmp_path):
    rows = [[f"c{index}" for index in range(5000)], *[["0.12345678901234567890123456789"] * 5000] * 3]
    assert list_rows(read_content(tmp_path, "\n".join(map(",".join, rows)))) == rows


@pytest.mark.parametrize("text", ["Order\n1,apple\n2,pear", "12 Main St\n15, Springfield"])
def test_multiline_cell_that_resembles_rows_is_one_cell(text, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    rows = [["number", "text"], *([str(index), text] for index in range(200))]
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    assert list_rows(read_content(tmp_path, buffer.getvalue())) == rows
