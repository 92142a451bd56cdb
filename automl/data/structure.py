"""Inference of the groups, time order and duplicate rows that the folds must respect, if there is no `cv`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from automl.data.columns import Column, Kind
from automl.data.copies import find_copies
from automl.data.entities import NameHint, encode_groups, list_entity_columns
from automl.data.folds import can_validate
from automl.data.parsing import ParsedDataset
from automl.data.schema import Schema
from automl.data.split_columns import SplitColumn, iter_split_columns
from automl.data.time_order import list_time_columns, rank_timestamps
from automl.errors import DataError, format_values
from search_spaces.table import Sample

OVERRIDE_HINT = "To override this, pass groups=, time= or cv= (cv=5 gives shuffled folds)"
ROLE_NOTES = {
    "time": "{!r} was inferred as the time, since the rows are sorted by it, so validation predicts later rows",
    "groups": "{!r} was inferred as the groups, since its values come in runs, so validation predicts new values",
}


@dataclass(frozen=True)
class Structure:
    """The training data with its inferred groups, time and copies."""

    sample: Sample
    schema: Schema
    roles: dict[str, str] = field(default_factory=dict)  # the column inferred as "groups" or "time"
    notes: tuple[str, ...] = ()


def infer_structure(
    sample: Sample, schema: Schema, parsed: ParsedDataset, index: pd.Index | None, known_roles: Mapping[str, str]
) -> Structure:
    """Return the structure of `sample`. `index` is its DataFrame's index. A refit passes its model's `known_roles`."""
    notes = []
    identifier_names = []
    roles = {}
    distinct_rows = np.arange(len(sample))
    if copies := find_copies(sample):
        distinct_rows = np.flatnonzero(copies.first_indices == distinct_rows)
        sample = replace(sample, groups=copies.first_indices, merged_weights=copies.merged_weights)
        identifier_names = [
            column.name for column in schema.list_columns(Kind.CATEGORY) if len(column.levels) == len(distinct_rows)
        ]
        copy_count = len(sample) - len(distinct_rows)
        notes.append(f"{copy_count:,} rows duplicate another row, so duplicates stay in the same fold. {OVERRIDE_HINT}")

    known_names = _find_known_columns(schema, parsed, known_roles)
    columns = list(
        iter_split_columns(
            sample.table, schema, parsed, index=index, distinct_rows=distinct_rows, required_names=known_names.values()
        )
    )
    scalar_target = sample.y @ np.linspace(1, 2, sample.y.shape[1])
    entities = list_entity_columns(columns, scalar_target, distinct_rows)
    allows_panel = not any(entity.hint is NameHint.PERSON for entity in entities)
    candidates = [(role, column) for role, name in known_names.items() for column in columns if column.name == name]
    candidates += [("time", column) for column in list_time_columns(columns, distinct_rows, allows_panel)]
    candidates += [("groups", entity.column) for entity in entities]
    for role, column in candidates:
        if can_validate(candidate_sample := _assign_role(sample, role, column)):
            sample = candidate_sample
            roles = {role: column.name}
            notes.append(f"{ROLE_NOTES[role].format(column.name)}. {OVERRIDE_HINT}")
            break
    if group_entity := next((entity for entity in entities if entity.column.name == roles.get("groups")), None):
        finer_entities = [entity for entity in entities if entity.entity_count >= group_entity.entity_count]
        identifier_names += [entity.column.name for entity in finer_entities if entity.is_identifier]

    excluded_names = [
        column.name
        for column in schema.used_columns
        if column.name in identifier_names and column.name not in parsed.kinds
    ]
    if excluded_names and len(excluded_names) < len(schema.used_columns):
        sample, schema = _exclude_columns(sample, schema, excluded_names)
        notes.append(f"ignored as identifiers (give them a kind to keep them): {format_values(excluded_names)}")
    return Structure(sample, schema, roles, tuple(notes))


def _find_known_columns(schema: Schema, parsed: ParsedDataset, known_roles: Mapping[str, str]) -> dict[str, str]:
    """Return the column name of each known role, omitting roles that came from an index or from several columns."""
    names_by_role = {}
    for role, name in known_roles.items():
        if parsed.raw_table.find_column(name) is None and name in (column.name for column in schema.columns):
            raise DataError(
                f"{parsed.raw_table.title} lacks the column {name!r}, which the model inferred as its {role}. "
                f"Add the column, or pass cv=5 for shuffled folds."
            )
        if (match := parsed.raw_table.find_column(name)) and (role == "groups" or match in schema.numeric_names):
            names_by_role[role] = match
    return names_by_role


def _assign_role(sample: Sample, role: str, column: SplitColumn) -> Sample:
    """Return `sample` with `column` as its `role`. Copies need no groups then, as they share that column's value."""
    if role == "time":
        return replace(sample, groups=None, time=rank_timestamps(column.values))
    return replace(sample, groups=encode_groups(column.values))


def _exclude_columns(sample: Sample, schema: Schema, names: list[str]) -> tuple[Sample, Schema]:
    numeric_mask = [name not in names for name in schema.numeric_names]
    categorical_mask = [column.name not in names for column in schema.list_columns(Kind.CATEGORY)]
    table = replace(
        sample.table,
        numbers=sample.table.numbers.compress(numeric_mask, axis=1),
        categories=sample.table.categories.compress(categorical_mask, axis=1),
    )
    columns = tuple(Column(column.name, Kind.IGNORE) if column.name in names else column for column in schema.columns)
    return replace(sample, table=table), replace(schema, columns=columns)
