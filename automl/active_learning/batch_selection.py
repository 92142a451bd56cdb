"""Selecting a diverse batch of rows from their scores and their embedding."""

import numpy as np
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import pairwise_distances_argmin_min

CANDIDATES_PER_QUERY = 4  # the number of top-scoring candidates for each row of a diverse batch
KMEANS_ITERATIONS = 5


def select_batch(
    scores: np.ndarray, points: np.ndarray, count: int, *, is_diverse: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return the indices of the highest scores, or of a diverse subset of the highest. Duplicates come last."""
    order = np.argsort(-scores, kind="stable")
    random_projections = points[order].round(4) @ rng.normal(size=points.shape[1])
    _, first_occurrences = np.unique(random_projections, return_index=True)
    is_duplicate = ~np.isin(np.arange(len(order)), first_occurrences)
    order = order[np.argsort(is_duplicate, kind="stable")]
    best_indices = order[: min(CANDIDATES_PER_QUERY * count, len(first_occurrences))]
    if not is_diverse or len(best_indices) <= count:
        return order[:count]
    return best_indices[_select_cluster_centers(points[best_indices], scores[best_indices], count, rng)]


def select_representatives(
    points: np.ndarray, queried_points: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the indices of representative rows that are far from `queried_points`."""
    if len(points) <= count:
        return np.arange(len(points))
    weights = np.ones(len(points))
    if len(queried_points):
        _, distances = pairwise_distances_argmin_min(points, queried_points)
        weights = distances**2
    return _select_cluster_centers(points, weights, count, rng)


def _select_cluster_centers(
    points: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the index of the point nearest to each center of a weighted k-means."""
    weights = weights + 1e-9
    centers, _ = kmeans_plusplus(points, count, sample_weight=weights, random_state=int(rng.integers(2**31)))
    for _ in range(KMEANS_ITERATIONS):
        clusters, _ = pairwise_distances_argmin_min(points, centers)
        weighted_sums = np.zeros_like(centers)
        np.add.at(weighted_sums, clusters, points * weights[:, None])
        cluster_weights = np.bincount(clusters, weights, count)[:, None]
        np.divide(weighted_sums, cluster_weights, out=centers, where=cluster_weights > 0)
    nearest_indices, _ = pairwise_distances_argmin_min(centers, points)
    # Several centers may have the same nearest point, so the points with the highest weights fill the batch.
    fallback_indices = np.argsort(-weights, kind="stable")[: 2 * count]
    return np.array(list(dict.fromkeys([*nearest_indices.tolist(), *fallback_indices.tolist()]))[:count])
