"""The loop that connects a sampler, a pruner, an executor and a recorder."""

from collections.abc import Callable, Iterable, Mapping

from automl.clock import Deadline
from automl.execution.context import EvaluationContext
from automl.execution.evaluator import Evaluator
from automl.execution.protocol import Executor
from automl.search.context import SearchContext
from automl.search.progress import ProgressLine
from automl.search.pruners import Pruner
from automl.search.recorder import RunRecorder
from automl.search.refit import RefitScheduler
from automl.search.samplers.protocol import Sampler
from automl.search.scheduler import Scheduler, TrialScheduler
from automl.search.trial import Trial

MIN_WAIT_SECONDS = 0.005  # the minimum wait for a result, which prevents a busy loop after the deadline


class Study:
    """Evaluates the sampler's candidates, and then refits the ensemble's members. It owns all mutable state."""

    def __init__(
        self,
        context: SearchContext,
        *,
        sampler: Sampler,
        pruner: Pruner | None,
        executor: Executor,
        recorder: RunRecorder,
        excluded_ids: Iterable[str] = (),
    ) -> None:
        self.context = context
        self.budget = context.budget
        self.sampler = sampler
        self.executor = executor
        self.recorder = recorder
        self.scheduler = TrialScheduler(
            context, sampler, pruner, first_number=len(recorder.trials), excluded_ids=excluded_ids
        )
        self.progress = ProgressLine(context.options.progress, recorder, context.budget)
        self.evaluation_context = EvaluationContext(
            sample=context.data.sample,
            splits=context.data.folds.splits,
            problem=context.data.problem,
            space=context.space,
            measures_single_row_latency=context.options.limits.predict_ms is not None,
            max_rows=context.data.folds.subsample_size,
        )

    def run(self, select_members: Callable[[Deadline], Mapping[int, float]]) -> None:
        """Run both phases. `select_members` returns the weights, by trial number, of the trials to refit."""
        folds = self.context.data.folds
        self.executor.load_context(self.evaluation_context)
        with self.progress:
            self._run_phase(self.scheduler, self._estimate_search_reserve)
            if self.context.ensemble.trials and (folds.allows_refit or folds.subsample_size):
                weights = select_members(self.budget.get_deadline(self._estimate_build_seconds() / 2))
                refit_scheduler = RefitScheduler(self.scheduler, weights, self.executor.worker_memory_bytes)
                self._run_phase(refit_scheduler, self._estimate_build_seconds)
        self.executor.stop()
        self.recorder.flush_trials()

    def finish_without_executor(self) -> None:
        """Cancel the running trials, and run a required refit in this process if none has finished."""
        self._record_trials(self.scheduler.cancel_running_trials())
        scheduler = RefitScheduler(self.scheduler, self.context.ensemble.weights, worker_memory_bytes=0)
        evaluator = Evaluator(self.evaluation_context)
        while scheduler.lacks_required_refit() and (task := scheduler.get_next_task()):
            scheduler.record_result(evaluator.run_task(task))

    def _run_phase(self, scheduler: Scheduler, estimate_reserve: Callable[[], float]) -> None:
        budget = self.budget
        executor = self.executor
        budget.reserved_seconds = estimate_reserve()
        while scheduler.should_continue():
            budget.worker_count = executor.worker_count
            was_executor_idle = executor.is_idle()
            while executor.has_free_worker() and (task := scheduler.get_next_task()):
                executor.submit(task)
            if scheduler.is_finished(was_executor_idle):
                break
            self.recorder.flush_trials()
            self.progress.refresh()
            trial_count = len(self.recorder.trials)
            for result in executor.wait_for_results(timeout=max(budget.get_remaining_seconds(), MIN_WAIT_SECONDS)):
                self._record_trials(scheduler.record_result(result))
            if len(self.recorder.trials) > trial_count:
                budget.reserved_seconds = estimate_reserve()
        self._record_trials(self.scheduler.cancel_running_trials())

    def _record_trials(self, trials: list[Trial]) -> None:
        for trial in trials:
            self.context.cost_model.record_trial(trial)
            self.sampler.tell(trial)
            self.recorder.add_trial(trial.to_record())

    def _estimate_build_seconds(self) -> float:
        return self.context.cost_model.estimate_build_seconds(self.context.ensemble)

    def _estimate_search_reserve(self) -> float:
        """Return the time to refit the running ensemble's members and to build the model."""
        refit_scheduler = RefitScheduler(
            self.scheduler, self.context.ensemble.weights, self.executor.worker_memory_bytes
        )
        return (
            self.context.config.build_margin * self._estimate_build_seconds()
            + refit_scheduler.estimate_reserved_seconds()
        )
