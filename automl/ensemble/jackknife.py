"""Standard errors by the delete-a-block jackknife."""

from collections.abc import Callable

import numpy as np


def compute_replicates(compute_score: Callable[[np.ndarray], float], blocks: np.ndarray) -> np.ndarray:
    """Return the score with each block left out in turn. `compute_score` takes a mask of the remaining rows."""
    masks = (blocks != block for block in np.unique(blocks))
    return np.array([compute_score(mask) for mask in masks if mask.any()])


def compute_standard_error(replicates: np.ndarray) -> float:
    """Return the standard error, or infinity if fewer than two `replicates` are finite."""
    replicates = replicates[np.isfinite(replicates)]
    return float(np.sqrt((len(replicates) - 1) * replicates.var())) if len(replicates) > 1 else np.inf
