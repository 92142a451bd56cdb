"""Fitting a learner to the residuals of a linear or additive model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np

from search_spaces import Choice, Float, Needs, Problem, Stage, component
from search_spaces.core.adapters import build_input_adapters
from search_spaces.core.losses import Pinball, Squared
from search_spaces.core.state import stored_as
from search_spaces.features.splines import LinearSplines
from search_spaces.models.linear import LinearLearner
from search_spaces.parts import Learner, Step, Stopping
from search_spaces.pipeline import Pipeline, PreparedData
from search_spaces.table import Sample, Table

MIN_HESSIAN = 0.03  # bounds the working residual of a confidently mispredicted row
SPLINE_SEGMENT_COUNT = 5


@stored_as("residual_boosting", "learner", base="base_model")
class ResidualLearner(Learner):
    """Fits a base model, and then one Newton step. That step is a weighted regression, so any learner can fit it."""

    def __init__(self, learner: Learner, is_additive: bool, l2: float) -> None:
        self.learner = learner
        self.is_additive = is_additive
        self.l2 = l2

    def fit(self, train: Sample, stopping: Stopping) -> None:
        steps: list[Step] = [LinearSplines(SPLINE_SEGMENT_COUNT)] if self.is_additive else []
        data = PreparedData(train).fit_steps(steps + build_input_adapters(Needs(scaled=True)))
        self.base_model = Pipeline(data.steps, LinearLearner(self.l2), train.loss)
        self.base_model.learner.fit(data.train, stopping)
        validation_residuals = None if stopping.watch is None else self._compute_residuals(stopping.watch)
        with stopping.use_validation_data(validation_residuals):
            self.learner.fit(self._compute_residuals(train), stopping)
        self.rounds = self.learner.rounds

    def predict(self, table: Table) -> np.ndarray:
        loss = self.base_model.loss
        return loss.apply_inverse_link(loss.apply_link(self.base_model.predict(table)) + self.learner.predict(table))

    def _compute_residuals(self, sample: Sample) -> Sample:
        """Return `sample` with the working residuals and weights of iteratively reweighted least squares."""
        predictions = self.base_model.predict(sample.table)
        hessian = np.maximum(sample.loss.compute_hessian(predictions).max(axis=1), MIN_HESSIAN)
        return replace(
            sample,
            y=((sample.y - predictions) / hessian[:, None]).astype(np.float32),
            weights=(sample.weights * hessian / hessian.mean()).astype(np.float32),
            loss=sample.loss if isinstance(sample.loss, Pinball) else Squared(),
        )


@component(Stage.ENSEMBLING)
def residual_boosting(
    problem: Problem,
    base: Annotated[str, Choice("linear", "additive")] = "linear",
    l2: Annotated[float, Float(1, 1000, log=True)] = 30.0,
) -> Callable[[Learner], Learner]:
    return lambda learner: ResidualLearner(learner, is_additive=base == "additive", l2=l2)
