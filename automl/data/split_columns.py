"""The columns that may define groups or time: features, ignored columns, index levels and calendar fields."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from automl.data.columns import Kind
from automl.data.identifiers import split_words
from automl.data.parsing import ParsedDataset
from automl.data.schema import Schema
from search_spaces.table import Table

SAMPLE_SIZE = 1000  # the number of cells from which a column's kind is inferred
PROBE_PAIR_COUNT = 400
MIN_CONCORDANCE = 0.95  # the minimum fraction of row pairs in order; logs are often slightly out of order
# In a column with runs, the match rate of adjacent rows exceeds that of distant rows by at least this much.
MIN_ADJACENT_EXCESS = 0.1
CALENDAR_FIELD_WEIGHTS = {"year": 372, "month": 31, "day": 1}  # the weighted sum orders the dates


@dataclass(frozen=True)
class SplitColumn:
    """A candidate for the groups or the time by which the rows are split."""

    name: str
    kind: Kind  # number, date or category
    values: np.ndarray  # floats, NaN where missing; codes for a category
    cells: pd.Series  # the original, unparsed cells

    @property
    def words(self) -> list[str]:
        return split_words(self.name)

    def sample_cells(self) -> pd.Series:
        return self.cells.iloc[:: len(self.cells) // SAMPLE_SIZE + 1].dropna()


def compute_concordance(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return, for each column, the fraction of sampled unequal pairs of `rows` that follow its dominant sort order."""
    earlier_values, later_values = columns[
        np.sort(np.random.default_rng(0).choice(rows, size=(2, PROBE_PAIR_COUNT)), axis=0)
    ]
    rising_counts = (later_values > earlier_values).sum(axis=0)
    falling_counts = (later_values < earlier_values).sum(axis=0)
    return np.maximum(rising_counts, falling_counts) / np.maximum(rising_counts + falling_counts, PROBE_PAIR_COUNT / 4)


def iter_split_columns(
    table: Table,
    schema: Schema,
    parsed: ParsedDataset,
    *,
    index: pd.Index | None,
    distinct_rows: np.ndarray,
    required_names: Collection[str],
) -> Iterator[SplitColumn]:
    """Yield the date columns, the index levels, the columns in a non-random order, and those in `required_names`."""
    frame = parsed.raw_table.frame
    numeric_names = schema.numeric_names
    date_names = [column.name for column in schema.list_columns(Kind.DATE)]
    category_names = [column.name for column in schema.list_columns(Kind.CATEGORY)]
    for name, values in zip(date_names, table.dates.T, strict=True):
        yield SplitColumn(name, Kind.DATE, values, frame[name])
    yield from _iter_index_levels(index, parsed.is_kept)

    numbers = dict(zip(numeric_names, table.numbers.T, strict=True))
    names_by_field = {name.lower(): name for name in numeric_names if name.lower() in CALENDAR_FIELD_WEIGHTS}
    if {"year", "month"} <= names_by_field.keys():
        days = np.zeros(len(table))
        for field, weight in CALENDAR_FIELD_WEIGHTS.items():
            if field in names_by_field:
                days += weight * numbers[names_by_field[field]].astype(float)
        yield SplitColumn(", ".join(names_by_field.values()), Kind.DATE, days, pd.Series(days))
    is_ordered = _has_runs(table.numbers, distinct_rows) | _has_monotonic_runs(table.numbers, distinct_rows)
    for name, is_candidate in zip(numeric_names, is_ordered, strict=True):
        if (is_candidate or name in required_names) and name not in date_names:
            yield SplitColumn(name, Kind.NUMBER, numbers[name], frame[name])

    has_runs = _has_runs(table.categories, distinct_rows)
    names = [name for name, is_candidate in zip(category_names, has_runs, strict=True) if is_candidate]
    # An ignored identifier still defines groups, which a model could recognize from the other columns.
    names += [name for name in parsed.feature_names if parsed.kinds.get(name) == Kind.IGNORE]
    names += [name for name in required_names if name not in numbers]
    for name in dict.fromkeys(names):
        yield _encode_category(name, frame[name])


def _encode_category(name: str, cells: pd.Series) -> SplitColumn:
    codes = pd.factorize(cells.astype("str"))[0]
    return SplitColumn(name, Kind.CATEGORY, np.where(codes < 0, np.nan, codes), cells)


def _iter_index_levels(index: pd.Index | None, is_kept: np.ndarray) -> Iterator[SplitColumn]:
    """Yield the levels of a DataFrame's index that contain dates or have a name."""
    if index is None or len(index) != len(is_kept):
        return
    for level in map(index.get_level_values, range(index.nlevels)):
        name = "index" if level.name is None else str(level.name)
        if isinstance(level, pd.DatetimeIndex | pd.PeriodIndex):
            cells = pd.Series(level[is_kept])
            yield SplitColumn(name, Kind.DATE, cells.rank(method="dense").to_numpy(float), cells)
        elif level.name is not None and level.dtype.kind in "iuf":
            cells = pd.Series(level[is_kept])
            yield SplitColumn(name, Kind.NUMBER, cells.to_numpy(float, na_value=np.nan), cells)
        elif level.name is not None:
            yield _encode_category(name, pd.Series(level[is_kept]))


def _draw_row_pairs(rows: np.ndarray, distance: int) -> tuple[np.ndarray, np.ndarray]:
    indices = np.random.default_rng(0).integers(len(rows), size=PROBE_PAIR_COUNT)
    return rows[indices], rows[(indices + distance) % len(rows)]


def _has_runs(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return, for each column, whether adjacent `rows` match clearly more often than distant ones."""

    def compute_match_fractions(distance: int) -> np.ndarray:
        first_rows, second_rows = _draw_row_pairs(rows, distance)
        return (columns[first_rows] == columns[second_rows]).mean(axis=0)

    return compute_match_fractions(distance=1) - compute_match_fractions(distance=len(rows) // 3) > MIN_ADJACENT_EXCESS


def _has_monotonic_runs(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return, for each column, whether it is sorted, or changes in one direction between most adjacent `rows`."""
    first_rows, second_rows = _draw_row_pairs(rows, distance=1)
    rising_fractions = (columns[second_rows] > columns[first_rows]).mean(axis=0)
    falling_fractions = (columns[second_rows] < columns[first_rows]).mean(axis=0)
    has_trend = np.abs(rising_fractions - falling_fractions) > 0.5
    return has_trend | (compute_concordance(columns, rows) >= MIN_CONCORDANCE)
