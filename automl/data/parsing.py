"""Splitting a `Dataset` into features, labels, groups, time and weights."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from automl.data.cells import get_directory_kinds
from automl.data.columns import Kind
from automl.data.dataset import Dataset
from automl.data.files import NumberFilter
from automl.data.inference import infer_column, infer_feature
from automl.data.labels import read_labels
from automl.data.raw_table import RawTable, as_raw_table, normalize_name
from automl.errors import MAX_LISTED_CHOICES, DataError, format_values, warn
from automl.io.context import ReadOptions

DEFAULT_TARGET_NAMES = ("target", "label", "class")
ROLES = ("groups", "time", "weights")


@dataclass(frozen=True)
class ParsedDataset:
    """The rows of a dataset that have a label and a positive weight."""

    raw_table: RawTable
    feature_names: list[str]
    kinds: dict[str, str]
    labels: pd.DataFrame
    weights: np.ndarray  # normalized to a mean of 1
    groups: np.ndarray | None
    time: np.ndarray | None
    roles: dict[str, str | None]  # the column name of each role that was given; None if it was given as an array
    is_kept: np.ndarray  # the mask that selects these rows from the input rows


def parse_dataset(
    dataset: Dataset, notes: list[str], is_classification: bool | None = None, options: ReadOptions | None = None
) -> ParsedDataset:
    """Read `dataset`. `is_classification` is what the task or the metric implies, or None if neither does."""
    data, y = _split_features_and_labels(dataset.data)
    raw_table = load_raw_table(replace(dataset, data=data), options or ReadOptions())
    if raw_table.context:
        notes += [*raw_table.context.describe_layout(), *raw_table.context.describe_skipped_rows()]
    if not len(raw_table):
        raise DataError(f"{raw_table.title} has no rows")
    kinds = {raw_table.require_column(name, "the"): kind for name, kind in (dataset.kinds or {}).items()}

    if y is None:
        target_names = _find_target_names(raw_table, dataset.target)
        labels = read_labels(raw_table, target_names, kinds, notes, is_classification)
    else:
        target_names = []
        labels = _read_label_array(y, len(raw_table), notes, is_classification)
    is_labeled = _find_labeled_rows(labels)

    role_names = {}
    role_values = {}
    for role in ROLES:
        if (argument := getattr(dataset, role)) is None:
            continue
        name = raw_table.require_column(argument, role) if isinstance(argument, str | int) else None
        role_table = _build_role_table(role, argument, len(raw_table)) if name is None else raw_table
        role_names[role] = name
        role_values[role] = _read_role_column(
            role_table,
            name=role if name is None else name,
            role=role,
            declared_kind=None if name is None else kinds.get(name),
            is_labeled=is_labeled,
            notes=notes,
        )
    weights = role_values.get("weights", np.ones(len(raw_table)))
    is_kept = is_labeled & (weights > 0)
    if not is_kept.any():
        raise DataError("all weights are zero; at least one labeled row needs a positive weight")
    if zero_weight_count := np.count_nonzero(is_labeled & ~is_kept):
        notes.append(f"{zero_weight_count:,} rows have the weight 0 and were dropped")

    if raw_table.is_directory:
        kinds = get_directory_kinds(raw_table.frame) | kinds
    if (time_name := role_names.get("time")) and time_name not in kinds:
        time_column, _ = infer_feature(raw_table, time_name, declared_kind=None, notes=[])
        kinds[time_name] = time_column.kind  # a column with a declared kind is never dropped as a row identifier
    excluded_names = {*target_names, role_names.get("groups"), role_names.get("weights")}
    return ParsedDataset(
        raw_table=raw_table if is_kept.all() else raw_table.take(is_kept),
        feature_names=[name for name in raw_table.frame.columns if name not in excluded_names],
        kinds=kinds,
        labels=labels[is_kept],
        weights=(weights[is_kept] / weights[is_kept].mean()).astype(np.float32),
        groups=role_values["groups"][is_kept] if "groups" in role_values else None,
        time=role_values["time"][is_kept] if "time" in role_values else None,
        roles=role_names,
        is_kept=is_kept,
    )


def load_raw_table(dataset: Dataset, options: ReadOptions) -> RawTable:
    """Return `dataset.data` as a table to train on."""
    options = replace(options, encoding=dataset.encoding, sheet=dataset.sheet)
    return as_raw_table(dataset.data, options, _build_number_filter(dataset))


def _build_number_filter(dataset: Dataset) -> NumberFilter:
    """Return a predicate for the columns of a file that may be cast to numbers without keeping their text."""
    kinds = dataset.kinds or {}
    text_names = _normalize_names(name for name, kind in kinds.items() if kind not in (Kind.NUMBER, Kind.IGNORE))
    label_names = _normalize_names([*DEFAULT_TARGET_NAMES, *_list_targets(dataset.target), dataset.groups])

    def may_be_number(name: str, decimal_separator: str | None) -> bool:
        name = normalize_name(name)
        # The labels 1.1 and 1.10 may be different classes, while integer labels lose nothing in a cast.
        return name not in text_names and not (decimal_separator and name in label_names)

    return may_be_number


def _normalize_names(names: Iterable[Any]) -> set[str]:
    return {normalize_name(name) for name in names if _is_column_name(name)}


def _is_column_name(value: Any) -> bool:
    return isinstance(value, str | int | np.integer)


def _list_targets(target: Any) -> list[Hashable]:
    return list(target) if isinstance(target, list | tuple | pd.Index) else [target]


def _split_features_and_labels(data: Any) -> tuple[Any, Any]:
    """Return X and y of a pair or a scikit-learn `Bunch`. For any other `data`, return it and None."""
    if isinstance(data, tuple) and len(data) == 2:
        return data
    is_bunch = isinstance(data, Mapping) and {"data", "target"} <= data.keys() and np.ndim(data["data"]) != 1
    if not is_bunch:
        return data, None
    features = data["data"]
    names = data.get("feature_names")
    if isinstance(features, np.ndarray) and names is not None and features.shape[1:] == (len(names),):
        features = pd.DataFrame(features, columns=names)
    return features, data["target"]


def _find_target_names(raw_table: RawTable, target: Any) -> list[str]:
    if target is None:
        default_names = [name for name in raw_table.frame.columns if name.casefold() in DEFAULT_TARGET_NAMES]
        if len(default_names) != 1:
            raise DataError(
                f"specify which column is the target (target= or --target). "
                f"The columns of {raw_table.title} are {format_values(raw_table.frame.columns, MAX_LISTED_CHOICES)}."
            )
        return default_names
    names = _list_targets(target)
    if not names or not all(map(_is_column_name, names)):
        raise DataError("target must be a column name, or a list of them. To pass values, give the dataset as (X, y).")
    return list(dict.fromkeys(raw_table.require_column(name, "target") for name in names))


def _read_label_array(y: Any, row_count: int, notes: list[str], is_classification: bool | None) -> pd.DataFrame:
    if sparse.issparse(y):
        y = y.toarray()
    if isinstance(y, pd.Series):
        y = y.to_frame("target" if y.name is None else y.name)
    elif hasattr(y, "to_frame") and hasattr(y, "__arrow_c_stream__"):  # a polars Series
        y = y.to_frame("target")
    elif np.ndim(y) == 1:
        y = pd.DataFrame({"target": y if isinstance(y, list | pd.Categorical) else np.asarray(y)})
    label_table = as_raw_table(y)
    if len(label_table) != row_count:
        raise DataError(
            f"X and y must have the same length, but there are {row_count:,} rows and {len(label_table):,} labels"
        )
    names = list(label_table.frame.columns)
    return read_labels(label_table, names, kinds={}, notes=notes, is_classification=is_classification).infer_objects()


def _find_labeled_rows(labels: pd.DataFrame) -> np.ndarray:
    """Return the mask of the rows that have every label, and warn if there are others."""
    is_labeled = labels.notna().all(axis=1).to_numpy()
    if not is_labeled.any():
        raise DataError(f"target {format_values(labels.columns)} is missing in every row")
    if not is_labeled.all():
        warn(f"{(~is_labeled).sum():,} of {len(is_labeled):,} rows have no target and were dropped")
    return is_labeled


def _build_role_table(role: str, values: Any, row_count: int) -> RawTable:
    values = np.asarray(values)
    if values.shape != (row_count,):
        raise DataError(f"{role} must be a column name or {row_count:,} values, not an array of shape {values.shape}")
    return as_raw_table(pd.DataFrame({role: values}))


def _read_role_column(
    raw_table: RawTable, *, name: str, role: str, declared_kind: str | None, is_labeled: np.ndarray, notes: list[str]
) -> np.ndarray:
    """Return the groups, times or weights in column `name`, which must be valid in every labeled row."""
    kind = None if declared_kind == Kind.IGNORE else declared_kind
    if role == "groups":
        kind = Kind.CATEGORY
    elif role == "weights":
        kind = kind or Kind.NUMBER
    column, values = infer_column(raw_table, name, kind, notes)
    if role == "time" and column.kind is Kind.CATEGORY:
        raise DataError(f"time column {name!r} must contain dates or numbers, not {format_values(column.levels, 3)}")
    is_invalid = raw_table.frame[name].isna().to_numpy() | ~np.isfinite(values)
    if invalid_count := is_invalid[is_labeled].sum():
        raise DataError(f"{role} column {name!r} is missing or infinite in {invalid_count:,} rows. Fill or drop them.")
    if role == "weights" and (min_weight := values[is_labeled].min()) < 0:
        raise DataError(f"weights column {name!r} has negative values, down to {min_weight:g}. Use 0 to drop a row.")
    return values
