"""Validating the user's tasks, and concatenating them for compiled code."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from anchors import MetaFeatures
from automl.arguments import as_dataset
from automl.data.columns import Kind
from automl.data.inference import infer_column
from automl.data.parsing import parse_dataset
from automl.discovery.scoring import TaskSet
from automl.errors import DataError, format_values
from search_spaces import Task
from search_spaces.programs.interpreter import MAX_COLUMNS
from search_spaces.table import MAX_MAGNITUDE

MAX_TASKS = 1000
MIN_ROWS = 10
# Larger tasks are subsampled: more rows would slow the search without improving its result.
MAX_ROWS_PER_TASK = 2000
MAX_TOTAL_CELLS = 2_000_000
MODALITY = "tasks"  # keeps the anchors of discoveries separate from those of tables


def load_tasks(datasets: Any, target: Any, seed: int) -> TaskSet:
    """Return `datasets` validated, shuffled, subsampled and concatenated."""
    if not isinstance(datasets, list) or not 0 < len(datasets) <= MAX_TASKS:
        raise DataError(f"tasks must be a family's name, or a list of 1 to {MAX_TASKS:,} tables or (X, y) pairs")
    parsed_tasks = []
    for number, dataset in enumerate(datasets, start=1):
        try:
            parsed_tasks.append(_parse_task(dataset, target))
        except DataError as error:
            raise DataError(f"task {number}: {error}") from error
    is_classification = all(len(np.unique(y)) == 2 for _, y in parsed_tasks)
    column_counts = [x.shape[1] for x, _ in parsed_tasks]
    max_column_count = max(column_counts)
    max_row_count = int(np.clip(MAX_TOTAL_CELLS / max_column_count / len(parsed_tasks), MIN_ROWS, MAX_ROWS_PER_TASK))
    rng = np.random.default_rng(seed)
    feature_blocks = []
    label_blocks = []
    for x, y in parsed_tasks:
        row_indices = rng.permutation(len(y))[:max_row_count]
        labels = (y == y.max()).astype(float) if is_classification else y
        feature_blocks.append(np.pad(x[row_indices], ((0, 0), (0, max_column_count - x.shape[1]))))
        label_blocks.append(labels[row_indices])
    return TaskSet(
        x=np.ascontiguousarray(np.vstack(feature_blocks)),
        y=np.concatenate(label_blocks),
        row_offsets=np.cumsum([0, *map(len, label_blocks)]),
        column_counts=np.array(column_counts),
        label_scales=np.array([y[len(y) // 2 :].std() or y.std() or 1.0 for y in label_blocks]),
        is_classification=is_classification,
    )


def _parse_task(dataset: Any, target: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the features and labels of one task as arrays of floats."""
    parsed = parse_dataset(as_dataset(dataset, target), [])
    table = parsed.raw_table
    feature_names = [name for name in parsed.feature_names if parsed.kinds.get(name) != Kind.IGNORE]
    if parsed.roles:
        raise DataError(f"discover does not support {' or '.join(parsed.roles)}")
    if table.sparse is not None or not 0 < len(feature_names) <= MAX_COLUMNS:
        raise DataError(f"expected 1 to {MAX_COLUMNS} dense feature columns, but found {len(feature_names):,}")
    if len(table) < MIN_ROWS:
        raise DataError(f"expected at least {MIN_ROWS} rows, but found {len(table)}")
    if parsed.labels.shape[1] != 1 or parsed.labels.iloc[:, 0].nunique() < 2:
        raise DataError("expected one target column, with at least 2 distinct values")
    y = parsed.labels.iloc[:, 0]
    if not pd.api.types.is_numeric_dtype(y):
        if y.nunique() > 2:
            raise DataError(f"the target must have numbers or two classes, but has {format_values(y.unique(), 4)}")
        y, _ = pd.factorize(y, sort=True)
    feature_columns = [infer_column(table, name, Kind.NUMBER, [])[1] for name in feature_names]
    labels = np.asarray(y, float)
    for name, values in zip([*feature_names, *parsed.labels], [*feature_columns, labels], strict=True):
        if not (np.abs(values) < MAX_MAGNITUDE).all():
            raise DataError(f"column {name!r} must have only finite numbers, of magnitude below {MAX_MAGNITUDE:g}")
    return np.column_stack(feature_columns).astype(float), labels


def compute_metafeatures(tasks: TaskSet) -> MetaFeatures:
    """Return the meta-features under which the store records a discovery. Each task counts as an output."""
    sorted_values = np.sort(tasks.x, axis=0).tobytes() + np.sort(tasks.y).tobytes()
    return MetaFeatures(
        fingerprint=hashlib.sha256(sorted_values).hexdigest()[:16],
        task=Task.BINARY if tasks.is_classification else Task.REGRESSION,
        row_count=int(np.diff(tasks.row_offsets).mean()),
        column_count=tasks.x.shape[1],
        output_count=len(tasks.column_counts),
        categorical_fraction=0,
        max_cardinality=0,
        missing_fraction=0,
        imbalance=0,
        modalities=MODALITY,
    )
