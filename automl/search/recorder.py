"""A run's reads from and writes to the anchor store. An error of the store never stops or delays a fit."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from anchors import MutationEffect, Result, Run, RunStatus, Store, StoreError, Trial
from anchors.portfolio import WarmStartCandidate
from anchors.warm_start import WarmStart, list_nearest_best_genomes, load_warm_start
from automl.data.metafeatures import compute_metafeatures
from automl.errors import warn
from automl.search.budget import Budget
from automl.search.training_data import TrainingData
from search_spaces import SearchSpace

# The lock timeout of a flush during the search. After a timeout, the trials are kept for the next flush.
FLUSH_TIMEOUT_SECONDS = 0.02


def describe_run(data: TrainingData, space: SearchSpace, time_budget: float | None) -> Run:
    return Run(
        metafeatures=compute_metafeatures(data.sample, data.problem),
        name=data.name,
        metric=data.metric.name,
        greater_is_better=data.metric.greater_is_better,
        time_budget=time_budget,
        seed=data.sample.seed,
        fold_count=len(data.folds),
        excluded_components=tuple(
            name for name, component in space.components.items() if not component.suits(data.problem)
        ),
    )


class RunRecorder:
    """Keeps the records of a run's trials in `trials` and, if `writes_to_store`, in the store."""

    def __init__(self, store: Store, run: Run, budget: Budget, writes_to_store: bool = True) -> None:
        self.store = store
        self.run = run
        self.budget = budget
        self.writes_to_store = writes_to_store
        self.bundled_store = Store(None, store.shipped)
        self.trials: list[Trial] = []
        self.flushed_count = 0
        # The timeout of the first read and the last write. It is within the tolerance on the time budget.
        self.lock_timeout = 30.0 if budget.is_deterministic else max(0.5, 0.02 * budget.total_seconds)

    def load_warm_start(self, space: SearchSpace) -> WarmStart:
        """Return the warm start from the store or, if the store is unusable, from the bundled anchors."""
        with self._handle_store_errors(ignores_busy=True):
            return load_warm_start(self.store, self.run, space, self.lock_timeout)
        with self._handle_store_errors():
            return load_warm_start(self.bundled_store, self.run, space)
        return WarmStart()

    def load_nearest_best_genomes(self) -> list[WarmStartCandidate]:
        with self._handle_store_errors(ignores_busy=True):
            return list_nearest_best_genomes(self.store, self.run, self.lock_timeout)
        return []

    def add_trial(self, trial: Trial) -> None:
        self.trials.append(trial)

    def flush_trials(self) -> None:
        """Write the new trials, unless another process holds the store's lock."""
        if self.writes_to_store and self.store.path and len(self.trials) > self.flushed_count:
            with self._handle_store_errors(ignores_busy=True):
                self.store.record_run(self.run, self.trials[self.flushed_count :], timeout=FLUSH_TIMEOUT_SECONDS)
                self.flushed_count = len(self.trials)

    def record_result(
        self,
        score: float,
        weights: Mapping[int, float],
        status: RunStatus,
        mutation_effects: Sequence[MutationEffect] = (),
    ) -> None:
        """Write the remaining trials and the outcome of the run."""
        if self.writes_to_store and self.store.path:
            with self._handle_store_errors():
                result = Result(score, round(self.budget.get_elapsed_seconds(), 2), weights, mutation_effects, status)
                self.store.record_run(self.run, self.trials[self.flushed_count :], result, timeout=self.lock_timeout)

    @contextmanager
    def _handle_store_errors(self, ignores_busy: bool = False) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            if not (ignores_busy and error.is_busy):
                self.store = self.bundled_store
                warn(f"{error}. The fit continues without the store.")
