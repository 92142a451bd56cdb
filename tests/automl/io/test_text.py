import pytest

from automl import DataError
from automl.io import streams
from tests.files import list_rows, read_content

CP1252_WORDS = ["été", "£12", "25°C", "€5", "Größe", "São Paulo", "it\u2019s", "à", "naïve", "m²"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("row_count", [1, 2, 50])
def test_unicode_and_cp1252_encodings_are_detected(encoding, row_count, tmp_path):
    for word in CP1252_WORDS:
        table = read_content(tmp_path, ("x,word\n" + f"1.5,{word}\n" * row_count).encode(encoding))
        assert list_rows(table)[:2] == [["x", "word"], ["1.5", word]]
        assert bool(table.context.describe_layout()) != encoding.startswith("utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_encoding_is_detected_from_a_late_non_ascii_character(encoding, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    table = read_content(tmp_path, ("x,word\n" + "1,tea\n" * 2000 + "2,café\n").encode(encoding))
    assert list_rows(table)[-1] == ["2", "café"]


@pytest.mark.parametrize(("encoding", "word"), [("cp1251", "Москва"), ("shift_jis", "東京"), ("cp1250", "Łódź")])
def test_explicit_encoding_overrides_detection(encoding, word, tmp_path):
    table = read_content(tmp_path, f"x,word\n1,{word}\n".encode(encoding), encoding=encoding)
    assert list_rows(table)[1] == ["1", word]


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("utf-8", "not valid utf-8 throughout"), ("klingon", "encoding='klingon'"), ("hex", "encoding='hex'")],
)
def test_invalid_encoding_is_rejected(encoding, message, tmp_path):
    with pytest.raises(DataError, match=message):
        read_content(tmp_path, "x,word\n1,café\n".encode("cp1252"), encoding=encoding)
