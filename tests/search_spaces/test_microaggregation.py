import numpy as np
import pytest

from search_spaces.models.microaggregation import build_cluster_matrix, compute_cluster_means


@pytest.mark.parametrize("row_count", [3, 4, 5, 100, 1501, 3100])
@pytest.mark.parametrize("distinct_count", [1, 3, 1000])
def test_each_row_is_in_one_cluster_of_three_to_five_rows(row_count, distinct_count):
    x = np.random.default_rng(0).integers(distinct_count, size=(row_count, 2)).astype(np.float32)
    clusters = build_cluster_matrix(x).toarray()
    assert (clusters.sum(axis=0) == 1).all()
    assert set(clusters.sum(axis=1)) <= {3, 4, 5}


def test_clusters_consist_of_nearest_neighbors():
    x = np.random.default_rng(0).permutation(np.add.outer(10 * np.arange(5), [0, 1, 2]).ravel())[:, None]
    assert sorted(compute_cluster_means(x, build_cluster_matrix(x)).ravel().round(4)) == [1, 11, 21, 31, 41]


def test_too_few_rows_give_one_center_at_origin():
    x = np.array([[3.0], [7.0]])
    assert compute_cluster_means(x, build_cluster_matrix(x)).tolist() == [[0]]
