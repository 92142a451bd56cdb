"""Online Bayesian linear regression on sparse features."""

import math
from collections import defaultdict
from collections.abc import Mapping

type FeatureVector = dict[str, float]


class BayesianLinearModel:
    """A linear model with independent Gaussian weights. Independence is adequate if each example has few features.

    `means` starts at `prior_means`. `uninformed_means` starts at zero, and so reflects only this run's observations.
    """

    def __init__(self, prior_std: float, noise_std: float, prior_means: Mapping[str, float]) -> None:
        self.prior_std = prior_std
        self.noise_std = noise_std
        self.means: FeatureVector = defaultdict(float, prior_means)
        self.uninformed_means: FeatureVector = defaultdict(float)
        self.variances: FeatureVector = defaultdict(lambda: prior_std**2)

    def predict_mean(self, features: FeatureVector, uses_prior: bool = True) -> float:
        weights = self.means if uses_prior else self.uninformed_means
        return sum(weights[name] * value for name, value in features.items())

    def predict_std(self, features: FeatureVector) -> float:
        return math.sqrt(sum(self.variances[name] * value**2 for name, value in features.items()))

    def get_effect(self, name: str) -> tuple[float, float]:
        """Return a feature's uninformed weight, and the confidence in it: the relative reduction of its variance."""
        return self.uninformed_means[name], 1 - self.variances[name] / self.prior_std**2

    def update_posterior(self, features: FeatureVector, observed_value: float) -> None:
        residual = observed_value - self.predict_mean(features)
        uninformed_residual = observed_value - self.predict_mean(features, uses_prior=False)
        predictive_variance = self.predict_std(features) ** 2 + self.noise_std**2
        for name, value in features.items():
            kalman_gain = self.variances[name] * value / predictive_variance
            self.means[name] += kalman_gain * residual
            self.uninformed_means[name] += kalman_gain * uninformed_residual
            self.variances[name] *= 1 - kalman_gain * value
