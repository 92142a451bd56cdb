"""The penalty that prediction latency adds to a model's objective."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

FREE_LATENCY_SECONDS = 20e-6  # a lower latency per row is not penalized


@dataclass(frozen=True)
class LatencyPenalty:
    rate: float = 0.0  # the maximum fraction of the objective that is added per doubling of the latency
    baseline_objective: float = math.inf  # the penalty shrinks to zero as the objective approaches this value
    max_seconds: float = math.inf
    latencies: Mapping[int, float] = field(default_factory=dict)  # seconds per row, by trial number

    def apply(self, objective: float, latency_seconds: float) -> float:
        """Return `objective` with the penalty for `latency_seconds`."""
        if latency_seconds > self.max_seconds:
            # Steep but finite, so that the fastest model wins if all exceed the limit.
            fraction = 1e6 * latency_seconds / self.max_seconds
        else:
            skill_score = 1 - objective / self.baseline_objective if 0 < objective < self.baseline_objective else 0
            fraction = self.rate * skill_score * math.log2(max(latency_seconds / FREE_LATENCY_SECONDS, 1))
        return objective + (abs(objective) + 1e-30) * fraction if fraction else objective

    def sum_latencies(self, trial_numbers: Iterable[int]) -> float:
        """Return the latency of an ensemble of these trials. A repeated trial counts once."""
        return sum(self.latencies.get(number, 0) for number in set(trial_numbers))
