"""Hyperparameter domains, which sample and perturb their own values."""

import math
from dataclasses import dataclass
from random import Random

from search_spaces.genome import Value

# As a fraction of the range. A smaller change is lost in the score's noise, and a larger one is close to resampling.
DEFAULT_STEP_SIZE = 0.25


@dataclass(frozen=True)
class Float:
    """A range of real numbers. Sampled values are rounded to two significant digits.

    Attributes:
        low: The lower bound, inclusive.
        high: The upper bound, inclusive.
        log: Whether to sample on a logarithmic scale, which requires a positive `low`.
    """

    low: float
    high: float
    log: bool = False

    def __contains__(self, value: object) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high

    def sample(self, rng: Random) -> Value:
        """Return a value that is uniformly distributed on the domain's scale."""
        return self._from_unit_interval(rng.random())

    def perturb(self, value: Value, rng: Random, step_size: float = DEFAULT_STEP_SIZE) -> Value:
        """Return `value` plus Gaussian noise of `step_size` times the range, reflected at both bounds."""
        position = self.to_unit_interval(value) + rng.gauss(0, step_size)
        return self._from_unit_interval(1 - abs(1 - abs(position)))

    def to_unit_interval(self, value: Value) -> float:
        """Return the position of `value` on the domain's scale, from 0 at `low` to 1 at `high`."""
        scale = math.log if self.log else float
        return (scale(float(value)) - scale(self.low)) / (scale(self.high) - scale(self.low))

    def _from_unit_interval(self, position: float) -> float:
        if self.log:
            value = self.low * (self.high / self.low) ** position
        else:
            value = self.low + (self.high - self.low) * position
        return min(max(self._round_value(value), self.low), self.high)

    def _round_value(self, value: float) -> float:
        return float(f"{value:.2g}")


class Int(Float):
    """A range of integers.

    Attributes:
        low: The lower bound, inclusive.
        high: The upper bound, inclusive.
        log: Whether to sample on a logarithmic scale, which requires a positive `low`.
    """

    def __contains__(self, value: object) -> bool:
        return isinstance(value, int) and super().__contains__(value)

    def _round_value(self, value: float) -> float:
        return round(value)


class Choice:
    """An unordered set of values.

    Args:
        *options: The allowed values: booleans, numbers or strings.
    """

    def __init__(self, *options: Value) -> None:
        self.options = options

    def __contains__(self, value: object) -> bool:
        return value in self.options

    def sample(self, rng: Random) -> Value:
        """Return a random option."""
        return rng.choice(self.options)

    def perturb(self, value: Value, rng: Random, step_size: float = DEFAULT_STEP_SIZE) -> Value:
        """Return a random option other than `value`, or `value` if there is no other. `step_size` has no effect."""
        return rng.choice([option for option in self.options if option != value] or [value])


Domain = Float | Choice
