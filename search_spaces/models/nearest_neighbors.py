"""Weighted k-nearest neighbors. The centers are means of a few rows, or exact rows with `allow_training_rows`."""

from typing import Annotated

import numpy as np

from search_spaces import Float, Int, Needs, Problem, Stage, component
from search_spaces.component import SMOOTH_LEARNER_STEPS
from search_spaces.core.state import stored_as
from search_spaces.models.distance_metric import DistanceMetric, iter_squared_distances
from search_spaces.models.microaggregation import CLUSTER_SIZE, build_cluster_matrix, compute_cluster_means
from search_spaces.parts import Learner, Stopping
from search_spaces.table import Sample, Table

MAX_SAMPLE_ROWS = 10_000
PRIOR_WEIGHT = 0.01  # keeps every class's probability above 0


@stored_as("nearest_neighbors", "prior", "target_sums", "neighbor_count", "metric", "centers")
class NearestNeighbors(Learner):
    """Averages with a biweight kernel, which is 0 at the neighborhood's radius, so ties there have no effect."""

    def __init__(
        self, neighbor_count: int, allow_training_rows: bool, importance_exponent: float, rfm_iterations: int
    ) -> None:
        self.neighbor_count = neighbor_count if allow_training_rows else max(2, round(neighbor_count / CLUSTER_SIZE))
        self.allow_training_rows = allow_training_rows
        self.importance_exponent = importance_exponent
        self.rfm_iterations = rfm_iterations

    def fit(self, train: Sample, stopping: Stopping) -> None:
        self.metric = DistanceMetric(train, self.importance_exponent, self.rfm_iterations)
        sample = train.subsample(MAX_SAMPLE_ROWS)
        self.centers = self.metric.transform(sample.table).astype(np.float32)
        # One row per center: its weighted target sums, and then its total weight.
        self.target_sums = (np.c_[sample.y, np.ones(len(sample))] * sample.weights[:, None]).astype(np.float32)
        self.prior = sample.compute_baseline()
        if not self.allow_training_rows:
            clusters = build_cluster_matrix(self.centers)
            self.centers = compute_cluster_means(self.centers, clusters)
            self.target_sums = clusters @ self.target_sums if clusters.nnz else np.c_[self.prior, 1].astype(np.float32)

    def predict(self, table: Table) -> np.ndarray:
        blocks = iter_squared_distances(self.metric.transform(table), self.centers)
        sums = np.vstack([self._compute_kernel_weights(block) @ self.target_sums for _, block in blocks])
        return (1 - PRIOR_WEIGHT) * sums[:, :-1] / sums[:, -1:] + PRIOR_WEIGHT * self.prior

    def _compute_kernel_weights(self, squared_distances: np.ndarray) -> np.ndarray:
        rank = min(self.neighbor_count, squared_distances.shape[1] - 1)
        squared_radius = np.partition(squared_distances, rank, axis=1)[:, [rank]] * 1.01 + 1e-6
        return np.square(np.maximum(1 - squared_distances / squared_radius, 0))


@component(
    Stage.MODEL,
    needs=Needs(scaled=True),
    suits=lambda problem: problem.rows < 20_000 and not problem.is_asymmetric_quantile,
    starts_with=SMOOTH_LEARNER_STEPS,
    order=8,
)
def nearest_neighbours(
    problem: Problem,
    neighbours: Annotated[int, Int(2, 200, log=True)] = 20,
    relevance: Annotated[float, Float(0, 1)] = 0.6,
    turns: Annotated[int, Int(0, 3)] = 0,
) -> Learner:
    return NearestNeighbors(
        neighbor_count=neighbours,
        allow_training_rows=problem.allow_training_rows,
        importance_exponent=relevance,
        rfm_iterations=turns,
    )
