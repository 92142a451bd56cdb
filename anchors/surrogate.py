"""A linear model that predicts a mutation's gain, cost and failure probability from its features.

It is fitted for each dataset, to the mutation effects of runs on similar datasets.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from anchors.records import MutationEffect

type FeatureVector = Mapping[str, float]

PRIOR_STRENGTH = 0.5  # the weight, in runs, of the prior that a feature has no effect
# A mutation with a lower penalized gain is pruned. A higher threshold saves time, but prunes more good offspring.
PRUNE_THRESHOLD = -0.6
COST_PENALTY = 0.15  # subtracted from the gain for each unit of log cost
FAILURE_PENALTY = 2.0  # subtracted from the gain at a failure probability of 1
MAX_LOG_COST = 3


@dataclass(frozen=True)
class Surrogate:
    """The coefficients of the three predictions, by feature name."""

    gains: FeatureVector = field(default_factory=dict)
    log_costs: FeatureVector = field(default_factory=dict)
    failure_probabilities: FeatureVector = field(default_factory=dict)

    def should_prune(self, features: FeatureVector) -> bool:
        """Return whether the predicted gain, less the penalties for cost and failure, is below the threshold."""
        gain = _compute_dot_product(self.gains, features)
        cost_penalty = COST_PENALTY * max(_compute_dot_product(self.log_costs, features), 0)
        failure_penalty = FAILURE_PENALTY * max(_compute_dot_product(self.failure_probabilities, features), 0)
        return gain - cost_penalty - failure_penalty < PRUNE_THRESHOLD


def load_effect_sums(connection: sqlite3.Connection, weights_by_run_id: Mapping[str, float]) -> list[MutationEffect]:
    """Return, for each feature, the weighted sum of its effects and confidences over the runs."""
    rows = connection.execute(
        """SELECT trait, total(value * gain), total(value * gain_sureness), total(value * cost),
                  total(value * cost_sureness), total(value * failure)
           FROM json_each(?) JOIN lessons ON run = key GROUP BY trait""",
        [json.dumps(weights_by_run_id)],
    )
    return [MutationEffect(*row) for row in rows]


def fit_surrogate(effect_sums: Iterable[MutationEffect]) -> Surrogate:
    """Return the surrogate whose coefficients are the confidence-weighted mean effects, shrunk toward 0."""
    effects_by_feature = defaultdict(list)
    for effect in effect_sums:
        effects_by_feature[effect.feature_name].append(effect)
    gains, log_costs, failure_probabilities = {}, {}, {}
    for name, effects in effects_by_feature.items():
        gain = gain_confidence = log_cost = cost_confidence = failure_probability = 0.0
        for effect in effects:
            gain += effect.gain
            gain_confidence += effect.gain_confidence
            log_cost += effect.log_cost
            cost_confidence += effect.cost_confidence
            failure_probability += effect.failure_probability
        gains[name] = _compute_shrunk_mean(gain, gain_confidence, bound=1)
        log_costs[name] = _compute_shrunk_mean(log_cost, cost_confidence, bound=MAX_LOG_COST)
        failure_probabilities[name] = _compute_shrunk_mean(failure_probability, gain_confidence, bound=1)
    return Surrogate(gains, log_costs, failure_probabilities)


def _compute_shrunk_mean(effect_sum: float, confidence_sum: float, bound: float) -> float:
    mean = effect_sum / (abs(confidence_sum) + PRIOR_STRENGTH)
    return max(-bound, min(bound, mean))


def _compute_dot_product(coefficients: FeatureVector, features: FeatureVector) -> float:
    return sum(coefficients.get(name, 0) * value for name, value in features.items())
