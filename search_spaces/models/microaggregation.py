"""Microaggregation: replacing rows by the means of small clusters of near neighbors, so that no row is stored."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from search_spaces.models.distance_metric import compute_pairwise_squared_distances
from search_spaces.table import Matrix, compute_squared_norms

CLUSTER_SIZE = 3  # the minimum size; the last cluster of a partition also gets the remaining rows
MAX_PARTITION_ROWS = 1500  # clustering a partition takes quadratic time
POWER_ITERATIONS = 4


def build_cluster_matrix(x: Matrix) -> sparse.csr_matrix:
    """Return a (clusters, rows) indicator matrix of disjoint clusters, or one empty cluster if `x` is too short."""
    partitions = partition_rows(x, np.arange(x.shape[0]), MAX_PARTITION_ROWS)
    clusters = [partition[members] for partition in partitions for members in _cluster_rows(x[partition])]
    indices = np.concatenate(clusters) if clusters else np.empty(0, int)
    starts = np.cumsum([0, *map(len, clusters)]) if clusters else [0, 0]
    return sparse.csr_matrix((np.ones(len(indices), np.float32), indices, starts), (len(starts) - 1, x.shape[0]))


def compute_cluster_means(x: Matrix, clusters: sparse.csr_matrix) -> Matrix:
    """Return the mean of the rows of `x` in each cluster, in float32."""
    means = sparse.diags(1 / np.maximum(np.diff(clusters.indptr), 1)) @ clusters @ x
    return (sparse.csr_matrix(means) if sparse.issparse(means) else means).astype(np.float32)


def partition_rows(x: Matrix, indices: np.ndarray, max_rows: int) -> Iterator[np.ndarray]:
    """Yield the row indices of each partition, by recursive bisection along the estimated principal axis."""
    if len(indices) <= max_rows:
        yield indices
        return
    rows = x[indices]
    projections = compute_squared_norms(rows)
    for _ in range(POWER_ITERATIONS):
        projections = rows @ (rows.T @ (projections - projections.mean()))
        projections /= np.abs(projections).max() + 1e-30
    for half in np.array_split(indices[np.argsort(projections, kind="stable")], 2):
        yield from partition_rows(x, half, max_rows)


def _cluster_rows(x: Matrix) -> list[np.ndarray]:
    """Return greedy clusters: each row, farthest from the others first, is joined by its nearest unassigned rows."""
    if x.shape[0] < CLUSTER_SIZE:
        return []
    x = x.astype(np.float32)
    distances = compute_pairwise_squared_distances(x)
    np.fill_diagonal(distances, -1)  # a row is in its own cluster, even if it has duplicates
    penalties = np.zeros(len(distances), np.float32)  # infinite for an assigned row
    clusters: list[np.ndarray] = []
    for row in np.argsort(-distances.sum(axis=1), kind="stable").tolist():
        if len(clusters) == len(distances) // CLUSTER_SIZE:
            break
        if not penalties[row]:
            members = (distances[row] + penalties).argpartition(CLUSTER_SIZE - 1)[:CLUSTER_SIZE]
            penalties[members] = np.inf
            clusters.append(members.copy())
    unassigned_rows = np.flatnonzero(penalties == 0)
    return [*clusters[:-1], np.r_[clusters[-1], unassigned_rows]]
