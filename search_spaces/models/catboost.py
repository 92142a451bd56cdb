"""Gradient-boosted symmetric trees from CatBoost. All nodes of a level share one split, so prediction is fast."""

from types import SimpleNamespace
from typing import Annotated, Any

import numpy as np

from search_spaces import Float, Int, Problem, Stage, component
from search_spaces.core.losses import Logistic, Loss, Pinball, Poisson, Softmax, Squared
from search_spaces.core.state import stored_as
from search_spaces.models.gradient_boosting import (
    GradientBoostingLearner,
    compute_feature_fraction_scale,
    compute_learning_rate_scale,
    extract_labels,
)
from search_spaces.parts import Learner, Stopping
from search_spaces.table import Sample, Table

EARLY_STOPPING_ROUNDS = 40
MAX_LEARNING_RATE = 0.5
OBJECTIVES = {Squared: "RMSE", Pinball: "Quantile", Poisson: "Poisson", Logistic: "CrossEntropy", Softmax: "MultiClass"}
BASE_PARAMETERS = {
    "thread_count": 1,
    "logging_level": "Silent",
    "allow_writing_files": False,
    "allow_const_label": True,
    "boosting_type": "Plain",
    "leaf_estimation_iterations": 1,
    "border_count": 64,
    "one_hot_max_size": 8,
}


@stored_as("catboost", "boosters", "loss")
class CatBoostLearner(GradientBoostingLearner):
    """A learner whose keyword arguments are CatBoost parameters."""

    def __init__(self, **parameters: Any) -> None:
        self.parameters = BASE_PARAMETERS | parameters

    def fit_booster(self, train: Sample, output: int | None, stopping: Stopping) -> tuple[Any, int]:
        from catboost import CatBoost

        self.loss = train.loss
        objective_parameters = _build_objective_parameters(train.loss, train.y.shape[1])
        booster = CatBoost(
            self.parameters | objective_parameters | {"iterations": stopping.rounds, "random_seed": train.seed}
        )
        deadline_callback = SimpleNamespace(after_iteration=lambda _: not stopping.is_past_deadline())
        booster.fit(
            _build_pool(train, output),
            eval_set=None if stopping.watch is None else _build_pool(stopping.watch, output),
            early_stopping_rounds=None if stopping.watch is None else EARLY_STOPPING_ROUNDS,
            callbacks=[deadline_callback],
        )
        return booster, booster.tree_count_

    def predict(self, table: Table) -> np.ndarray:
        features = _build_features(table)
        raw_scores = [booster.predict(features, "RawFormulaVal", thread_count=1) for booster in self.boosters]
        return self.loss.apply_inverse_link(np.column_stack(raw_scores))


def _build_objective_parameters(loss: Loss, output_count: int) -> dict[str, Any]:
    parameters: dict[str, Any] = {"loss_function": OBJECTIVES[type(loss)]}
    if isinstance(loss, Pinball):
        parameters["loss_function"] += f":alpha={loss.quantile}"
    if isinstance(loss, Softmax):
        parameters["classes_count"] = output_count
    return parameters


def _build_pool(sample: Sample, output: int | None) -> Any:
    from catboost import Pool

    return Pool(_build_features(sample.table), extract_labels(sample, output), weight=sample.weights.copy())


def _build_features(table: Table) -> Any:
    from catboost import FeaturesData

    if table.sparse is not None or not table.categories.size:
        return table.to_matrix().copy()
    unique_codes, indices = np.unique(table.categories, return_inverse=True)
    category_strings = unique_codes.astype("S").astype(object)[indices]  # FeaturesData accepts only strings
    return FeaturesData(table.numbers.copy() if table.numbers.size else None, category_strings)


@component(
    Stage.MODEL,
    suits=lambda problem: problem.rows >= 50 and problem.outputs <= 30 and not problem.sparse,
    starts_with=("screen_columns", "evolved_features", "date_parts", "fold_average"),
    order=8.2,
    cost=3,
    imports=("catboost",),
)
def catboost(
    problem: Problem,
    rate: Annotated[float, Float(0.02, 0.3, log=True)] = 0.08,
    depth: Annotated[int, Int(3, 9)] = 6,
    columns: Annotated[float, Float(0.1, 1)] = 0.5,
    l2: Annotated[float, Float(0.3, 30, log=True)] = 3.0,
    noise: Annotated[float, Float(0.1, 10, log=True)] = 1.0,
    crosses: Annotated[int, Int(1, 3)] = 1,
) -> Learner:
    return CatBoostLearner(
        learning_rate=min(rate * compute_learning_rate_scale(problem), MAX_LEARNING_RATE),
        depth=depth,
        rsm=columns * compute_feature_fraction_scale(problem),
        l2_leaf_reg=l2,
        random_strength=noise,
        max_ctr_complexity=crosses,
    )
