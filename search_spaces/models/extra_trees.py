"""Extremely randomized trees."""

from typing import Annotated

import numpy as np

from search_spaces import Float, Int, Needs, Problem, Stage, component
from search_spaces.core.state import stored_as
from search_spaces.models.trees import Tree, TreeArrays
from search_spaces.parts import Learner, Stopping
from search_spaces.table import Sample, Table

MAX_LEAF_COUNT = 8000  # the approximate limit per tree, which bounds the model's size and latency
PRIOR_WEIGHT = 0.1  # the prior's weight relative to one tree; it keeps every class's probability above 0


@stored_as("extra_trees", "trees", "prior")
class ExtraTreesLearner(Learner):
    """A forest of regression trees. On a one-hot target, their squared error is the Gini impurity."""

    def __init__(self, tree_count: int, min_leaf_rows: int, feature_fraction: float) -> None:
        self.tree_count = tree_count
        self.min_leaf_rows = min_leaf_rows
        self.feature_fraction = feature_fraction

    def fit(self, train: Sample, stopping: Stopping) -> None:
        from sklearn.tree import ExtraTreeRegressor

        x = train.table.to_matrix()
        x = np.asfortranarray(x) if train.table.sparse is None else x.tocsc()
        y = train.y.astype(float)
        weights = train.weights.astype(float)
        min_leaf_rows = max(self.min_leaf_rows, len(train) // MAX_LEAF_COUNT)
        max_features = self.feature_fraction * min(1, (30 / x.shape[1]) ** 0.5)
        trees = []
        for seed in train.create_rng().integers(2**31, size=self.tree_count):
            estimator = ExtraTreeRegressor(min_samples_leaf=min_leaf_rows, max_features=max_features, random_state=seed)
            trees.append(Tree.from_sklearn(estimator.fit(x, y, sample_weight=weights, check_input=False)))
            if stopping.is_past_deadline():
                break
        self.trees = TreeArrays(trees)
        self.prior = train.compute_baseline()

    def predict(self, table: Table) -> np.ndarray:
        sums = self.trees.sum_leaf_values(table.to_matrix())
        return (sums + PRIOR_WEIGHT * self.prior) / (len(self.trees.roots) + PRIOR_WEIGHT)


@component(
    Stage.MODEL,
    needs=Needs(numeric=True),
    suits=lambda problem: not problem.is_asymmetric_quantile,
    starts_with=("screen_columns", "evolved_features", "date_parts", "target_encoding", "ordinal_encoding"),
    order=5,
    imports=("sklearn.tree",),
)
def extra_trees(
    problem: Problem,
    trees: Annotated[int, Int(30, 200, log=True)] = 60,
    min_rows: Annotated[int, Int(1, 30, log=True)] = 2,
    columns: Annotated[float, Float(0.1, 1)] = 0.6,
) -> Learner:
    return ExtraTreesLearner(tree_count=trees, min_leaf_rows=min_rows, feature_fraction=columns)
