"""The query strategies, which score how informative each row's label would be."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr

from automl.active_learning.committee import Committee
from search_spaces import Task
from search_spaces.table import Table


@dataclass(frozen=True)
class QueryCandidates:
    table: Table
    embed_rows: Callable[[Table], np.ndarray]
    committee: Committee
    rng: np.random.Generator

    @property
    def is_regression(self) -> bool:
        return self.committee.data.target.task is Task.REGRESSION

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self.committee.predict_proba(self.table)


def score_least_confidence(candidates: QueryCandidates) -> np.ndarray:
    return 1 - candidates.probabilities.max(axis=1)


def score_margin(candidates: QueryCandidates) -> np.ndarray:
    second_highest, highest = np.partition(candidates.probabilities, -2, axis=1)[:, -2:].T
    return 1 - (highest - second_highest)


def score_entropy(candidates: QueryCandidates) -> np.ndarray:
    return entr(candidates.probabilities).sum(axis=1)


def score_disagreement(candidates: QueryCandidates) -> np.ndarray:
    """Return the voters' variance for regression, or their vote entropy with ties broken by the margin."""
    votes = candidates.committee.predict_votes(candidates.table)
    if candidates.is_regression:
        return votes.var(axis=0).sum(axis=1)
    target = candidates.committee.data.target
    voted_classes = np.array([target.format_probabilities(predictions).argmax(axis=1) for predictions in votes])
    vote_fractions = (voted_classes[:, None] == voted_classes).mean(axis=0)  # the vote fraction of each voter's class
    return -np.log(vote_fractions).mean(axis=0) + 1e-3 * score_margin(candidates)


def score_model_change(candidates: QueryCandidates) -> np.ndarray:
    """Return the expected gradient length of a linear model on the pool's embedding."""
    input_norms = np.sqrt(1 + np.square(candidates.embed_rows(candidates.table)).sum(axis=1))
    if candidates.is_regression:
        return input_norms * np.sqrt(score_disagreement(candidates))
    probabilities = candidates.probabilities
    # One column for each possible true class.
    squared_errors = np.square(probabilities).sum(axis=1, keepdims=True) - 2 * probabilities + 1
    return input_norms * (probabilities * np.sqrt(np.maximum(squared_errors, 0))).sum(axis=1)


def score_randomly(candidates: QueryCandidates) -> np.ndarray:
    return candidates.rng.random(len(candidates.table))


def score_uncertainty(candidates: QueryCandidates) -> np.ndarray:
    return np.sqrt(score_disagreement(candidates)) if candidates.is_regression else score_margin(candidates)


STRATEGIES: dict[str, Callable[[QueryCandidates], np.ndarray]] = {
    "auto": score_uncertainty,
    "least_confidence": score_least_confidence,
    "margin": score_margin,
    "entropy": score_entropy,
    "committee": score_disagreement,
    "model_change": score_model_change,
    "random": score_randomly,
}
CLASSIFICATION_STRATEGIES = ("least_confidence", "margin", "entropy")
