"""Reading a column of texts, file paths, images or series as `Media`, and reporting the files that are unusable."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl.data.categories import factorize
from automl.data.cells import is_pil_image, to_object_array
from automl.data.media_arrays import Channels, MediaFormat, convert_cell, is_array_like
from automl.data.raw_table import RawTable
from automl.errors import DataError, format_values, warn
from automl.limits import check_limit
from search_spaces import Modality
from search_spaces.core.media import Media

FILE_MODALITIES = (Modality.IMAGE, Modality.AUDIO, Modality.VIDEO)
MAX_LISTED_FILES = 5


class NoFilesError(DataError):
    """None of the files in a column exists."""


def read_media(
    raw_table: RawTable, name: str, *, modality: Modality, media_format: MediaFormat, allows_working_directory: bool
) -> Media:
    """Return the column's items. A file that does not exist becomes a missing value, and is listed in `failures`."""
    cells = raw_table.frame[name]
    is_in_working_directory = allows_working_directory and uses_working_directory(raw_table, name, modality)
    directory = Path() if is_in_working_directory else raw_table.directory
    items: list[Any]
    if modality is Modality.TEXT:
        codes, texts = factorize(cells)
        check_limit("characters", max(map(len, texts), default=0), f"a text in column {name!r}")
        items = [*texts, ""]
    elif modality in FILE_MODALITIES and not any(map(_is_in_memory, cells.to_numpy(object))):
        codes, texts = factorize(cells)
        items = [*(_resolve_path(text, directory) for text in texts), None]
    else:
        codes = np.arange(len(cells))
        items = _convert_cells(cells, modality, media_format, directory)
    item_indices = np.where(codes < 0, len(items) - 1, codes)  # after `factorize`, the last item is the missing value
    media = Media(modality, to_object_array(items), item_indices).compact()
    if modality in FILE_MODALITIES:
        _validate_files(media)
    return media


def combine_series(columns: list[Media], channel_counts: list[int]) -> Media:
    """Return one series column that has the channels of all `columns`. A missing cell gives empty channels."""
    items: list[Channels | None] = []
    for cells in zip(*(column.items[column.item_indices] for column in columns), strict=True):
        channels: list[np.ndarray] = []
        for cell, channel_count in zip(cells, channel_counts, strict=True):
            channels += cell or [np.empty(0)] * channel_count
        items.append(tuple(channels) if any(cells) else None)
    return Media(Modality.SERIES, to_object_array(items), np.arange(len(items)))


def uses_working_directory(raw_table: RawTable, name: str, modality: Modality) -> bool:
    """Return whether the column's relative paths resolve in the working directory, but not in the table's directory."""
    if modality not in FILE_MODALITIES:
        return False
    texts = [str(cell) for cell in raw_table.frame[name].tolist() if isinstance(cell, str | os.PathLike)]

    def has_any_file(directory: Path) -> bool:
        paths = (Path(text.strip()) for text in texts)
        return any(not path.is_absolute() and (directory / path).is_file() for path in paths)

    return not has_any_file(raw_table.directory) and has_any_file(Path())


def is_existing_file(text: str, raw_table: RawTable) -> bool:
    """Return whether `text` is the path of a file, relative to the table's directory or the working directory."""
    paths = (_resolve_path(text, directory) for directory in (raw_table.directory, Path()))
    return any(path and path.is_file() for path in paths)


def get_item_signature(item: Any) -> bytes:
    """Return bytes that identify `item`. For a file this is only its size, which does not change when it is copied."""
    if isinstance(item, tuple):
        return b"|".join(map(get_item_signature, item))
    if isinstance(item, Path):
        return str(item.stat().st_size).encode()
    if item is None or isinstance(item, str):
        return str(item).encode(errors="replace")
    return str(np.shape(item)).encode() + np.asarray(item).tobytes()


def check_missing_files(media: Media, name: str) -> None:
    """Warn of the files that `read_media` did not find. Raise `NoFilesError` if it found none."""
    if not (paths := [str(path) for path in media.failures.values()]):
        return
    if all(item is None for item in media.items):
        raise NoFilesError(
            f"none of the files in column {name!r} exists, such as {paths[0]!r}. A path is relative to the directory "
            f"of the table's file, or to the working directory if the table is in memory."
        )
    warn(
        f"{len(paths):,} of the files in column {name!r} do not exist, and are treated as missing values: "
        f"{format_values(paths, MAX_LISTED_FILES)}"
    )


def find_failed_files(columns: Sequence[Media]) -> dict[int, Any]:
    """Return one missing or unreadable file for each affected row, by row index. Call this after predicting."""
    return {
        int(row_index): media.failures[media.item_indices[row_index]]
        for media in columns
        if media.modality in FILE_MODALITIES
        for row_index in np.flatnonzero(np.isin(media.item_indices, list(media.failures)))
    }


def format_files(items: Iterable[Any]) -> str:
    """Return the first few distinct paths of `items`. An item in memory is shown as its type."""
    names = [str(item) if isinstance(item, Path) else type(item).__name__ for item in items]
    return format_values(dict.fromkeys(names), MAX_LISTED_FILES)


def warn_download(model_name: str) -> None:
    """Warn that a pretrained model is being downloaded."""
    warn(f"downloading {model_name} from the Hugging Face hub; later fits will use the local copy")


def warn_unreadable(items: Sequence[Any]) -> None:
    """Warn of the `items` that could not be decoded, if there are any."""
    if items:
        warn(f"{len(items):,} of the files cannot be read, and are treated as missing values: {format_files(items)}")


def _is_in_memory(cell: Any) -> bool:
    return is_array_like(cell) or is_pil_image(cell)


def _resolve_path(text: str, directory: Path) -> Path | None:
    if not (text := text.strip()):
        return None
    # `Path.expanduser` would raise for a file whose name starts with a tilde.
    return (directory / os.path.expanduser(text)).absolute()  # noqa: PTH111


def _convert_cells(cells: pd.Series, modality: Modality, media_format: MediaFormat, directory: Path) -> list[Any]:
    """Return an item for each of `cells`, which may mix arrays, images and paths."""
    items: list[Any] = []
    for row_number, (cell, is_missing) in enumerate(zip(cells.tolist(), cells.isna().tolist(), strict=True), start=1):
        if is_missing:
            items.append(None)
        elif modality in FILE_MODALITIES and not _is_in_memory(cell):
            items.append(_resolve_path(str(cell), directory))
        else:
            try:
                items.append(convert_cell(cell, modality, media_format))
            except (ValueError, TypeError) as error:
                raise DataError(
                    f"row {row_number} of column {cells.name!r} is not valid {modality} data: {error}"
                ) from error
    return items


def _validate_files(media: Media) -> None:
    """Check the size of each file, and move the paths that do not exist from `media.items` to `media.failures`."""
    for index, item in enumerate(media.items):
        if not isinstance(item, Path):
            continue
        if item.is_file():
            check_limit(f"MB of {media.modality}", item.stat().st_size // 10**6, str(item))
        else:
            media.failures[index] = item
            media.items[index] = None
