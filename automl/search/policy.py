"""The mutation policy: a linear bandit that selects among offspring by Thompson sampling."""

import math
from random import Random
from statistics import NormalDist

from anchors import MutationEffect
from anchors.surrogate import Surrogate
from automl.search.bayesian_linear import BayesianLinearModel
from automl.search.mutation_features import DATASET_INTERCEPT, MutationFeatures
from search_spaces import Genome

PRIOR_STD = 0.25
REWARD_NOISE = NormalDist(0, 0.6)  # rewards lie between -1 and 1
MIN_STORED_CONFIDENCE = 0.15
MIN_STORED_FAILURE_EFFECT = 0.02


class MutationPolicy:
    def __init__(self, surrogate: Surrogate) -> None:
        self.surrogate = surrogate
        self.reward_model = BayesianLinearModel(PRIOR_STD, REWARD_NOISE.stdev, surrogate.gains)
        self.failure_model = BayesianLinearModel(PRIOR_STD, REWARD_NOISE.stdev, {})
        self.gain_scale = 0.0  # a moving geometric mean of the absolute gains
        self.pruned_ids: set[str] = set()

    def prune_offspring(self, genome: Genome, features: MutationFeatures) -> bool:
        """Return whether the surrogate rejects `genome`, and if so add it to `pruned_ids`."""
        is_pruned = self.surrogate.should_prune(features.combined)
        if is_pruned:
            self.pruned_ids.add(genome.id)
        return is_pruned

    def sample_improvement_probability(self, features: MutationFeatures, rng: Random, uses_prior: bool = True) -> float:
        """Return a posterior sample of the probability that an offspring beats its parent."""
        feature_vector = features.combined
        mean_reward = self.reward_model.predict_mean(feature_vector, uses_prior)
        return REWARD_NOISE.cdf(rng.gauss(mean_reward, self.reward_model.predict_std(feature_vector)))

    def record_gain(self, features: MutationFeatures, gain: float) -> None:
        """Learn from a gain over the parent. The reward saturates, so that a few large losses do not dominate."""
        if gain and math.isfinite(gain):
            self.gain_scale = self.gain_scale**0.9 * abs(gain) ** 0.1 if self.gain_scale else abs(gain)
        reward = math.tanh(gain / (self.gain_scale or 1)) if abs(gain) > 0 else -1
        self.reward_model.update_posterior(features.combined, reward)

    def record_failure(self, features: MutationFeatures, has_failed: bool) -> None:
        added_features = {name: value for name, value in features.gene_changes.items() if value > 0}
        self.failure_model.update_posterior(added_features, float(has_failed))

    def list_mutation_effects(self, log_cost_model: BayesianLinearModel, includes_costs: bool) -> list[MutationEffect]:
        """Return the effects that were estimated from this run alone and whose confidence is high enough to store."""
        names = self.reward_model.uninformed_means.keys() | log_cost_model.uninformed_means.keys()
        effects = []
        for name in sorted(names - {DATASET_INTERCEPT}):
            gain, gain_confidence = self.reward_model.get_effect(name)
            cost, cost_confidence = log_cost_model.get_effect(name) if includes_costs else (0.0, 0.0)
            failure, _ = self.failure_model.get_effect(name)
            is_confident = max(gain_confidence, cost_confidence / 3) >= MIN_STORED_CONFIDENCE
            if is_confident or failure > MIN_STORED_FAILURE_EFFECT:
                values = gain, gain_confidence, cost, cost_confidence, failure
                effects.append(MutationEffect(name, *(round(value, 2) for value in values)))
        return effects
