"""Conversion of in-memory cells, and of arrays that were written as text, to images and multichannel series."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from automl.data.cells import is_pil_image
from automl.limits import check_limit
from search_spaces import Modality

type NumericCell = np.ndarray | list[np.ndarray]  # a list holds the channels of a series if their lengths differ
type MediaFormat = tuple[float, ...]  # the channel count of a series; the black and white values of an image array
type Channels = tuple[np.ndarray, ...]

SHAPE_SAMPLE_SIZE = 50  # the number of cells from which the shape is inferred
MAX_IMAGE_CHANNELS = 4


def is_array_like(cell: Any) -> bool:
    """Return whether `cell` is an array, a list or a tuple."""
    return isinstance(cell, np.ndarray | list | tuple)


def drop_empty_cells(cells: Sequence[Any]) -> list[Any]:
    """Return `cells` without empty arrays, and without texts such as "" and "[]"."""

    def is_empty(cell: Any) -> bool:
        return not cell.strip("[] ") if isinstance(cell, str) else is_array_like(cell) and not len(cell)

    return [cell for cell in cells if not is_empty(cell)]


def infer_media_format(modality: Modality, cells: Sequence[Any]) -> MediaFormat:
    """Return the format that the training `cells` have, or () if the modality or the cells need none."""
    if modality is Modality.SERIES:
        return (_infer_channel_count(cells),)
    arrays = [parse_array(cell) for cell in cells if isinstance(cell, np.ndarray | list)]
    if modality is not Modality.IMAGE or all(array.dtype == np.uint8 for array in arrays):
        return ()
    black_level = min(0, *map(np.nanmin, arrays))
    white_level = max(1, *map(np.nanmax, arrays))
    has_byte_range = black_level == 0 and 128 < white_level < 255
    return float(black_level), float(255 if has_byte_range else white_level)


def convert_cell(cell: Any, modality: Modality, media_format: MediaFormat) -> Any:
    """Return the series or the image in `cell`. Raise `ValueError` or `TypeError` if it has none."""
    if modality is Modality.SERIES:
        return _convert_series(_parse_numeric_cell(cell), channel_count=int(media_format[0]))
    if modality is not Modality.IMAGE:
        raise TypeError("it must be the path of a file")
    return cell if is_pil_image(cell) else _convert_image(parse_array(cell), media_format)


def parse_array(cell: Any) -> np.ndarray:
    """Return the numbers in `cell`. If its channels differ in length, return only the first channel."""
    numbers = _parse_numeric_cell(cell)
    return numbers if isinstance(numbers, np.ndarray) else numbers[0]


def _infer_channel_count(cells: Sequence[Any]) -> int:
    """Return the size of the smallest axis that is the same in all 2-D cells, or 1 if there is none."""
    shapes = [_get_shape(_parse_numeric_cell(cell)) for cell in drop_empty_cells(cells)[:SHAPE_SAMPLE_SIZE]]
    if any(len(shape) != 2 for shape in shapes):
        return 1
    return min((sizes[0] for sizes in zip(*shapes, strict=True) if len(set(sizes)) == 1), default=1)


def _get_shape(numbers: NumericCell) -> tuple[int, ...]:
    return numbers.shape if isinstance(numbers, np.ndarray) else (len(numbers), sum(map(len, numbers)))


def _convert_image(image: np.ndarray, value_range: MediaFormat) -> np.ndarray:
    """Return `image` as bytes of shape (height, width) or (height, width, channels)."""
    is_channels_first = image.ndim == 3 and image.shape[0] <= MAX_IMAGE_CHANNELS < image.shape[2]
    if is_channels_first:
        image = np.moveaxis(image, 0, 2)
    if image.ndim == 2 and image.shape[1] in (3, 4) and image.shape[0] > 2 * MAX_IMAGE_CHANNELS:
        raise ValueError(f"its shape {image.shape} is that of one row of a color image. Put a single image in a list")
    channel_count = image.shape[2] if image.ndim == 3 else None
    if image.ndim not in (2, 3) or (channel_count or 1) > MAX_IMAGE_CHANNELS or not image.size:
        raise ValueError(f"its shape is {image.shape}, not (height, width) with up to {MAX_IMAGE_CHANNELS} channels")
    # A uint8 image is rescaled only if the white level of the training images is above 1.
    if image.dtype != np.uint8 or (value_range and value_range[1] > 1):
        black_level, white_level = value_range or (0, 255 if image.dtype.kind != "f" or image.max() > 1 else 1)
        intensities = np.clip((image - black_level) / (white_level - black_level), 0, 1)
        image = np.nan_to_num(intensities * 255).round().astype(np.uint8)
    return image[..., 0] if channel_count == 1 else image


def _convert_series(channels: NumericCell, channel_count: int) -> Channels | None:
    """Return the channels of a series, or None if it has no finite value."""
    if isinstance(channels, np.ndarray):
        if channels.ndim not in (1, 2):
            raise ValueError(f"it has {channels.ndim} dimensions, not 1 or 2")
        is_channels_last = channels.ndim == 2 and len(channels) != channel_count and channels.shape[1] == channel_count
        channels = list(channels.T if is_channels_last else np.atleast_2d(channels))
    if not any(np.isfinite(channel).any() for channel in channels):
        return None
    if len(channels) != channel_count:
        raise ValueError(f"it has {len(channels)} channels, but the other rows have {channel_count}")
    check_limit("steps", max(map(len, channels)), "it")
    return tuple(np.asarray(channel, float) for channel in channels)


def _parse_numeric_cell(cell: Any) -> NumericCell:
    if isinstance(cell, str):
        cell = _parse_array_text(cell)
    if isinstance(cell, np.ndarray) and cell.dtype.kind in "uif":
        return cell
    if not isinstance(cell, np.ndarray | list | tuple | pd.Series):
        raise TypeError(f"it is {cell!r:.40}, not an array")
    if any(isinstance(element, str) for element in cell[:1]):
        raise TypeError("it contains strings, not numbers")
    if len(cell) and all(map(is_array_like, cell)):
        arrays = [parse_array(element) for element in cell]
        return np.stack(arrays) if len({array.shape for array in arrays}) == 1 else arrays
    return np.array(cell, float)


def _parse_array_text(text: str) -> Any:
    """Return the nested lists in JSON, in a Python repr, or in NumPy's format without commas."""
    if "..." in text:
        raise ValueError("it was truncated with '...' when it was saved")
    text = text.lower().replace("nan", "null").replace("none", "null")
    if "," not in text:
        text = re.sub(r"\.(?!\d)", "", text)  # JSON has no trailing decimal point
        text = re.sub(r"(?<=[^\[\s])\s+(?=[^\]\s])", ",", text)
    return json.loads(text)
