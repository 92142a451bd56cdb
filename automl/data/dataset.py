"""The public description of the training data."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Dataset:
    """Data and the roles of its columns. Nothing is read or validated until the dataset is used.

    Args:
        data: A table, the path of a file or a directory, or `(X, y)`.
        target: A column name, or a list of them. The default is the column named "target", "label" or "class".
        groups: A column name, or one value per row. Rows with the same value stay on one side of every split.
        time: A column name, or one value per row. No row is validated by a model that was trained on later rows.
        weights: A column name, or one non-negative weight per row.
        positive: The positive class of a binary target. The default is the class that means true, such as "yes" or
            1, and otherwise the minority class.
        kinds: Column types by column name, which override the inferred ones: "number", "category", "date", "text",
            "image", "audio", "video", "series" or "ignore".
        name: The dataset's name in the anchor store.
        encoding: The encoding of a text file. By default UTF-8, UTF-16 or Windows-1252 is detected.
        sheet: The name or 0-based index of a worksheet. The default is the first visible one that has a table.
    """

    data: Any
    _: KW_ONLY
    target: Any = None
    groups: Any = None
    time: Any = None
    weights: Any = None
    positive: Any = None
    kinds: Mapping[Any, str] | None = None
    name: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
