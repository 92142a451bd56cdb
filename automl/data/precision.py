"""Order-preserving maps that keep large, close values distinct in float32."""

import numpy as np
import pandas as pd

from automl.io.arrow import MAX_EXACT_INTEGER
from search_spaces.table import MAX_MAGNITUDE

MAX_EXACT_FLOAT32 = 2**24
MAX_DISTANCE_RATIO = 1000  # a column is centered if its distance from zero exceeds its spread by this factor
MIN_GAP = 1e-6
MIN_RELATIVE_GAP = 1e-10  # a difference below both this and `MIN_GAP` is treated as rounding error
MIN_MERGED_FRACTION = 0.01  # a column is at risk if float32 merges more than this fraction of its distinct values
MAX_KNOT_COUNT = 4096
SAMPLE_SIZE = 1024

type Knots = tuple[tuple[float, float], ...]  # pairs of a value and the amount that is added to it


def sample_rows[Rows: (np.ndarray, pd.DataFrame)](rows: Rows, count: int = SAMPLE_SIZE) -> Rows:
    """Return at most `count` evenly spaced rows."""
    return rows[:: len(rows) // count + 1]


def detect_precision_risk(sample: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return which columns may need an offset or knots, from a sample of their rows and their ranges."""
    magnitude = np.maximum(np.abs(low), np.abs(high))
    is_at_risk = (magnitude > MAX_EXACT_FLOAT32) | (np.abs(low) > MAX_DISTANCE_RATIO * (high - low))
    sorted_values = np.sort(sample.T.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE))
    return is_at_risk | (
        _count_merged(sorted_values) > MIN_MERGED_FRACTION * _find_significant_gaps(sorted_values).sum(axis=1)
    )


def fit_offset(values: np.ndarray, is_at_risk: bool = False) -> float:
    """Return the median of the distinct values if subtracting it gains precision in float32, else 0."""
    distinct_values = _list_values_at_risk(values, is_at_risk)
    if not len(distinct_values):
        return 0.0
    lower, median, upper = np.quantile(distinct_values, [0.25, 0.5, 0.75], method="inverted_cdf")
    is_far = abs(median) > MAX_DISTANCE_RATIO * (upper - lower)
    if is_far or 2 * _count_merged(distinct_values - median) < _count_merged(distinct_values):
        return float(median)
    return 0.0


def fit_knots(values: np.ndarray, is_at_risk: bool = False) -> Knots:
    """Return a piecewise linear shift that widens each gap that float32 cannot resolve to two float32 steps.

    Returns no knots if no values merge, or if more than `MAX_KNOT_COUNT` are needed.
    """
    distinct_values = _list_values_at_risk(values, is_at_risk)
    if not _count_merged(distinct_values):
        return ()
    gaps = np.diff(distinct_values)
    steps = np.spacing(np.abs(distinct_values).astype(np.float32)).astype(float)
    min_gaps = 2 * np.minimum(steps[:-1], steps[1:])
    gap_increments = np.where(_find_significant_gaps(distinct_values), np.maximum(min_gaps - gaps, 0), 0)
    shifts = np.r_[0, np.cumsum(gap_increments)]
    shifts -= np.interp(0, distinct_values, shifts)
    is_knot = np.diff(gap_increments / gaps, prepend=0, append=0) != 0
    if is_knot.sum() > MAX_KNOT_COUNT:
        return ()
    return tuple(zip(distinct_values[is_knot].tolist(), shifts[is_knot].tolist(), strict=True))


def apply_knots(values: np.ndarray, knots: Knots) -> np.ndarray:
    """Return `values` plus the shift that is interpolated between `knots`."""
    return values + np.interp(values, *np.array(knots).T) if knots else values


def fit_integer_offset(cells: pd.Series, values: np.ndarray) -> int:
    """Return the exact median of the distinct `cells` if their float64 `values` are rounded integers, else 0."""
    if cells.dtype.kind == "f" or not (np.abs(values) >= MAX_EXACT_INTEGER).any():
        return 0
    distinct_values = sorted(cells[np.isfinite(values)].unique().tolist())
    median = int(distinct_values[(len(distinct_values) - 1) // 2])
    return median if MAX_EXACT_INTEGER // 2 <= abs(median) < MAX_MAGNITUDE else 0


def subtract_exactly(cells: pd.Series, offset: int) -> np.ndarray:
    """Return `cells - offset` as float64, computed before any rounding."""
    is_present = cells.notna().to_numpy()
    differences = np.full(len(cells), np.nan)
    differences[is_present] = [cell - offset for cell in cells[is_present].tolist()]
    return differences


def _list_values_at_risk(values: np.ndarray, is_at_risk: bool) -> np.ndarray:
    """Return the distinct finite values if `is_at_risk` is set or a sample shows a risk, and otherwise no values."""
    bounds = np.array([[np.fmin.reduce(values, initial=np.inf)], [np.fmax.reduce(values, initial=-np.inf)]])
    if not np.isfinite(bounds).all() and len(finite_values := values[np.isfinite(values)]) < len(values):
        return _list_values_at_risk(finite_values, is_at_risk)
    sample = sample_rows(values).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)[:, None]
    low, high = bounds.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    if not len(values) or not (is_at_risk or detect_precision_risk(sample, low, high)[0]):
        return values[:0]
    return np.unique(values[~np.isnan(values)].clip(-MAX_MAGNITUDE, MAX_MAGNITUDE))


def _find_significant_gaps(sorted_values: np.ndarray) -> np.ndarray:
    """Return which neighbors along the last axis differ by more than rounding error."""
    return np.diff(sorted_values) > np.minimum(MIN_GAP, MIN_RELATIVE_GAP * np.abs(sorted_values[..., 1:]))


def _count_merged(sorted_values: np.ndarray) -> np.ndarray:
    """Return how many neighbors along the last axis differ, but are equal in float32."""
    return (_find_significant_gaps(sorted_values) & (np.diff(sorted_values.astype(np.float32)) == 0)).sum(axis=-1)
