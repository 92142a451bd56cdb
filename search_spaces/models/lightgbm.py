"""Gradient-boosted trees from LightGBM."""

import itertools
import time
from typing import Annotated, Any

import numpy as np

from search_spaces import Float, Int, Needs, Problem, Stage, Task, component
from search_spaces.core.lightgbm_import import lightgbm
from search_spaces.core.losses import Logistic, Loss, Pinball, Poisson, Softmax, Squared
from search_spaces.core.state import stored_as
from search_spaces.models.gradient_boosting import (
    MAX_ROUNDS,
    GradientBoostingLearner,
    compute_feature_fraction_scale,
    compute_learning_rate_scale,
    extract_labels,
)
from search_spaces.parts import Learner, Stopping
from search_spaces.table import Sample, Table

MIN_EVALUATION_INTERVAL = 8  # in rounds
MAX_EVALUATIONS_WITHOUT_IMPROVEMENT = 3
MIN_RELATIVE_IMPROVEMENT = 3e-4  # a smaller relative decrease of the validation loss is not an improvement
# A multiclass round builds one tree per class. Each extra tree raises the required improvement by this amount.
# Otherwise a task with many classes would get thousands of trees for a small gain.
MIN_IMPROVEMENT_PER_TREE = 1e-5
TIMING_ROUNDS = 4  # the number of rounds from which the time per round is estimated
TARGET_TOTAL_STEP = 6  # the product of round count and learning rate at which a booster has nearly converged
MAX_LEARNING_RATE = 0.4  # the limit when the learning rate is raised to meet a deadline
OBJECTIVES = {Squared: "l2", Pinball: "quantile", Poisson: "poisson", Logistic: "binary", Softmax: "multiclass"}
BASE_PARAMETERS = {"num_threads": 1, "verbose": -1, "force_col_wise": True, "feature_pre_filter": False}


@stored_as("lightgbm", "boosters")
class LightGBMLearner(GradientBoostingLearner):
    """A learner whose keyword arguments are LightGBM parameters."""

    def __init__(self, max_bin: int = 255, linear_tree: bool = False, **parameters: Any) -> None:
        self.dataset_parameters = {"max_bin": max_bin, "linear_tree": linear_tree}
        self.parameters = BASE_PARAMETERS | parameters | self.dataset_parameters

    def fit_booster(self, train: Sample, output: int | None, stopping: Stopping) -> tuple[lightgbm.Booster, int]:
        dataset = self._get_dataset(train, output)
        parameters = self.parameters | _build_objective_parameters(train.loss, train.y.shape[1]) | {"seed": train.seed}
        booster = lightgbm.Booster(parameters, dataset)
        if stopping.watch is not None:
            booster.add_valid(self._get_dataset(stopping.watch, output, reference=dataset), "validation")
        booster.best_iteration, learning_rate_scale = _train_booster(booster, parameters["learning_rate"], stopping)
        return booster, round(booster.best_iteration * learning_rate_scale)

    def predict(self, table: Table) -> np.ndarray:
        x = table.to_matrix()
        return np.column_stack([booster.predict(x, num_threads=1) for booster in self.boosters])

    def sum_split_gains(self) -> np.ndarray:
        """Return the total gain of the splits on each column."""
        return np.sum([booster.feature_importance("gain") for booster in self.boosters], axis=0)

    def __getstate__(self) -> dict[str, Any]:
        # Unlike a pickled booster, the model text omits the rounds after the best one.
        return vars(self) | {"boosters": [booster.model_to_string() for booster in vars(self).get("boosters", [])]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, boosters=[lightgbm.Booster(model_str=text) for text in state["boosters"]])

    def _get_dataset(
        self, sample: Sample, output: int | None, reference: lightgbm.Dataset | None = None
    ) -> lightgbm.Dataset:
        """Return `sample` as a binned dataset, which is cached for all boosters on the same rows."""
        labels = extract_labels(sample, output)
        key = ("lightgbm_dataset", *self.dataset_parameters.values(), reference)
        if key not in sample.memo:
            table = sample.table
            numeric_count = table.numbers.shape[1]
            # On a dense table with many zeros, sparse bins can double the fit time.
            bin_parameters = {"bin_construct_sample_cnt": 50_000, "is_enable_sparse": table.sparse is not None}
            sample.memo[key] = lightgbm.Dataset(
                table.to_matrix(),
                labels,
                reference=reference,
                weight=sample.weights if np.ptp(sample.weights) else None,
                categorical_feature=list(range(numeric_count, numeric_count + table.categories.shape[1])),
                params=BASE_PARAMETERS | self.dataset_parameters | bin_parameters,
            ).construct()
        return sample.memo[key].set_label(labels)


