"""Detection of rows that are in chronological order."""

import numpy as np
import pandas as pd

from automl.data.columns import Kind
from automl.data.split_columns import MIN_CONCORDANCE, SplitColumn, compute_concordance

MIN_ROW_COUNT = 40  # a smaller table leaves too few rows for validation
MIN_TIMESTAMP_COUNT = 4  # a column with fewer distinct timestamps is more likely a category
# The minimum length of a series in panel data. Shorter series are more likely repeated measurements of an entity.
MIN_SERIES_LENGTH = 24
MIN_REGULAR_FRACTION = 0.8  # in a counter of periods, at least this fraction of the steps have the same size
# A date column with one of these names, such as a birth date, is not the time of the record.
ATTRIBUTE_WORDS = {"birth", "birthday", "birthdate", "born", "dob", "built"}
DATE_WORDS = {"date", "datetime", "timestamp", "year", "yr"}
# The largest calendar value for each name of a period. A column with larger values is a counter of periods.
CYCLE_LENGTHS = {"quarter": 4, "month": 12, "week": 53, "day": 31, "days": 31, "hour": 24, "period": 48}
CYCLE_LENGTHS |= dict.fromkeys(("time", "t", "step", "timestep"), 0)
COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])?(\.0)?"  # such as 20240131 and 202401


def list_time_columns(columns: list[SplitColumn], rows: np.ndarray, allows_panel: bool) -> list[SplitColumn]:
    """Return the columns by which `rows` are in chronological order, the most clearly sorted first."""
    columns = [column for column in columns if len(rows) >= MIN_ROW_COUNT and _is_time_column(column)]
    concordances = [float(compute_concordance(column.values, rows)) for column in columns]
    ranked_pairs = sorted(
        zip(columns, concordances, strict=True), key=lambda pair: (pair[0].kind is not Kind.DATE, -pair[1])
    )
    sorted_columns = [column for column, concordance in ranked_pairs if concordance >= MIN_CONCORDANCE]
    panel_columns = [column for column in columns if allows_panel and _is_panel(column.values[rows])]
    return [
        column for column in sorted_columns + panel_columns if pd.Series(column.values).nunique() >= MIN_TIMESTAMP_COUNT
    ]


def rank_timestamps(timestamps: np.ndarray) -> np.ndarray:
    """Return the dense rank of each timestamp. A missing one is taken from the adjacent row."""
    return np.unique(pd.Series(timestamps).ffill().bfill().to_numpy(), return_inverse=True)[1]


def _is_time_column(column: SplitColumn) -> bool:
    """Return whether a column contains dates, or has a name or number format that indicates timestamps."""
    words = set(column.words)
    if column.kind is Kind.CATEGORY or words & ATTRIBUTE_WORDS:
        return False
    if column.kind is Kind.DATE or (column.words and column.words[-1] in DATE_WORDS and "per" not in words):
        return True
    numbers = pd.to_numeric(column.sample_cells(), errors="coerce").dropna()
    if not len(numbers):
        return False
    if cycle_lengths := [CYCLE_LENGTHS[word] for word in words & CYCLE_LENGTHS.keys()]:
        steps = np.abs(np.diff(column.values))
        steps = steps[steps > 0]
        is_regular = len(steps) and np.isclose(steps, np.median(steps), rtol=0.01).mean() >= MIN_REGULAR_FRACTION
        if is_regular and words <= {*CYCLE_LENGTHS, "number", "no", "index"} and numbers.max() > max(cycle_lengths):
            return True
    return bool(numbers.astype("str").str.fullmatch(COMPACT_DATE).all())


def _is_panel(timestamps: np.ndarray) -> bool:
    """Return whether the rows are a concatenation of long series that share most of their timestamps."""
    steps = np.diff(timestamps)
    series_count = 1 + min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
    series_length = np.count_nonzero(steps) / series_count
    return bool(series_length >= MIN_SERIES_LENGTH and series_length >= len(pd.unique(timestamps)) / 2)
