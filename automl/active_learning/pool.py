"""The unlabeled pool's raw rows and their ids. Offered and synthesized rows are numbered downward from -1."""

import base64
import hashlib
import io
from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from automl.data.cells import get_directory_kinds, is_pil_image, to_object_array
from automl.data.dataset import Dataset
from automl.data.labels import read_labels
from automl.data.media import get_item_signature
from automl.data.parsing import DEFAULT_TARGET_NAMES
from automl.data.raw_table import RawTable, as_raw_table
from automl.data.schema import Schema
from automl.data.schema_inference import infer_schema
from automl.errors import DataError, format_values
from automl.io.arrow import MAX_EXACT_INTEGER
from automl.io.cells import format_cell
from automl.io.context import ReadOptions
from search_spaces.table import Table

ADDED_ID_PREFIX = "new-"


class Pool:
    def __init__(self, dataset: Dataset, options: ReadOptions | None = None) -> None:
        data = dataset.data
        target = dataset.target
        if any(role is not None for role in (dataset.groups, dataset.time, dataset.weights)):
            raise DataError("active learning does not support groups, time or weights")
        raw_table = as_raw_table(data, options)
        self.raw_table = raw_table
        if not len(raw_table) or raw_table.sparse is not None:
            raise DataError(
                f"{raw_table.title} is empty or sparse. pool must be a dense table, a directory or a list of media."
            )
        self.index = data.index if isinstance(data, pd.DataFrame | pd.Series) else pd.RangeIndex(len(raw_table))
        if not self.index.is_unique:
            raise DataError("the pool's index provides the row ids, so it must be unique. Call reset_index() first.")
        self.kinds = {raw_table.require_column(name, "the"): kind for name, kind in (dataset.kinds or {}).items()}
        if raw_table.is_directory:
            self.kinds = get_directory_kinds(raw_table.frame) | self.kinds
        target_like_names = [
            name
            for name in raw_table.frame.columns
            if name.casefold() in DEFAULT_TARGET_NAMES and name not in self.kinds
        ]
        if target is None and target_like_names:  # as a feature, a partly filled label column would leak the target
            target = target_like_names[0] if len(target_like_names) == 1 else target_like_names
        if not isinstance(target, str | int | None):
            raise DataError(f"active learning takes one target column, not {target!r}")
        self.target = None if target is None else raw_table.require_column(target, "target")
        self.feature_names = [name for name in raw_table.frame.columns if name != self.target]
        self.initial_labels: dict[int, Any] = {}  # keyed by row index
        if self.target:
            labels = read_labels(raw_table, [self.target], self.kinds, [])[self.target].dropna()
            labels = labels[labels.map(format_cell).astype("str").str.strip() != ""]
            self.initial_labels = dict(zip(labels.index.tolist(), map(to_python_scalar, labels.tolist()), strict=True))
        self.added_rows: list[dict[str, Any]] = []
        context = raw_table.context
        self.notes = context.describe_layout() + context.describe_skipped_rows() if context else []

    @cached_property
    def encoded(self) -> tuple[Schema, Table]:
        """The pool's schema and table, before any media are encoded."""
        return infer_schema(self.raw_table, self.feature_names, self.kinds, self.notes)

    def __len__(self) -> int:
        return len(self.raw_table)

    def take_rows(self, rows: Iterable[int]) -> RawTable:
        rows = np.fromiter(rows, int)
        frame = self.raw_table.frame[self.feature_names].iloc[rows[rows >= 0]]
        if added_rows := [self.added_rows[-1 - row] for row in rows[rows < 0]]:
            cells = {
                name: to_object_array([_deserialize_cell(row.get(name)) for row in added_rows])
                for name in self.feature_names
            }
            frame = pd.concat([frame.astype(object), pd.DataFrame(cells, dtype=object)])
            frame = frame.iloc[np.argsort(np.argsort(rows < 0, kind="stable"))].infer_objects()
        return replace(self.raw_table, frame=frame.reset_index(drop=True))

    def compute_digests(self, rows: Iterable[int]) -> list[str]:
        """Return a hash of each row, so that a project can detect changes to the pool."""
        cells = self.take_rows(rows).frame.astype(object).to_numpy()
        return [hashlib.sha256(b"\x1f".join(map(_convert_to_bytes, row))).hexdigest()[:12] for row in cells]

    def get_ids(self, rows: Iterable[int]) -> np.ndarray:
        rows = np.fromiter(rows, int)
        if (rows >= 0).all():
            return self.index[rows].to_numpy()
        return to_object_array([self.index[row] if row >= 0 else f"{ADDED_ID_PREFIX}{-row}" for row in rows])

    def find_rows(self, ids: Any) -> list[int]:
        ids = [ids] if np.isscalar(ids) else list(ids)
        rows = self.index.get_indexer(pd.Index(ids, tupleize_cols=False)).tolist()
        added_rows_by_id = {f"{ADDED_ID_PREFIX}{number}": -number for number in range(1, len(self.added_rows) + 1)}
        unknown_ids = []
        for index, row_id in enumerate(ids):
            if rows[index] >= 0:
                continue
            if row_id in added_rows_by_id:
                rows[index] = added_rows_by_id[row_id]
            else:
                unknown_ids.append(to_python_scalar(row_id))
        if unknown_ids:
            raise DataError(f"the pool has no row with the id {format_values(unknown_ids, 5)}")
        return rows


def to_python_scalar(label: Any) -> Any:
    """Return `label` as a Python scalar, and as an int if it is an integral float."""
    label = label.item() if isinstance(label, np.generic) else label
    return int(label) if isinstance(label, float) and label.is_integer() and abs(label) < MAX_EXACT_INTEGER else label


def serialize_cell(cell: Any) -> Any:
    if is_pil_image(cell):
        file = io.BytesIO()
        cell.convert("RGBA" if cell.has_transparency_data else "RGB").save(file, "png")
        return {"png": base64.b64encode(file.getvalue()).decode()}
    if isinstance(cell, np.ndarray | list | tuple):
        is_image = isinstance(cell, np.ndarray) and cell.dtype == np.uint8
        return {"bytes": cell.tolist()} if is_image else [serialize_cell(entry) for entry in cell]  # type: ignore[union-attr]
    if pd.isna(cell):
        return None
    if isinstance(cell, date):
        return {"date": cell.isoformat()}
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return cell if isinstance(cell, str | int | float) else str(cell)


def _deserialize_cell(cell: Any) -> Any:
    if not isinstance(cell, dict):
        return cell
    if "png" in cell:
        from PIL import Image

        return Image.open(io.BytesIO(base64.b64decode(cell["png"]))).copy()
    return np.array(cell["bytes"], np.uint8) if "bytes" in cell else pd.Timestamp(cell["date"])


def _convert_to_bytes(cell: Any) -> bytes:
    if is_pil_image(cell) or (isinstance(cell, np.ndarray) and cell.dtype != object):
        return get_item_signature(cell)
    if isinstance(cell, np.ndarray | list | tuple):
        return b",".join(map(_convert_to_bytes, cell))
    return b"" if pd.isna(cell) else format_cell(cell).encode(errors="replace")
