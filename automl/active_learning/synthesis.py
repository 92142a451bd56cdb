"""Query synthesis: new rows that are variants of the committee's most uncertain rows."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from automl.active_learning.features import PoolFeatures
from automl.data.cells import to_object_array
from automl.data.columns import MEDIA_KINDS, Kind
from automl.errors import AutoMLError
from search_spaces.core.media import UnreadableError
from search_spaces.readers.images import load_image

NEIGHBOR_COUNT = 12  # a row is interpolated with one of this many nearest neighbors
MAX_IMAGE_SIDE = 512
MAX_ROTATION_DEGREES = 15
MAX_SHIFT_FRACTION = 0.08
MAX_CROP_FRACTION = 0.08


def synthesize_variants(
    features: PoolFeatures, rows: np.ndarray, reference_rows: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """Return one variant of each of `rows`: an augmented image, or a mix with a neighbor among `reference_rows`."""
    frame = features.pool.take_rows(rows).frame
    columns = features.schema.used_columns
    if image_columns := features.schema.list_columns(Kind.IMAGE):
        image_media = (media for media in features.take_rows(rows).media if media.modality == Kind.IMAGE)
        for column, media in zip(image_columns, image_media, strict=True):
            frame[column.name] = to_object_array(
                [_augment_image(item, rng) for item in media.items[media.item_indices]]
            )
        return frame
    if all(column.kind in MEDIA_KINDS for column in columns):
        raise AutoMLError(f"synthesis supports tables and images, not {columns[0].kind}. Use query or offer.")
    neighbor_index = NearestNeighbors(n_neighbors=min(NEIGHBOR_COUNT, len(reference_rows)))
    neighbor_index.fit(features.embed_rows(features.take_rows(reference_rows)))
    points = features.embed_rows(features.take_rows(rows))
    neighbors = reference_rows[neighbor_index.kneighbors(points, return_distance=False)]
    selected_neighbors = neighbors[np.arange(len(rows)), rng.integers(neighbors.shape[1], size=len(rows))]
    numeric_names = [column.name for column in columns if column.kind is Kind.NUMBER]
    return _mix_rows(frame, features.pool.take_rows(selected_neighbors).frame, numeric_names, rng)


def _mix_rows(
    rows: pd.DataFrame, neighbors: pd.DataFrame, numeric_names: list[str], rng: np.random.Generator
) -> pd.DataFrame:
    """Take each cell from the row or its neighbor. A number is interpolated, and rounded if both are integers."""
    fractions = rng.random(len(rows))
    mixed_columns = {}
    for name, values in rows.items():
        neighbor_values = neighbors[name]
        mixed_values = values.where(rng.random(len(rows)) > fractions, neighbor_values)
        if name in numeric_names and values.dtype.kind in "iuf":
            interpolated_values = values.astype(float) * (1 - fractions) + neighbor_values.astype(float) * fractions
            has_fraction = (values % 1 != 0) | (neighbor_values % 1 != 0)
            mixed_values = (
                interpolated_values.where(has_fraction, interpolated_values.round())
                .fillna(mixed_values)
                .astype(values.dtype)
            )
        mixed_columns[name] = mixed_values
    return pd.DataFrame(mixed_columns)


def _augment_image(item: Any, rng: np.random.Generator) -> Any:
    """Return the image slightly rotated, shifted and cropped, or None if it is unreadable."""
    from PIL import Image

    try:
        image = load_image(item, MAX_IMAGE_SIDE)
    except UnreadableError:
        return None
    image.thumbnail((MAX_IMAGE_SIDE, MAX_IMAGE_SIDE))
    size = np.array(image.size)
    border_color = tuple(np.median(np.asarray(image)[0], axis=0).astype(int).tolist())
    shift = tuple((size * rng.uniform(-MAX_SHIFT_FRACTION, MAX_SHIFT_FRACTION, 2)).tolist())
    angle = rng.uniform(-MAX_ROTATION_DEGREES, MAX_ROTATION_DEGREES)
    rotated_image = image.rotate(angle, Image.Resampling.BICUBIC, translate=shift, fillcolor=border_color)
    margin = size * rng.uniform(0, MAX_CROP_FRACTION)
    return rotated_image.resize(image.size, box=(*margin, *(size - margin)))
