"""Decision trees as NumPy arrays, so that prediction does not need scikit-learn."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from search_spaces.core.media import Matrix
from search_spaces.core.state import stored_as

BATCH_PATHS = 16_384  # the number of (row, tree) pairs that are traversed at once, chosen to fit in the CPU cache
BATCH_VALUES = 2_000_000  # the number of feature values or leaf values in memory at once
LEVELS_PER_PASS = 4  # the number of levels traversed between removals of the paths that have reached a leaf


class Tree(NamedTuple):
    """Arrays indexed by node. A row goes left if its feature is at most the threshold; a leaf's children are -1."""

    features: np.ndarray
    thresholds: np.ndarray
    left_children: np.ndarray
    right_children: np.ndarray
    values: np.ndarray

    @classmethod
    def from_sklearn(cls, estimator: Any) -> Self:
        """Return the arrays of a fitted scikit-learn decision tree."""
        tree = estimator.tree_
        return cls(
            features=tree.feature,
            thresholds=tree.threshold,
            left_children=tree.children_left,
            right_children=tree.children_right,
            values=tree.value,
        )


@stored_as("tree_arrays", "roots", "columns", "features", "thresholds", "children", "leaf_indices", "leaf_values")
class TreeArrays:
    """The nodes of several trees, numbered consecutively. Both children of a leaf are the leaf itself."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        sizes = np.array([len(tree.features) for tree in trees])
        features, thresholds, left_children, right_children, values = map(np.concatenate, zip(*trees, strict=True))
        is_leaf = left_children < 0
        self.roots = np.cumsum(sizes) - sizes
        children = np.column_stack([left_children, right_children]) + self.roots.repeat(sizes)[:, None]
        self.children = np.where(is_leaf[:, None], np.arange(len(is_leaf))[:, None], children).astype(np.int32).ravel()
        features = np.where(is_leaf, 0, features)
        is_used = np.bincount(features) > 0
        self.columns = np.flatnonzero(is_used)
        self.features = (np.cumsum(is_used, dtype=np.int32) - 1)[features]
        # Rounded down, so that comparing a float32 feature gives the same result as in float64.
        rounded_thresholds = thresholds.astype(np.float32)
        self.thresholds = np.where(
            rounded_thresholds > thresholds, np.nextafter(rounded_thresholds, np.float32(-np.inf)), rounded_thresholds
        )
        self.leaf_indices = np.where(is_leaf, np.cumsum(is_leaf) - 1, -1).astype(np.int32)
        self.leaf_values = values[is_leaf].reshape(np.count_nonzero(is_leaf), -1).astype(np.float32)

    def sum_leaf_values(self, x: Matrix) -> np.ndarray:
        """Return, for each row of `x`, the sum over the trees of its leaf's values."""
        x = x[:, self.columns]
        sums = np.zeros((x.shape[0], self.leaf_values.shape[1]))
        row_count = max(1, min(BATCH_VALUES // max(x.shape[1], sums.shape[1]), BATCH_PATHS // 4))
        for start in range(0, len(sums), row_count):
            rows = x[start : start + row_count]
            rows = np.ascontiguousarray(rows.toarray() if sparse.issparse(rows) else rows)
            tree_count = max(1, min(BATCH_PATHS, BATCH_VALUES // sums.shape[1]) // len(rows))
            for first_tree in range(0, len(self.roots), tree_count):
                leaves = self._find_leaves(rows, self.roots[first_tree : first_tree + tree_count])
                sums[start : start + row_count] += self.leaf_values[leaves].sum(axis=0, dtype=float)
        return sums

    def _find_leaves(self, rows: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """Return the (trees, rows) indices into `leaf_values`."""
        values = rows.ravel()
        nodes = roots.repeat(len(rows))
        row_starts = np.tile(np.arange(len(rows)) * rows.shape[1], len(roots))
        paths = np.arange(len(nodes))
        leaves = np.empty(len(nodes), np.int32)
        for _ in range(len(self.features)):  # an upper bound on the depth
            for _ in range(LEVELS_PER_PASS):
                goes_right = values.take(row_starts + self.features.take(nodes)) > self.thresholds.take(nodes)
                nodes = self.children.take(2 * nodes + goes_right).astype(np.intp)
            leaf_indices = self.leaf_indices.take(nodes)
            leaves[paths] = leaf_indices
            active_indices = np.flatnonzero(leaf_indices < 0)
            if not len(active_indices):
                return leaves.reshape(len(roots), len(rows))
            paths = paths.take(active_indices)
            nodes = nodes.take(active_indices)
            row_starts = row_starts.take(active_indices)
        raise ValueError("The `children` of a stored tree form a cycle, so the model file is corrupt.")
