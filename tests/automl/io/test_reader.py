import gzip
import json
import random
import zipfile
from compression import zstd

import pandas as pd
import pytest

from automl import DataError
from automl.data import files
from automl.data.raw_table import as_raw_table
from automl.io import columnar, context, streams, text
from automl.io.context import ReadContext, ReadOptions
from automl.io.reader import iter_chunks
from tests.files import list_rows, read_content

FRAME = pd.DataFrame({"x": [1.5, None, -2.25], "kind": ["a b", "c", None]})
ARFF = "% note\n@RELATION r\n@attribute x REAL\n@attribute 'kind' {'a b', c}\n@data\n1.5,'a b'\n?, c\n{0 -2.25, 1 ?}\n"
WRITERS = {
    **{f"t.csv.{suffix}": lambda path: FRAME.to_csv(path, index=False) for suffix in ("zip", "gz", "bz2", "xz")},
    "t.csv.zst": lambda path: path.write_bytes(zstd.compress(FRAME.to_csv(index=False).encode())),
    "t.jsonl.gz": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "t.jsonl.zip": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "t.json": lambda path: FRAME.to_json(path, orient="records", indent=1),
    "t.parquet.gz": lambda path: path.write_bytes(gzip.compress(FRAME.to_parquet())),
    "t.parquet": FRAME.to_parquet,
    "t.feather": FRAME.to_feather,
    "t.dta": lambda path: FRAME.to_stata(path, write_index=False),
    "t.arff": lambda path: path.write_text(ARFF),
    "t.xlsx": lambda path: FRAME.to_excel(path, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_is_read(name, tmp_path):
    WRITERS[name](tmp_path / name)
    frame = as_raw_table(tmp_path / name, may_be_number=lambda name, decimal_separator: True).frame
    assert frame["x"].astype(float).equals(FRAME["x"])
    assert frame["kind"].astype("str").equals(FRAME["kind"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WRITERS)
def test_corrupt_file_is_read_or_raises_data_error(name, tmp_path):
    path = tmp_path / name
    WRITERS[name](path)
    content = path.read_bytes()
    rng = random.Random(0)
    error_count = 0
    for _ in range(20):
        index = rng.randrange(len(content))
        corrupt_tail = rng.randbytes(3) + content[index + 3 :]
        path.write_bytes(content[:index] + rng.choice([b"", corrupt_tail]))
        try:
            as_raw_table(path)
        except DataError:
            error_count += 1
    assert error_count > 0


@pytest.mark.parametrize("name", ["parts", "parts.parquet"])
def test_partitioned_parquet_directory_is_one_table(name, tmp_path):
    pd.DataFrame({"x": [1, 2, 3], "site": ["a b", "a b", "c"]}).to_parquet(tmp_path / name, partition_cols=["site"])
    (tmp_path / name / "_SUCCESS").touch()
    assert list_rows(as_raw_table(tmp_path / name)) == [["x", "site"], [1, "a b"], [2, "a b"], [3, "c"]]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.Index([7, 3, 5], name="key"), {"key": [7, 3, 5]}),
        (pd.RangeIndex(2000, 2006, 2, name="year"), {"year": [2000, 2002, 2004]}),
        (pd.Index([7, 3, 5]), {}),
    ],
)
def test_named_parquet_index_is_a_column(index, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "CHUNK_CELL_COUNT", 1)
    pd.DataFrame({"x": [1, 2, 3]}, index=index).to_parquet(tmp_path / "t.parquet")
    assert as_raw_table(tmp_path / "t.parquet").frame.to_dict("list") == {"x": [1, 2, 3]} | expected


def test_json_key_from_a_late_row_is_a_column_in_every_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 500)
    (path := tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, [{"a": 1}] * 500 + [{"b": "late"}, {}])))
    chunks = list(iter_chunks(ReadContext(path)))
    assert len(chunks) > 3
    assert [cell for chunk in chunks for cell in chunk["b"].to_pylist()] == [None] * 500 + ["late", None]


def test_archive_of_several_tables_is_rejected_with_their_names(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for name in ("train.csv", "__MACOSX/._train.csv", "README.md"):
            archive.writestr(name, "a,b\n1,2\n")
    assert len(as_raw_table(tmp_path / "t.zip")) == 1
    with zipfile.ZipFile(tmp_path / "t.zip", "a") as archive:
        archive.writestr("test.csv", "a,b\n1,2\n")
    with pytest.raises(DataError, match=r"2 files \('train.csv', 'test.csv'\)"):
        as_raw_table(tmp_path / "t.zip")


def test_table_over_the_memory_limit_is_rejected_early(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 10_000)
    monkeypatch.setattr(files, "MIN_EXTRAPOLATION_BYTES", 0)
    (path := tmp_path / "t.csv").write_text("a,b\n" + "1,2\n" * 500_000)
    read_context = ReadContext(path, ReadOptions(memory_bytes=1 << 20))
    with pytest.raises(DataError, match="the memory limit allows a table of 1 MB"):
        files.read_frame(read_context)
    assert read_context.progress < 0.1


def test_decompression_bomb_is_rejected_when_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(context, "get_allotted_memory", lambda: 1 << 30)
    compressed_rows = gzip.compress((b"x" * 500 + b",y\n") * 20_000)
    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n") + compressed_rows * 200)
    with pytest.raises(DataError, match="expands to about"):
        sum(map(len, iter_chunks(ReadContext(path))))


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.arff"])
def test_line_over_the_length_limit_is_rejected(name, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_ROW_BYTES", 1 << 20)
    with pytest.raises(DataError, match="longer than the limit of 1 MB"):
        read_content(tmp_path, "x" * (2 << 20), name)


@pytest.mark.parametrize("late_cell", ["007", "unknown", "1.000,5"])
def test_numeric_column_with_a_late_non_numeric_cell_is_read_as_text(late_cell, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 500)
    (path := tmp_path / "t.csv").write_text("a;b\n" + "10;2.50\n" * 500 + f"{late_cell};3\n")
    frame = as_raw_table(path, may_be_number=lambda name, decimal_separator: True).frame
    assert frame.to_dict("list") == {"a": ["10"] * 500 + [late_cell], "b": [2.5] * 500 + [3]}


def test_parquet_is_recognized_under_any_suffix(tmp_path):
    pd.DataFrame({"a": [1, 2]}).to_parquet(path := tmp_path / "t.parquet.snappy")
    assert list_rows(as_raw_table(path)) == [["a"], [1], [2]]
