"""The time and trials that a fit may use. One deadline covers reading, searching and building the model."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from automl.clock import Clock, Deadline

# The fraction of the budget for uninterruptible work after the last deadline, such as store writes.
SLACK_FRACTION = 0.01


class Budget:
    """The limits on a fit's time and trials, measured from its creation. All scheduling decisions use its `clock`."""

    def __init__(self, time_budget: float | None, max_trials: int | None, clock: Clock = time.monotonic) -> None:
        self.time_budget = None if time_budget is None else float(time_budget)
        self.total_seconds = self.time_budget or math.inf
        self.max_trials = max_trials
        self.clock = clock
        self.start_time = clock()
        self.end_time = self.start_time + (1 - SLACK_FRACTION) * self.total_seconds
        self.worker_count = 1
        self.reserved_seconds = 0.0  # the time reserved for the work that follows the current phase
        self.is_interrupted = False

    @property
    def is_deterministic(self) -> bool:
        """Whether there is no time budget, in which case no decision may depend on a measured time."""
        return self.time_budget is None

    def get_elapsed_seconds(self) -> float:
        return self.clock() - self.start_time

    def get_remaining_seconds(self) -> float:
        """Return the time that the current phase has left, which is negative once it is overdue."""
        return 0.0 if self.is_interrupted else self.end_time - self.reserved_seconds - self.clock()

    def is_exhausted(self) -> bool:
        return self.get_remaining_seconds() <= 0

    def get_deadline(self, seconds: float) -> Deadline:
        """Return the deadline `seconds` from now. A deterministic budget has no deadlines."""
        return Deadline(math.inf if self.is_deterministic else self.clock() + seconds, self.clock)

    def get_final_deadline(self, min_seconds: float) -> Deadline:
        """Return the end of the budget, or `min_seconds` from now if that is later."""
        return Deadline(max(self.end_time, self.clock() + min_seconds), self.clock)

    def count_rounds(self, task_count: int) -> int:
        """Return how many tasks each worker runs in sequence when `task_count` tasks are divided among them."""
        return math.ceil(task_count / self.worker_count)

    @contextmanager
    def handle_interrupt(self) -> Iterator[None]:
        """Make the first Ctrl-C exhaust the budget, which ends the search normally. A second one raises."""
        is_main_thread = threading.current_thread() is threading.main_thread()
        if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return

        def set_interrupted(*_: object) -> None:
            self.is_interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        signal.signal(signal.SIGINT, set_interrupted)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
