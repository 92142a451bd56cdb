"""The source of time for scheduling decisions, which tests can replace."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

type Clock = Callable[[], float]  # returns monotonic seconds


@dataclass(frozen=True)
class Deadline:
    """A point in time on `clock`. The default is never reached."""

    end_time: float = math.inf
    clock: Clock = time.monotonic

    def has_passed(self) -> bool:
        return self.clock() >= self.end_time

    def shorten_to(self, fraction: float) -> Deadline:
        """Return an earlier deadline that allows `fraction` of the remaining time."""
        return Deadline(self.clock() * (1 - fraction) + self.end_time * fraction, self.clock)
