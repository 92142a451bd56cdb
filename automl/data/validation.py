"""A separate validation table, which the user passes as `cv`."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from automl.data.dataset import Dataset
from automl.data.folds import Folds
from automl.data.parsing import ParsedDataset, parse_dataset
from automl.data.schema import Schema
from automl.data.target import Target
from automl.errors import DataError, format_values
from search_spaces import Task
from search_spaces.table import Sample, Table


def is_validation_table(cv: Any) -> bool:
    """Return whether `cv` is data, as opposed to a splitter or a list of splits."""
    is_xy_pair = isinstance(cv, tuple) and len(cv) == 2 and hasattr(cv[0], "shape")
    return is_xy_pair or isinstance(cv, Dataset | str | os.PathLike | pd.DataFrame) or hasattr(cv, "__arrow_c_stream__")


def parse_validation_table(
    cv: Any, dataset: Dataset, training: ParsedDataset, schema: Schema, target: Target, notes: list[str]
) -> ParsedDataset:
    """Read `cv`. Unless it is a `Dataset`, it has the target, time and weight columns of the training `dataset`."""
    if isinstance(cv, Dataset):
        validation = replace(cv, target=dataset.target) if cv.target is None else cv
    else:
        time_name = training.roles.get("time")
        weights_name = training.roles.get("weights")
        role_names = {*training.labels.columns, time_name, weights_name}
        kinds = training.kinds | {column.name: column.get_declared_kind() for column in schema.used_columns}
        role_kinds = {name: kind for name, kind in kinds.items() if name in role_names}
        validation = Dataset(cv, target=dataset.target, time=time_name, weights=weights_name, kinds=role_kinds)
    return parse_dataset(
        validation, notes, is_classification=target.task is not Task.REGRESSION, options=schema.get_read_options()
    )


def append_validation_rows(
    sample: Sample, training: ParsedDataset, validation: ParsedDataset, schema: Schema, target: Target
) -> tuple[Sample, Folds]:
    """Return the training `sample` followed by the validation rows, and the one split that separates them."""
    _check_no_overlap(training, validation)
    table = Table.stack([sample.table, schema.encode(validation.raw_table)])
    train_indices = np.arange(len(sample))
    validation_indices = np.arange(len(sample), len(table))
    combined_sample = Sample(
        table=table,
        y=np.vstack([sample.y, target.encode(validation.labels)]),
        weights=np.r_[sample.weights, validation.weights],
        loss=sample.loss,
        # Group codes and time ranks are below `len(sample)`, so the indices serve as new groups and later times.
        groups=None if sample.groups is None else np.r_[sample.groups, validation_indices],
        time=None if sample.time is None else np.r_[sample.time, validation_indices],
        seed=sample.seed,
    )
    return combined_sample, Folds(((train_indices, validation_indices),), "the validation table")


def _check_no_overlap(training: ParsedDataset, validation: ParsedDataset) -> None:
    """Raise if the two tables share a group, or overlap in time."""
    training_name = training.roles.get("groups")
    if training_name and (validation_name := validation.raw_table.find_column(training_name)):
        shared_groups = set(training.raw_table.frame[training_name]) & set(validation.raw_table.frame[validation_name])
        if shared_groups:
            raise DataError(
                f"groups {format_values(sorted(map(str, shared_groups)), 3)} are in both the training table and the "
                f"validation table (cv). Remove them from one of the two."
            )
    if training.time is not None and validation.time is not None and validation.time.min() < training.time.max():
        raise DataError("the validation table (cv) has rows that are earlier than the latest training row")
