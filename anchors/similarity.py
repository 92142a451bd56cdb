"""Distances between datasets, computed from their meta-features."""

import sqlite3
from dataclasses import astuple, fields

import numpy as np

from anchors.columns import get_column
from anchors.records import MetaFeatures

NUMERIC_FIELDS = [field.name for field in fields(MetaFeatures) if field.type in (int, float)]
# Distances are scaled so that a tenfold difference in the row count is a distance of 1.
TASK_DISTANCE = 0.6  # added if the datasets have different tasks
MODALITY_DISTANCE = 1.5  # added for each modality that only one of the two datasets has


def compute_distances(connection: sqlite3.Connection, metafeatures: MetaFeatures) -> dict[str, float]:
    """Return the distance to each stored dataset, by fingerprint. It is infinite if no modality is shared."""
    numeric_columns = ", ".join(f"CAST({get_column(name)} AS REAL)" for name in NUMERIC_FIELDS)
    stored_rows = connection.execute(f"SELECT fingerprint, task, {numeric_columns}, modalities FROM datasets")
    fingerprints, tasks, *numeric_values, modalities = zip(astuple(metafeatures), *stored_rows, strict=True)
    embeddings = _embed_metafeatures(dict(zip(NUMERIC_FIELDS, np.array(numeric_values, float), strict=True)))
    squared_distances = np.square(embeddings - embeddings[:, :1]).sum(axis=0)
    squared_distances += np.where(np.array(tasks) != metafeatures.task, TASK_DISTANCE**2, 0)
    squared_distances += [_compute_squared_modality_distance(metafeatures.modalities, str(text)) for text in modalities]
    return dict(zip(fingerprints[1:], np.sqrt(squared_distances[1:]).tolist(), strict=True))


def compute_similarity_weight(distance: float) -> float:
    """Return the weight of a dataset at `distance`. It decays slowly, since distant datasets are informative too."""
    return 1 / (0.25 + distance**2)


def _compute_squared_modality_distance(first_text: str, second_text: str) -> float:
    first_modalities = set(first_text.split())
    second_modalities = set(second_text.split())
    if first_modalities.isdisjoint(second_modalities):
        return np.inf
    return MODALITY_DISTANCE**2 * len(first_modalities ^ second_modalities)


def _embed_metafeatures(values: dict[str, np.ndarray]) -> np.ndarray:
    """Return the scaled coordinates (rows) of the datasets (columns), given the `values` of each field."""

    def compute_log_count(name: str) -> np.ndarray:
        return np.log10(np.maximum(values[name], 1))

    nonlinearity = values["neighbor_landmark"] - values["linear_landmark"]
    return np.vstack(
        [
            compute_log_count("row_count"),
            0.8 * compute_log_count("column_count"),
            0.6 * compute_log_count("output_count"),
            0.25 * compute_log_count("max_cardinality"),
            values["categorical_fraction"],
            values["missing_fraction"],
            0.5 * values["imbalance"],
            1.5 * values["neighbor_landmark"],
            3 * nonlinearity,
        ]
    )
