"""Extend the search space with a custom feature step, a custom learner and an initial genome."""

from typing import Annotated

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.svm import SVR

import automl
from search_spaces import Float, Genome, Needs, Problem, SearchSpace, Stage, component
from search_spaces.parts import Step
from search_spaces.table import Sample, Table


class HighValueCounter(Step):
    """Appends the number of values in each row that exceed their column's `quantile`."""

    def __init__(self, quantile: float) -> None:
        self.quantile = quantile

    def learn(self, train: Sample) -> None:  # receives only the fold's training rows
        self.thresholds = np.nanquantile(train.table.numbers, self.quantile, axis=0)

    def transform(self, table: Table) -> Table:
        high_value_counts = (table.numbers > self.thresholds).sum(axis=1, keepdims=True)
        return table.with_numbers(table.numbers, high_value_counts)


@component(Stage.FEATURES, suits=lambda problem: problem.numbers)
def extremes(problem: Problem, quantile: Annotated[float, Float(0.5, 0.99)] = 0.8) -> Step:
    return HighValueCounter(quantile)


@component(Stage.MODEL, needs=Needs(scaled=True), suits=lambda problem: problem.task == "regression")
def support_vectors(problem: Problem, c: Annotated[float, Float(0.01, 100, log=True)] = 1.0) -> SVR:
    return SVR(C=c)


space = SearchSpace().plus(extremes, support_vectors)
initial_genome = Genome(
    cleaning=(),
    features=(extremes.default,),
    model=support_vectors.gene(c=0.3),
    ensembling=space["refit"].default,
)
model = automl.fit(load_diabetes(), "rmse", time_budget=20, max_trials=20, space=space.plus(initial_genome), store=None)
print(model.leaderboard.query("origin == 'given' or weight > 0")[["pipeline", "score", "weight", "origin"]].to_string())
