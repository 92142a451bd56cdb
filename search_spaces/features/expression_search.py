"""Genetic programming of features against the residuals of a small gradient-boosted model.

Each stage boosts the model for a few rounds, evolves expressions and keys that explain its residuals, and gives the
survivors to the next stage. A candidate is scored without a fit: it partitions the rows into groups, and its fitness
is a lower confidence bound on the residual variance that the group means explain.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from random import Random

import numpy as np

from search_spaces.core.losses import Squared
from search_spaces.features.expression_mutation import ExpressionMutator
from search_spaces.features.expressions import (
    Expression,
    ExpressionEvaluator,
    ExpressionState,
    Key,
    count_operands,
)
from search_spaces.features.importance import create_target_projection
from search_spaces.models.lightgbm import LightGBMLearner
from search_spaces.parts import Stopping
from search_spaces.table import Sample

MAX_CELLS = 1_000_000  # the subsample's rows times columns, except that it has at least `MAX_EXPRESSION_ROWS` rows
MAX_ROWS = 30_000
MAX_EXPRESSION_ROWS = 4000  # expressions evolve on this many rows, and the best are scored again on all
ROUNDS_PER_STAGE = 12
GENERATION_COUNT = 3  # per stage
MAX_EXPRESSION_OFFSPRING = 250  # the offspring per generation, from `MAX_EXPRESSION_ROWS` rows
MAX_KEY_OFFSPRING = 50
MIN_OFFSPRING_FRACTION = 0.25  # the fraction of those that a short table gets, on which few are significant
MAX_EXPRESSIONS_PER_STAGE = 8
MAX_KEYS_PER_STAGE = 5
PARENT_FRACTION = 0.1  # the number of individuals that reproduce, relative to the offspring count
MUTATION_PROBABILITY = 0.75  # otherwise an offspring has no parent
RESCORED_CANDIDATE_COUNT = 30
EXPRESSION_BIN_COUNT = 12
BIN_EDGE_ROWS = 240
GROUP_SMOOTHING = 5  # pseudo-rows of zero residual in each group
MIN_Z_SCORE = 3.5  # high, because the survivors are the best of thousands of candidates
OPERAND_PENALTY = 1.5  # in units of one row's residual variance
MIN_NOVEL_FRACTION = 0.4  # a survivor must keep this much of its fitness once earlier survivors' effects are removed
SHRINKAGE = 0.7  # the fraction of a survivor's effect that is subtracted from the residuals


class ResidualScorer:
    """Measures how much of `residuals`, of shape (outputs, rows), is explained by a partition of the rows."""

    def __init__(self, residuals: np.ndarray, min_group_rows: int) -> None:
        self.min_group_rows = min_group_rows
        low, high = np.quantile(residuals, [0.002, 0.998], axis=1, keepdims=True)
        clipped = np.clip(residuals, low, high)
        self.residuals = (clipped - clipped.mean(axis=1, keepdims=True)) / (clipped.std() or 1)
        self.squares = np.square(self.residuals).sum(axis=0)

    def compute_fitness(self, codes: np.ndarray) -> float:
        """Return the leave-one-out gain of the group means, less `MIN_Z_SCORE` standard errors under no effect."""
        counts = np.bincount(codes)
        groups = np.flatnonzero(counts > self.min_group_rows)
        counts = counts[groups]
        weights = 1 / (counts + GROUP_SMOOTHING)
        squares = np.bincount(codes, self.squares)[groups]
        squared_sums = sum(np.square(np.bincount(codes, residuals)[groups]) for residuals in self.residuals)
        gain = weights @ (squared_sums - squares)
        variance = 2 * np.square(weights * squares) @ (1 - 1 / counts) / len(self.residuals)
        return float(gain - MIN_Z_SCORE * math.sqrt(variance))


class FeatureSearch:
    """One run of the search, on a subsample of `train`."""

    def __init__(self, train: Sample, min_group_rows: int) -> None:
        self.min_group_rows = min_group_rows
        column_count = train.table.numbers.shape[1] + train.table.categories.shape[1]
        sample = train.subsample(int(np.clip(MAX_CELLS // column_count, MAX_EXPRESSION_ROWS, MAX_ROWS)))
        self.sample = sample[sample.create_rng().permutation(len(sample))]
        self.residuals = create_target_projection(self.sample)(self.sample.y).astype(float)
        self.rng = Random(train.seed)
        self.evaluator = ExpressionEvaluator(self.sample.table, ExpressionState())
        self.subsample_evaluator = ExpressionEvaluator(self.sample.table[:MAX_EXPRESSION_ROWS], ExpressionState())
        # A key could identify an entity, whose mean target is private and does not predict other entities.
        self.uses_keys = sample.groups is None or len(np.unique(sample.groups)) == len(sample)
        # With time order, a group's mean includes later rows, whose lagged columns may hold the row's own label.
        uses_group_statistics = self.uses_keys and sample.time is None
        self.mutator = ExpressionMutator(self.subsample_evaluator, self.rng, uses_group_statistics)
        self.importance = np.full(column_count, 1e-12)
        self.expressions: dict[Expression, float] = {}  # the survivors, with their fitness
        self.keys: dict[Key, float] = {}

    def run(self, stage_count: int) -> list[Expression | Key]:
        """Return the surviving expressions, and the keys to target-encode, in descending order of fitness."""
        offspring_fraction = np.clip(len(self.sample) / MAX_EXPRESSION_ROWS, MIN_OFFSPRING_FRACTION, 1)
        with np.errstate(all="ignore"):
            for stage in range(stage_count):
                survivor_count = len(self.expressions) + len(self.keys)
                self._boost_model(ROUNDS_PER_STAGE if stage else ROUNDS_PER_STAGE // 2)
                self._evolve_expressions(round(offspring_fraction * MAX_EXPRESSION_OFFSPRING))
                if self.uses_keys:
                    self._evolve_keys(round(offspring_fraction * MAX_KEY_OFFSPRING))
                if len(self.expressions) + len(self.keys) == survivor_count:
                    break
        return _rank_by_fitness(self.expressions | self.keys)

    def _boost_model(self, round_count: int) -> None:
        """Subtract more trees' predictions from the residuals, and update the importance of the columns."""
        table = self.sample.table
        numeric_count = table.numbers.shape[1]
        table = table.with_numbers(table.numbers, self.evaluator.evaluate_all(list(self.expressions)))
        learner = LightGBMLearner(
            learning_rate=0.2, num_leaves=16, max_bin=63, feature_fraction=0.7, lambda_l2=1, max_cat_threshold=8
        )
        learner.fit(replace(self.sample, table=table, y=self.residuals, loss=Squared()), Stopping(rounds=round_count))
        self.residuals = self.residuals - learner.predict(table)
        gains = learner.sum_split_gains()
        self.importance += np.delete(gains, slice(numeric_count, table.numbers.shape[1]))[: len(self.importance)]
        self.mutator.set_importance(self.importance)

    def _evolve_expressions(self, offspring_count: int) -> None:
        scorer = self._create_scorer(MAX_EXPRESSION_ROWS)

        def compute_fitness(expression: Expression) -> float:
            codes = _bin_values(self.subsample_evaluator.evaluate(expression))
            return scorer.compute_fitness(codes) - OPERAND_PENALTY * count_operands(expression)

        finalists = self._evolve_population(
            self.mutator.mutate_expression, compute_fitness, self.expressions, offspring_count
        )
        candidates = {expression: _bin_values(self.evaluator.evaluate(expression)) for expression in finalists}
        self.expressions |= self._select_survivors(candidates, max_count=MAX_EXPRESSIONS_PER_STAGE)
        self.subsample_evaluator.values.clear()
        self.evaluator.values.clear()

    def _evolve_keys(self, offspring_count: int) -> None:
        scorer = self._create_scorer()
        hash_bucket_count = 2 * len(self.sample) + 1

        def compute_codes(key: Key) -> np.ndarray:
            return self.evaluator.compute_keys(key) % hash_bucket_count  # a few collisions cost less than sorting

        def compute_fitness(key: Key) -> float:
            return scorer.compute_fitness(compute_codes(key))

        finalists = self._evolve_population(self.mutator.mutate_key, compute_fitness, self.keys, offspring_count)
        self.keys |= self._select_survivors(
            {key: compute_codes(key) for key in finalists}, max_count=MAX_KEYS_PER_STAGE
        )

    def _create_scorer(self, max_rows: int | None = None) -> ResidualScorer:
        return ResidualScorer((self.residuals * self.sample.weights[:, None])[:max_rows].T.copy(), self.min_group_rows)

    def _evolve_population[Individual: Hashable](
        self,
        mutate: Callable[[Individual | None], Individual | None],
        compute_fitness: Callable[[Individual], float],
        survivors: dict[Individual, float],
        offspring_count: int,
    ) -> list[Individual]:
        """Return the fittest new individuals after truncation selection. Earlier `survivors` are parents too."""
        population: dict[Individual, float] = {}
        for _ in range(GENERATION_COUNT):
            parents = [*survivors, *_rank_by_fitness(population)[: math.ceil(PARENT_FRACTION * offspring_count)]]
            for _ in range(offspring_count):
                has_parent = parents and self.rng.random() < MUTATION_PROBABILITY
                child = mutate(self.rng.choice(parents) if has_parent else None)
                if child is not None and child not in population and child not in survivors:
                    population[child] = compute_fitness(child)
        return _rank_by_fitness(population)[:RESCORED_CANDIDATE_COUNT]

    def _select_survivors[Individual](
        self, candidates: dict[Individual, np.ndarray], max_count: int
    ) -> dict[Individual, float]:
        """Select by matching pursuit: subtract each survivor's effect from the residuals, then score the next."""
        scorer = self._create_scorer()
        initial_fitness = {individual: scorer.compute_fitness(codes) for individual, codes in candidates.items()}
        survivors: dict[Individual, float] = {}
        for individual in _rank_by_fitness(initial_fitness):
            codes = candidates[individual]
            fitness = scorer.compute_fitness(codes)
            if fitness > max(MIN_NOVEL_FRACTION * initial_fitness[individual], 0):
                survivors[individual] = fitness * float(self.residuals.var())
                self._remove_effect(codes)
                if len(survivors) == max_count:
                    break
                scorer = self._create_scorer()
        return survivors

    def _remove_effect(self, codes: np.ndarray) -> None:
        """Subtract from each residual the smoothed mean of the other residuals in its group."""
        weights = self.sample.weights
        other_weights = np.bincount(codes, weights)[codes] - weights + GROUP_SMOOTHING
        for residuals in self.residuals.T:
            other_sums = np.bincount(codes, weights * residuals)[codes] - weights * residuals
            residuals -= SHRINKAGE * other_sums / other_weights


def _rank_by_fitness[Individual](fitness: dict[Individual, float]) -> list[Individual]:
    return sorted(fitness, key=fitness.__getitem__, reverse=True)


def _bin_values(values: np.ndarray) -> np.ndarray:
    """Return each value's quantile bin. The edges come from the first rows, which are in random order."""
    edge_values = np.sort(values[:BIN_EDGE_ROWS])
    step = math.ceil(len(edge_values) / EXPRESSION_BIN_COUNT)
    return (values > edge_values[step::step, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)
