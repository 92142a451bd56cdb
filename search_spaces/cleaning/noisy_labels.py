"""Downweighting of training rows whose labels are likely to be wrong."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from search_spaces import Float, Problem, Stage, component
from search_spaces.core.splits import make_cross_fit_splits
from search_spaces.core.state import stored_as
from search_spaces.features.importance import fit_proxy_model
from search_spaces.parts import Step
from search_spaces.table import Sample


@stored_as("noisy_label_weighting")
class NoisyLabelWeighter(Step):
    """Downweights the rows with the largest out-of-fold errors by `weight_factor`.

    It selects `noise_fraction` of the rows of each class.
    """

    def __init__(self, noise_fraction: float, weight_factor: float) -> None:
        self.noise_fraction = noise_fraction
        self.weight_factor = weight_factor

    def fit(self, train: Sample) -> Sample:
        errors = _compute_out_of_fold_errors(train)
        classes = train.encode_classes()
        weights = train.weights.copy()
        for class_code in np.unique(classes):
            indices = np.flatnonzero(classes == class_code)
            noisy_count = int(self.noise_fraction * len(indices))
            noisy_indices = indices[np.argsort(-errors[indices], kind="stable")[:noisy_count]]
            weights[noisy_indices] *= self.weight_factor
        return replace(train, weights=weights)


def _compute_out_of_fold_errors(train: Sample) -> np.ndarray:
    errors = np.zeros(len(train))
    for train_indices, validation_indices in make_cross_fit_splits(train, fold_count=2):
        learner, project_target = fit_proxy_model(train[train_indices])
        residuals = learner.predict(train.table[validation_indices]) - project_target(train.y[validation_indices])
        errors[validation_indices] = np.square(residuals).sum(axis=1)
    return errors


@component(Stage.CLEANING, suits=lambda problem: problem.rows >= 100 and not problem.media, order=7)
def doubt_labels(
    problem: Problem,
    share: Annotated[float, Float(0.002, 0.1, log=True)] = 0.02,
    weight: Annotated[float, Float(0.05, 0.7)] = 0.3,
) -> Step:
    return NoisyLabelWeighter(noise_fraction=share, weight_factor=weight)
