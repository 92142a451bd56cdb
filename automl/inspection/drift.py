"""Detecting how new rows differ from the training rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from automl.data.columns import Column, Kind
from automl.data.raw_table import RawTable
from automl.data.schema import Schema
from automl.errors import format_values
from search_spaces.core.quantiles import compute_quantiles
from search_spaces.table import Table

type Change = tuple[str, float, str]  # the change's name, the fraction of the rows that it affects, and a description

BIN_COUNT = 10
MIN_SHIFT_DISTANCE = 0.1  # the minimum total variation distance between the histograms
MIN_MISSING_INCREASE = 0.01  # the minimum increase in the missing fraction, beyond sampling noise
FAMILYWISE_ERROR_RATE = 0.01  # probability of reporting a shift in any column of a table without drift


def compute_histograms(table: Table) -> list[Any]:
    """Return the bin edges and counts of the numeric and categorical columns. The last bin counts missing values."""
    deciles = compute_quantiles(table.numbers, np.arange(1, BIN_COUNT) / BIN_COUNT)
    # A value that fills a whole decile gets its own bin.
    deciles[:-1] = np.where(deciles[:-1] == deciles[1:], np.nextafter(deciles[:-1], -np.inf), deciles[:-1])
    category_edges = [np.arange(BIN_COUNT - 1)] * table.categories.shape[1]
    return [
        [edges.tolist(), _count_bins(values, edges).tolist()]
        for values, edges in zip(_iter_columns(table), [*deciles.T, *category_edges], strict=True)
    ]


def detect_drift(schema: Schema, histograms: list[Any], raw_table: RawTable) -> pd.DataFrame:
    """Return the changes in `raw_table` relative to the training `histograms`, largest first."""
    table = schema.allow_unknown_categories().encode(raw_table)
    if not schema.sparse_column_count:
        raw_table = schema.select_used_columns(raw_table)
    rows = []
    for column, values, histogram in zip(schema.dense_columns, _iter_columns(table), histograms, strict=True):
        if len(values):
            significance_level = FAMILYWISE_ERROR_RATE / len(schema.dense_columns)
            changes = _iter_changes(column, raw_table.frame[column.name], values, histogram, significance_level)
            rows += [(column.name, *change) for change in changes]
    frame = pd.DataFrame(rows, columns=["column", "change", "share", "detail"]).astype({"share": float})
    return frame.sort_values("share", ascending=False, kind="stable", ignore_index=True)


def _iter_changes(
    column: Column, cells: pd.Series, values: np.ndarray, histogram: list[Any], significance_level: float
) -> Iterator[Change]:
    """Yield the changes in one column, given its raw `cells` and their encoded `values`."""
    edges, counts = histogram
    training_counts = np.array(counts)
    new_counts = _count_bins(values, np.array(edges, np.float32))
    if column.kind is Kind.CATEGORY:
        is_missing = cells.isna().to_numpy()
        new_missing_fraction = is_missing.mean()
        training_missing_fraction = 1.0 if column.get_code("") >= 0 else 0.0
        is_unseen = np.isnan(values) & ~is_missing
        if is_unseen.any():
            yield "unseen categories", is_unseen.mean(), format_values(cells[is_unseen].unique().tolist(), 5)
    else:
        new_missing_fraction = new_counts[-1] / len(values)
        training_missing_fraction = training_counts[-1] / training_counts.sum()

    variance = training_missing_fraction * (1 - training_missing_fraction)
    standard_error = np.sqrt(variance * (1 / len(values) + 1 / training_counts.sum()))
    tolerance = 3 * standard_error + MIN_MISSING_INCREASE if training_missing_fraction else 0
    if new_missing_fraction > training_missing_fraction + tolerance:
        detail = f"{new_missing_fraction:.1%} are missing, compared with {training_missing_fraction:.1%} in training"
        yield "new blanks", new_missing_fraction - training_missing_fraction, detail
    if distance := _measure_shift(training_counts[:-1], new_counts[:-1], significance_level):
        yield "shifted", distance, _describe_shift(column, training_counts[:-1], new_counts[:-1])


def _iter_columns(table: Table) -> Iterator[np.ndarray]:
    yield from table.numbers.T
    yield from (np.where(codes < 0, np.nan, codes) for codes in table.categories.T)


def _count_bins(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.bincount(np.where(np.isnan(values), BIN_COUNT, np.searchsorted(edges, values)), minlength=BIN_COUNT + 1)


def _measure_shift(training_counts: np.ndarray, new_counts: np.ndarray, significance_level: float) -> float:
    """Return the total variation distance between the histograms if it is large and significant, and otherwise 0."""
    if not training_counts.sum() or new_counts.sum() < BIN_COUNT:
        return 0
    observed = np.array([training_counts, new_counts])[:, training_counts + new_counts > 0]
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    training_fractions, new_fractions = observed / observed.sum(axis=1, keepdims=True)
    distance = float(np.abs(training_fractions - new_fractions).sum() / 2)
    # The G-test, unlike Pearson's, is robust to one row in a nearly empty bin.
    statistic = 2 * (observed * np.log(np.maximum(observed, 1) / expected)).sum()
    p_value = chdtrc(observed.shape[1] - 1, statistic)
    return distance if distance > MIN_SHIFT_DISTANCE and p_value < significance_level else 0


def _describe_shift(column: Column, training_counts: np.ndarray, new_counts: np.ndarray) -> str:
    if column.kind is Kind.CATEGORY:
        return "its category frequencies differ"
    bins = np.arange(BIN_COUNT)
    mean_bin_increase = np.average(bins, weights=new_counts) - np.average(bins, weights=training_counts)
    if abs(mean_bin_increase) <= 0.5:
        return "its values have a different dispersion"
    return "its values are higher" if mean_bin_increase > 0 else "its values are lower"
