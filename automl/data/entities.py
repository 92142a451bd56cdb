"""Detection of columns that identify entities, such as patients, whose rows are consecutive."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from automl.data.columns import Kind
from automl.data.split_columns import SplitColumn

IDENTIFIER_WORDS = {"id", "uuid", "guid", "key"}
# These words mark an identifier only if they follow a word for a person.
NUMBERING_WORDS = {"no", "nr", "nbr", "num", "number", "code", "name"}
PERSON_WORDS = {"patient", "subject", "participant", "person", "speaker", "student", "customer", "client", "user"}
# A column with one of these names is a category even if the table is sorted by it, since its values recur in new rows.
CATEGORY_WORDS = {"city", "town", "state", "country", "county", "region", "district", "neighborhood", "zip", "zipcode"}
CATEGORY_WORDS |= {"postcode", "category", "type", "class", "brand", "genre", "department", "species", "product"}
# A value with more than `MAX_SIZE_RATIO * row_count / min_entity_count` rows is a default value, not an entity.
MAX_SIZE_RATIO = 4
MIN_ADJACENT_FRACTION = 0.2  # at least this fraction of the rows must have the value of the previous row
MAX_IDENTIFIER_RUN_COUNT = 3  # an identifier may occur in several runs, for example if a few exports are concatenated
MIN_RUN_FRACTION = 0.8  # the minimum fraction of rows whose value occurs in at most `max_run_count` runs
MIN_CODE_FRACTION = 0.9  # a column contains codes if at least this fraction of its cells have a digit
MIN_VARIANCE_RATIO = 1.5  # the minimum ratio of the target's variance between adjacent runs to its variance within runs


class NameHint(IntEnum):
    """The evidence in a column's name that it identifies entities, from the strongest to none."""

    PERSON = 0
    IDENTIFIER = 1
    NONE = 2


# A column with fewer entities is a category. The minimum is higher if its values are words rather than codes.
MIN_CODE_ENTITY_COUNTS = {NameHint.PERSON: 5, NameHint.IDENTIFIER: 10, NameHint.NONE: 20}
MIN_WORD_ENTITY_COUNTS = {NameHint.PERSON: 20, NameHint.IDENTIFIER: 20, NameHint.NONE: 100}


@dataclass(frozen=True)
class EntityColumn:
    """A column in which the rows of each value are consecutive."""

    column: SplitColumn
    entity_count: int
    hint: NameHint
    is_identifier: bool  # the values are arbitrary labels, so the column is useless as a feature of new entities


def list_entity_columns(columns: list[SplitColumn], target: np.ndarray, rows: np.ndarray) -> list[EntityColumn]:
    """Return the entity columns among `rows`, sorted by name hint, identifiers first, then by entity count."""
    entities = [_detect_entities(column, target, rows) for column in columns if column.kind is not Kind.DATE]
    return sorted(
        filter(None, entities), key=lambda entity: (entity.hint, not entity.is_identifier, entity.entity_count)
    )


def encode_groups(values: np.ndarray) -> np.ndarray:
    """Return a group code for each of `values`. Each NaN gets a unique code."""
    codes = pd.factorize(values)[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def _detect_entities(column: SplitColumn, target: np.ndarray, rows: np.ndarray) -> EntityColumn | None:
    hint = _get_name_hint(column.words)
    rows = rows[~np.isnan(column.values[rows])]
    if len(rows) < 2 or (hint is NameHint.NONE and CATEGORY_WORDS.intersection(column.words)):
        return None
    codes = pd.factorize(column.values[rows])[0]
    is_run_start = np.diff(codes, prepend=-1) != 0
    sizes = np.bincount(codes)
    run_counts = np.bincount(codes[is_run_start])
    are_words = column.sample_cells().astype("str").str.contains(r"\d").mean() < MIN_CODE_FRACTION
    min_entity_count = MIN_WORD_ENTITY_COUNTS[hint] if are_words else MIN_CODE_ENTITY_COUNTS[hint]
    is_identifier = hint is not NameHint.NONE or column.kind is Kind.CATEGORY
    max_run_count = 1 if hint is NameHint.NONE else MAX_IDENTIFIER_RUN_COUNT
    if (
        np.count_nonzero(sizes > 1) < min_entity_count
        or sizes.max() > MAX_SIZE_RATIO * len(codes) / min_entity_count
        or 1 - is_run_start.mean() < MIN_ADJACENT_FRACTION
        or (run_counts[codes] <= max_run_count).mean() < MIN_RUN_FRACTION
        or (not is_identifier and _is_sort_key(column.values[rows][is_run_start], codes, target[rows]))
    ):
        return None
    return EntityColumn(column, len(sizes), hint, is_identifier)


def _get_name_hint(words: list[str]) -> NameHint:
    subject = "".join(word for word in words if word not in IDENTIFIER_WORDS | NUMBERING_WORDS)
    if subject.removesuffix("id") in PERSON_WORDS:
        return NameHint.PERSON
    return NameHint.IDENTIFIER if IDENTIFIER_WORDS & {*words[:1], *words[-1:]} else NameHint.NONE


def _is_sort_key(run_values: np.ndarray, codes: np.ndarray, target: np.ndarray) -> bool:
    """Return whether a numeric column is a measurement that the table is sorted by.

    Sorted integers may also identify entities. They do if the target depends on the run (analysis of variance) and
    jumps between runs (von Neumann's ratio). If they are a measurement, the target changes smoothly or not at all.
    """
    if 0.1 < (np.diff(run_values) > 0).mean() < 0.9:
        return False
    if (np.diff(run_values) % 1).any():
        return True
    sizes = np.bincount(codes)
    target = pd.Series(target).rank().to_numpy()
    means = np.bincount(codes, target) / sizes
    variance_within = np.square(target - means[codes]).sum() / (len(codes) - len(sizes))
    variance_between = sizes @ np.square(means - target.mean()) / (len(sizes) - 1)
    variance_of_steps = np.mean(np.square(np.diff(means)) / (1 / sizes[1:] + 1 / sizes[:-1]))
    depends_on_run = variance_of_steps > variance_within * max(1 + 6 / np.sqrt(len(sizes)), MIN_VARIANCE_RATIO)
    return not (depends_on_run and variance_of_steps > variance_between / 2)
