from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import automl
from automl import extras, limits
from automl.data.raw_table import as_raw_table
from tests import media
from tests.tables import make_churn_table, make_training_data

pytestmark = pytest.mark.extra

Y = media.make_labels(40)


def infer_kinds(data, **roles):
    return {column.name: str(column.kind) for column in make_training_data(data, **roles).schema.columns}


def read_items(data, **roles):
    [column] = make_training_data(data, **roles).sample.table.media
    return column.items[column.item_indices]


def test_free_text_is_distinguished_from_categories_and_dates():
    table = make_churn_table(80).assign(
        review=media.make_reviews(),
        chinese=[f"这家酒店非常好{chr(0x4E00 + index)}" for index in range(80)],
        answer=["I do not agree with this at all", "I quite agree with all of this"] * 40,
        when=[f"{1 + index % 28} Jan {2000 + index} 10:00" for index in range(80)],
    )
    kinds_by_name = infer_kinds(table, target="churned")
    assert [kinds_by_name[name] for name in ("review", "chinese", "answer", "when", "city")] == [
        "text",
        "text",
        "category",
        "date",
        "category",
    ]
    kinds_by_name = infer_kinds(table, target="churned", kinds={"review": "category", "answer": "text"})
    assert (kinds_by_name["review"], kinds_by_name["answer"]) == ("category", "text")


@pytest.mark.parametrize(
    ("rows", "kind"),
    [
        (media.make_reviews(40), "text"),
        (np.array(media.make_reviews(40)), "text"),
        (pd.Series(media.make_reviews(40)), "text"),
        (media.make_striped_images(), "image"),
        (media.make_striped_images()[..., 0], "image"),
        (list(map(Image.fromarray, media.make_striped_images())), "image"),
        (media.make_sine_series(), "series"),
        (np.random.default_rng(0).normal(size=(40, 3, 20)), "series"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_list_or_array_of_media_is_one_column(rows, kind):
    assert infer_kinds((rows, Y)) == {"0": kind}


def test_image_arrays_are_normalized_from_any_scale_and_axis_order():
    images = media.make_striped_images()
    for variant in (images / 255, images.astype(int), images.transpose(0, 3, 1, 2)):
        np.testing.assert_array_equal(np.stack(read_items((variant, Y))), images)


def test_series_are_read_identically_from_arrays_columns_and_files(tmp_path):
    series = np.random.default_rng(0).normal(size=(40, 2, 20))
    table = pd.DataFrame({"a": series[:, 0].tolist(), "b": series[:, 1].tolist(), "label": Y})
    table.to_csv(tmp_path / "t.csv", index=False)
    table.to_parquet(tmp_path / "t.parquet")
    table.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    for data in [(series, Y), (series.transpose(0, 2, 1), Y), table, *tmp_path.glob("t.*")]:
        np.testing.assert_allclose(np.array(read_items(data).tolist()), series, atol=1e-9)


def test_series_with_the_wrong_channel_count_is_reported_by_row():
    training_data = make_training_data((np.random.default_rng(0).normal(size=(40, 2, 20)), Y))
    with pytest.raises(automl.DataError, match="row 1 of column '0' is not valid series data: it has 3 channels"):
        training_data.schema.encode(as_raw_table(np.ones((1, 3, 20))))


def test_relative_paths_resolve_against_the_table_directory_then_the_working_directory(tmp_path, monkeypatch):
    table = media.write_files(tmp_path / "set", "image")
    expected = read_items(table).tolist()
    table["file"] = table["file"].str.removeprefix(f"{tmp_path}/set/")
    table.to_csv(tmp_path / "set" / "inside.csv", index=False)
    table.to_csv(tmp_path / "outside.csv", index=False)
    assert read_items(tmp_path / "set" / "inside.csv").tolist() == expected
    with pytest.raises(automl.DataError, match=r"none of the files in column 'file' exists, such as '.*lying/000.png'"):
        read_items(tmp_path / "outside.csv")
    with pytest.warns(automl.AutoMLWarning, match="The column is ignored"):
        assert infer_kinds(table.assign(size=np.arange(40) % 7))["file"] == "ignore"
    monkeypatch.chdir(tmp_path / "set")
    assert read_items(tmp_path / "outside.csv").tolist() == expected


def test_subdirectories_are_classes(tmp_path):
    table = media.write_files(tmp_path / "set" / "train", "image").sort_values("file")
    (tmp_path / "set" / "train" / "lying" / "._000.png").write_bytes(b"resource fork")
    (tmp_path / "set" / "train" / "README.txt").write_text("about")
    for directory in (tmp_path / "set" / "train", tmp_path / "set"):
        assert list(map(str, read_items(directory))) == table["file"].tolist()
        assert make_training_data(directory).target.labels == ("lying", "upright")
    media.write_files(tmp_path / "set" / "test", "image", 2)
    with pytest.raises(automl.DataError, match=r"not classes. Pass its 'train' directory"):
        make_training_data(tmp_path / "set")


def test_file_names_of_a_text_directory_are_ignored(tmp_path):
    for index, text in enumerate(media.make_reviews(10)):
        (tmp_path / "set" / str(index % 2)).mkdir(parents=True, exist_ok=True)
        (tmp_path / "set" / str(index % 2) / f"{index}.txt").write_text(text)
    assert infer_kinds(tmp_path / "set") == {"file": "ignore", "text": "text"}


def test_file_above_the_size_limit_is_rejected(tmp_path):
    table = media.write_files(tmp_path, "image")
    with Path(table["file"][3]).open("wb") as file:
        file.truncate((limits.INPUT_LIMITS["MB of image"] + 1) * 10**6)
    with pytest.raises(automl.DataError, match=r"003.png has 201 MB of image; the limit is 200"):
        make_training_data(table)


def test_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(automl.AutoMLError, match=r'pip install ".\[image\]"'):
        make_training_data((media.make_striped_images(), Y))
    assert 'pip install ".[text]"' in make_training_data((media.make_reviews(40), Y)).notes[-1]


def test_media_rows_are_subsampled_to_the_budget_with_a_warning():
    with pytest.warns(automl.AutoMLWarning, match="200 of 1,000 rows"):
        training_data = make_training_data(
            (media.make_striped_images(1000, size=8), media.make_labels(1000)), time_budget=0.1
        )
    assert 150 < len(training_data.sample) == len(training_data.sample.table.media[0].items) < 250


def test_bins_domains_and_empty_lists_are_not_media():
    table = make_churn_table(80).assign(
        bin=["[0, 10]", "[10, 20]"] * 40, site=["a.com.au", "b.edu.au"] * 40, tags=[[]] * 80
    )
    kinds_by_name = infer_kinds(table, target="churned")
    assert [kinds_by_name[name] for name in ("bin", "site", "tags")] == ["category", "category", "ignore"]


def test_series_are_parsed_from_list_and_numpy_text_with_missing_values(tmp_path):
    cells = [np.array([np.nan, index, -1e-7 * index]) for index in range(39)]
    for convert in (np.array, np.ndarray.tolist):
        pd.DataFrame({"s": [*map(convert, cells), []], "label": Y}).to_csv(tmp_path / "t.csv", index=False)
        *items, empty_item = read_items(tmp_path / "t.csv")
        np.testing.assert_allclose(np.array(items)[:, 0], cells)
        assert empty_item is None
