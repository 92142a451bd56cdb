"""Ensembling methods that fit one learner, or average several copies of it."""

import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Annotated

import numpy as np

from search_spaces import Float, Int, Problem, Stage, component
from search_spaces.core.state import stored_as
from search_spaces.parts import Learner, Stopping
from search_spaces.table import Sample, Table


@stored_as("bagging", "learners")
class BaggingLearner(Learner):
    """Averages copies of a learner, each fitted with a different seed on a different subsample."""

    def __init__(self, learner: Learner, learner_count: int, row_fraction: float) -> None:
        self.learners = [deepcopy(learner) for _ in range(learner_count)]
        self.row_fraction = row_fraction

    def fit(self, train: Sample, stopping: Stopping) -> None:
        row_count = max(2, round(self.row_fraction * len(train)))
        seeds = train.create_rng().integers(2**31, size=len(self.learners))
        for fitted_count, (learner, seed) in enumerate(zip(self.learners, seeds, strict=True), start=1):
            start_time = time.monotonic()
            learner.fit(replace(train, seed=int(seed)).subsample(row_count), stopping)
            fit_seconds = time.monotonic() - start_time
            if fitted_count < len(self.learners) and time.monotonic() + fit_seconds > stopping.deadline:
                self.learners = self.learners[:fitted_count]
                stopping.is_time_limited = True
                break
        self.rounds = self.learners[0].rounds

    def predict(self, table: Table) -> np.ndarray:
        return np.mean([learner.predict(table) for learner in self.learners], axis=0)


@component(Stage.ENSEMBLING, order=0)
def refit(problem: Problem) -> Callable[[Learner], Learner]:
    """Fit one learner per fold for scoring, and one on all rows for the final model."""
    return lambda learner: learner


@component(Stage.ENSEMBLING, order=1, refits=False)
def fold_average(problem: Problem) -> Callable[[Learner], Learner]:
    """Average the fold models in the final model, which helps learners with high variance and low latency."""
    return lambda learner: learner


@component(Stage.ENSEMBLING)
def bagging(
    problem: Problem, copies: Annotated[int, Int(2, 4)] = 2, rows: Annotated[float, Float(0.6, 1)] = 0.9
) -> Callable[[Learner], Learner]:
    return lambda learner: BaggingLearner(learner, learner_count=copies, row_fraction=rows)


IDENTITY_METHODS = {refit.name, fold_average.name}  # these differ only in the final model, not in the folds
