import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

from search_spaces.models.trees import Tree, TreeArrays


@settings(max_examples=12)
@given(st.integers(0, 1000), st.sampled_from([1, 2, 50, 5000]), st.integers(1, 3))
def test_tree_arrays_match_scikit_learn_predictions(seed, row_count, output_count):
    rng = np.random.default_rng(seed)
    # Adjacent float32 values, whose midpoints are not representable in float32.
    x = (np.float32(1000) + rng.integers(0, 9, (row_count, 4)) * np.spacing(np.float32(1000))).astype(np.float32)
    targets = rng.normal(size=(3, row_count, output_count))
    estimators = [DecisionTreeRegressor(random_state=0).fit(x, y) for y in targets]
    arrays = TreeArrays([Tree.from_sklearn(estimator) for estimator in estimators])
    expected = sum(estimator.predict(x).reshape(row_count, -1) for estimator in estimators)
    for rows in (x, sparse.csr_matrix(x)):
        np.testing.assert_allclose(arrays.sum_leaf_values(rows), expected, atol=1e-6)
