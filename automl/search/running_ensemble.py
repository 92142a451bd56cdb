"""The completed trials, and a greedy ensemble of them against which new trials are measured."""

import math
from collections import defaultdict
from functools import cache

import numpy as np

from automl.ensemble.latency import LatencyPenalty
from automl.ensemble.selection import average_predictions
from automl.metrics.scorer import Scorer
from automl.search.config import SearchConfig
from automl.search.trial import Trial


class RunningEnsemble:
    """Keeps at most `max_bytes` of trials, and evicts those with the lowest weight and the worst objective first."""

    def __init__(self, scorer: Scorer, penalty: LatencyPenalty, config: SearchConfig, max_bytes: float) -> None:
        self.scorer = scorer
        self.penalty = penalty
        self.config = config
        self.max_bytes = max_bytes
        self.get_prefix_scorer = cache(lambda row_count: scorer[:row_count])  # each scorer caches its own statistics
        self.trials: dict[int, Trial] = {}
        self.weights: dict[int, float] = {}
        self.ensemble_predictions = np.zeros(0)
        self.penalized_objective = math.inf
        # Keyed by (trial number, row count), or by (None, row count) for the objective of the ensemble alone.
        # It is cleared when the ensemble changes.
        self.objective_cache: dict[tuple[int | None, int], float] = {}

    def find_best_trial(self) -> Trial:
        return min(self.trials.values(), key=self.compute_penalized_objective)

    def compute_penalized_objective(self, trial: Trial) -> float:
        return self.penalty.apply(trial.objective, trial.latency_seconds)

    def get_trial_predictions(self) -> dict[int, np.ndarray]:
        return {number: trial.predictions for number, trial in self.trials.items()}

    def sum_learner_weights(self) -> dict[str, float]:
        """Return the total ensemble weight of each learner."""
        learner_weights: dict[str, float] = defaultdict(float)
        for number, weight in self.weights.items():
            learner_weights[self.trials[number].genome.model.name] += weight
        return learner_weights

    def add_trial(self, trial: Trial) -> None:
        """Keep a completed trial, and admit it to the ensemble at the weight that improves the objective most."""
        self.trials[trial.number] = trial
        trial_predictions = self.get_trial_predictions()
        candidate_weights = [
            self._compute_admission_weights(trial.number, weight) for weight in self.config.admission_weights
        ]
        for weights in candidate_weights:
            predictions = average_predictions(trial_predictions, weights)
            latency_seconds = sum(self.trials[number].latency_seconds for number in weights)
            objective = self.penalty.apply(self.scorer.compute_objective(predictions), latency_seconds)
            if objective < self.penalized_objective or not self.weights:
                self.weights = weights
                self.ensemble_predictions = predictions
                self.penalized_objective = objective
                self.objective_cache = {}
        while (
            len(self.trials) > 1 and sum(stored_trial.nbytes for stored_trial in self.trials.values()) > self.max_bytes
        ):
            self.remove_trial(max(self.trials, key=self._get_eviction_priority))

    def remove_trial(self, number: int) -> None:
        del self.trials[number]
        self.weights.pop(number, None)

    def compute_loss_delta(self, trial: Trial, row_count: int | None = None) -> float:
        """Return how much the objective on the first `row_count` rows rises when `trial` is mixed into the ensemble."""
        predictions = trial.predictions[:row_count]
        row_count = len(predictions)
        for number, fraction in ((None, 0), (trial.number, self.config.fitness_mix_fraction)):
            if (number, row_count) not in self.objective_cache:
                self.objective_cache[number, row_count] = self.compute_mixed_objective(predictions, fraction)
        mixed_objective = self.penalty.apply(self.objective_cache[trial.number, row_count], trial.latency_seconds)
        return mixed_objective - self.objective_cache[None, row_count]

    def compute_mixed_objective(self, predictions: np.ndarray, fraction: float) -> float:
        """Return the objective on the first validation rows, with `fraction` of `predictions` in the ensemble."""
        row_count = len(predictions)
        base_predictions = self.ensemble_predictions[:row_count] if len(self.ensemble_predictions) else predictions
        return self.get_prefix_scorer(row_count).compute_objective(
            base_predictions + fraction * (predictions - base_predictions)
        )

    def _compute_admission_weights(self, new_number: int, new_weight: float) -> dict[int, float]:
        """Return the weights with a new member, and without the members whose weight then becomes negligible."""
        scaled_weights = {number: weight * (1 - new_weight) for number, weight in self.weights.items()}
        member_weights = {
            number: weight for number, weight in scaled_weights.items() if weight > self.config.min_member_weight
        }
        total_weight = sum(member_weights.values()) + new_weight
        return {number: weight / total_weight for number, weight in (member_weights | {new_number: new_weight}).items()}

    def _get_eviction_priority(self, number: int) -> tuple[float, float]:
        return -self.weights.get(number, 0), self.trials[number].objective
