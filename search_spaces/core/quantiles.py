"""Column quantiles that ignore missing values. `np.nanquantile` loops over the columns and warns on empty ones."""

import numpy as np
from numpy.typing import ArrayLike

MAX_SAMPLE_ROWS = 20_000


def compute_quantiles(values: np.ndarray, levels: ArrayLike) -> np.ndarray:
    """Return nearest-rank quantiles of shape (levels, columns). A column with only missing values gives 0."""
    stride = len(values) // MAX_SAMPLE_ROWS + 1
    sorted_values = np.sort(values[::stride], axis=0)  # NaN sorts last
    last_indices = np.maximum((~np.isnan(sorted_values)).sum(axis=0) - 1, 0)
    indices = np.rint(np.outer(np.asarray(levels), last_indices)).astype(int)
    return np.nan_to_num(np.take_along_axis(sorted_values, indices, axis=0))