def _build_objective_parameters(loss: Loss, output_count: int) -> dict[str, Any]:
    parameters: dict[str, Any] = {"objective": OBJECTIVES[type(loss)]}
    if isinstance(loss, Pinball):
        parameters["alpha"] = loss.quantile
    if isinstance(loss, Softmax):
        parameters |= {"num_class": output_count, "max_delta_step": 5}  # the Hessian of a rare class is near 0
    return parameters


def _train_booster(booster: lightgbm.Booster, learning_rate: float, stopping: Stopping) -> tuple[int, float]:
    """Train with early stopping. Return the best round count, and the factor applied to meet the deadline.

    The interval between evaluations grows, which saves time and limits overfitting to the validation rows.
    """
    max_rounds = stopping.rounds or MAX_ROUNDS
    learning_rate_scale = 1.0
    best_loss = np.inf
    best_round = 0
    evaluations_without_improvement = 0
    next_evaluation_round = MIN_EVALUATION_INTERVAL
    start_time = time.monotonic()
    for round_count in itertools.count(1):
        booster.update()
        is_past_deadline = stopping.is_past_deadline()
        if round_count == TIMING_ROUNDS and not is_past_deadline:
            learning_rate_scale = _compute_deadline_scale(learning_rate, stopping, start_time)
            if learning_rate_scale > 1:
                booster.reset_parameter({"learning_rate": learning_rate * learning_rate_scale})
                stopping.is_time_limited = True
        if stopping.watch is None:
            best_round = round_count
        elif round_count == next_evaluation_round or is_past_deadline:
            next_evaluation_round += max(MIN_EVALUATION_INTERVAL, round_count // 8)
            loss = booster.eval_valid()[0][2]
            extra_trees_per_round = booster.num_model_per_iteration() - 1
            tree_penalty = MIN_IMPROVEMENT_PER_TREE * (round_count - best_round) * extra_trees_per_round
            if loss < best_loss * (1 - (MIN_RELATIVE_IMPROVEMENT + tree_penalty)) - 1e-6:
                best_loss = loss
                best_round = round_count
                evaluations_without_improvement = 0
            else:
                evaluations_without_improvement += 1
        has_converged = evaluations_without_improvement == MAX_EVALUATIONS_WITHOUT_IMPROVEMENT
        if is_past_deadline or has_converged or round_count * learning_rate_scale >= max_rounds:
            break
    return max(best_round, 1), learning_rate_scale


def _compute_deadline_scale(learning_rate: float, stopping: Stopping, start_time: float) -> float:
    """Return the learning rate factor, at least 1, with which training converges before the deadline."""
    elapsed_seconds = max(time.monotonic() - start_time, 1e-9)
    available_rounds = TIMING_ROUNDS * (stopping.deadline - start_time) / elapsed_seconds
    required_rounds: float = stopping.rounds or MAX_ROUNDS
    if stopping.watch is not None:
        required_rounds = min(TARGET_TOTAL_STEP / learning_rate, required_rounds)
    return max(1, min(required_rounds / available_rounds, MAX_LEARNING_RATE / learning_rate))


def _build_learner(
    problem: Problem,
    *,
    learning_rate: float,
    leaf_count: int,
    min_leaf_rows: int,
    feature_fraction: float,
    l2: float,
    **parameters: Any,
) -> Learner:
    """Return a learner whose hyperparameters are scaled to the size of `problem`."""
    learning_rate_scale = compute_learning_rate_scale(problem)
    class_count_scale = 1.0
    if problem.task is Task.MULTICLASS:
        # Each class needs a tree per round. On a small table, smaller trees and a higher rate halve that cost.
        class_count_scale = np.clip((problem.outputs / 2) ** 0.5 / learning_rate_scale, 1, 2.5)
    row_count_scale = max(1, problem.rows / 50_000) ** 0.4
    return LightGBMLearner(
        learning_rate=learning_rate * learning_rate_scale * class_count_scale,
        num_leaves=round(max(min(leaf_count, 10), leaf_count / class_count_scale) * row_count_scale),
        min_data_in_leaf=max(1, min(min_leaf_rows, problem.rows // 20)),
        feature_fraction=feature_fraction * compute_feature_fraction_scale(problem),
        lambda_l2=l2 / class_count_scale**1.5,  # with more classes, each has a smaller Hessian
        cat_smooth=20,
        min_data_per_group=max(5, min(50, problem.rows // 100)),
        **parameters,
    )


LearningRate = Annotated[float, Float(0.01, 0.2, log=True)]
LeafCount = Annotated[int, Int(3, 255, log=True)]
MinLeafRows = Annotated[int, Int(1, 200, log=True)]
FeatureFraction = Annotated[float, Float(0.2, 1)]
L2Penalty = Annotated[float, Float(0.01, 100, log=True)]


@component(Stage.MODEL, starts_with=("screen_columns", "date_parts", "target_encoding"), order=0)
def boosted_trees(
    problem: Problem,
    rate: LearningRate = 0.06,
    leaves: LeafCount = 24,
    min_rows: MinLeafRows = 15,
    columns: FeatureFraction = 0.6,
    rows: Annotated[float, Float(0.5, 1)] = 0.85,
    l2: L2Penalty = 1.0,
) -> Learner:
    """Build a gradient-boosted ensemble with row and column subsampling."""
    bagging_parameters = {"bagging_fraction": rows, "bagging_freq": 1} if problem.rows >= 50 else {}
    return _build_learner(
        problem,
        learning_rate=rate,
        leaf_count=leaves,
        min_leaf_rows=min_rows,
        feature_fraction=columns,
        l2=l2,
        **bagging_parameters,
    )


@component(
    Stage.MODEL,
    starts_with=("screen_columns", "date_parts", "arithmetic", "category_crosses", "target_encoding"),
    order=3,
    cost=1.5,
)
def boosted_extra_trees(
    problem: Problem,
    rate: LearningRate = 0.06,
    leaves: LeafCount = 32,
    min_rows: MinLeafRows = 5,
    columns: FeatureFraction = 0.6,
    l2: L2Penalty = 1.0,
) -> Learner:
    """Build a gradient-boosted ensemble of trees with random split thresholds."""
    return _build_learner(
        problem,
        learning_rate=rate,
        leaf_count=leaves,
        min_leaf_rows=min_rows,
        feature_fraction=columns,
        l2=l2,
        extra_trees=True,
        max_bin=63,
    )


@component(Stage.MODEL, starts_with=("screen_columns", "evolved_features", "date_parts", "count_encoding"), order=4.5)
def boosted_shallow_trees(
    problem: Problem,
    rate: Annotated[float, Float(0.02, 0.4, log=True)] = 0.1,
    depth: Annotated[int, Int(1, 5)] = 3,
    min_rows: MinLeafRows = 10,
    columns: FeatureFraction = 0.5,
    l2: L2Penalty = 3.0,
) -> Learner:
    """Build a gradient-boosted ensemble of depth-limited trees."""
    return _build_learner(
        problem,
        learning_rate=rate,
        leaf_count=2**depth,
        min_leaf_rows=min_rows,
        feature_fraction=columns,
        l2=l2,
        max_depth=depth,
    )


@component(
    Stage.MODEL,
    needs=Needs(scaled=True),
    suits=lambda problem: problem.numbers and not (problem.sparse or problem.media or problem.is_asymmetric_quantile),
    starts_with=("screen_columns", "rescale", "evolved_features", "date_parts", "target_encoding"),
    order=4,
    cost=1.5,
)
def boosted_linear_trees(
    problem: Problem,
    rate: LearningRate = 0.08,
    leaves: LeafCount = 10,
    min_rows: MinLeafRows = 20,
    columns: FeatureFraction = 0.6,
    l2: L2Penalty = 3.0,
) -> Learner:
    """Build a gradient-boosted ensemble in which each leaf has a linear model of the columns on its path."""
    return _build_learner(
        problem,
        learning_rate=rate,
        leaf_count=leaves,
        min_leaf_rows=min_rows,
        feature_fraction=columns,
        l2=l2,
        linear_tree=True,
        linear_lambda=l2,
        extra_trees=True,
        max_bin=63,
    )
