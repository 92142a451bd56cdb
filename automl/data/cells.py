"""Inputs that have one cell per row, such as a directory of files, an array of images or a list of texts."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl.errors import DataError
from automl.io.context import ReadOptions
from automl.io.text import read_text
from search_spaces import Modality

EXTENSIONS_BY_MODALITY = {
    Modality.IMAGE: "jpg jpeg jfif png gif bmp tif tiff webp avif pgm ppm",
    Modality.AUDIO: "wav flac ogg oga opus mp3 m4a aac aif aiff au wma",
    Modality.VIDEO: "mp4 m4v mov mkv webm avi wmv flv mpg mpeg",
}
MODALITIES_BY_SUFFIX = {
    f".{extension}": modality
    for modality, extensions in EXTENSIONS_BY_MODALITY.items()
    for extension in extensions.split()
}
HIDDEN_PREFIXES = (".", "__MACOSX")
SPLIT_NAMES = {"train", "test", "val", "valid", "validation", "dev"}


def is_pil_image(cell: Any) -> bool:
    """Return whether `cell` is a Pillow image, without importing Pillow."""
    return type(cell).__module__.startswith("PIL.")


def to_object_array(cells: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Return a 1-D object array of `cells`, even if they are themselves arrays."""
    return np.fromiter(cells, object, len(cells))


def as_cells(rows: Any) -> np.ndarray | None:
    """Return `rows` as an object array if each is one text, path, image or series, and otherwise None.

    A 1-D sequence of numbers gives None, since it could be either one row or one column.
    """
    if isinstance(rows, np.ndarray) and rows.dtype.kind != "O":
        is_text_vector = rows.ndim == 1 and rows.dtype.kind in "UT"
        return to_object_array(rows) if is_text_vector or rows.ndim in (3, 4) else None
    if not isinstance(rows, np.ndarray | list | pd.Series) or getattr(rows, "ndim", 1) != 1 or not len(rows):
        return None
    cells = to_object_array(list(rows))
    present_cells = cells[~pd.isna(cells)]
    if not len(present_cells):
        return None
    if all(isinstance(cell, str | os.PathLike) or is_pil_image(cell) for cell in present_cells):
        return cells
    if not all(isinstance(cell, np.ndarray | list) and len(cell) for cell in present_cells):
        return None
    # Flat sequences of equal length are the rows of a table, unless they are in a Series.
    is_nested = isinstance(present_cells[0][0], np.ndarray | list)
    is_ragged = len(set(map(len, present_cells))) > 1
    return cells if is_nested or is_ragged or isinstance(rows, pd.Series) else None


def read_directory(directory: Path, options: ReadOptions) -> pd.DataFrame:
    """Return a row for each file of the most frequent modality in `directory`.

    The columns are `file` (the relative path), `text` (for text files) and `label` (the subdirectory, if any).
    """
    paths_by_modality = _group_files_by_modality(directory)
    if not paths_by_modality:
        raise DataError(f"{directory} is a directory, but contains no image, audio, video or .txt files")
    # If the file counts are tied, the text files are probably annotations of the media files.
    modality = max(paths_by_modality, key=lambda key: (len(paths_by_modality[key]), key is not Modality.TEXT))
    paths = paths_by_modality[modality]
    frame = pd.DataFrame({"file": [path.as_posix() for path in paths]})
    if modality is Modality.TEXT:
        frame["text"] = [read_text(directory / path, options) for path in paths]

    # An unpacked archive often has an extra top-level directory that contains all files.
    common_depth = len(Path(os.path.commonpath([path.parent for path in paths])).parts)
    labels = [next(iter(path.parent.parts[common_depth:]), None) for path in paths]
    subdirectory_names = {label.lower() for label in labels if label}
    if "train" in subdirectory_names and subdirectory_names <= SPLIT_NAMES:
        raise DataError(
            f"the subdirectories of {directory} are splits of a dataset, not classes. Pass its 'train' directory."
        )
    return frame.assign(label=labels) if any(labels) else frame


def get_directory_kinds(frame: pd.DataFrame) -> dict[str, str]:
    """Return the kinds for a frame from `read_directory`. The paths of text files would leak their labels."""
    return {"file": "ignore", "text": "text"} if "text" in frame else {}


def _group_files_by_modality(directory: Path) -> dict[Modality, list[Path]]:
    """Return the sorted relative paths of the media and text files that are not hidden."""
    # Unlike `**`, the first `*` follows a symbolic link to a directory.
    all_paths = [*directory.glob("*"), *directory.glob("*/**/*")]
    paths_by_modality: dict[Modality, list[Path]] = {}
    for path in sorted(path.relative_to(directory) for path in all_paths):
        suffix = path.suffix.lower()
        modality = Modality.TEXT if suffix == ".txt" else MODALITIES_BY_SUFFIX.get(suffix)
        if modality and not any(part.startswith(HIDDEN_PREFIXES) for part in path.parts):
            paths_by_modality.setdefault(modality, []).append(path)
    return paths_by_modality
