"""Turning candidates into fold tasks, and the tasks' results into trials."""

import math
from collections.abc import Iterable
from dataclasses import replace
from statistics import fmean
from typing import Any, Protocol, cast

from anchors import State
from automl.data.folds import DEFAULT_FOLD_COUNT
from automl.ensemble.score_estimation import compute_trial_score
from automl.execution.protocol import EncodingResult, FoldResult, FoldTask, Task, TaskFailure, TaskResult
from automl.search.context import SearchContext
from automl.search.pruners import Pruner
from automl.search.samplers.protocol import Constraints, Sampler
from automl.search.timeouts import compute_hard_timeout, compute_soft_timeout
from automl.search.trial import Candidate, RunningTrial, Trial


class Scheduler(Protocol):
    """The source of tasks for one phase of a study."""

    def should_continue(self) -> bool:
        """Return whether the phase should continue, because the budget allows it or the model requires it."""

    def get_next_task(self) -> Task | None:
        """Return a task for a free worker, or None if there is none for now."""

    def is_finished(self, was_executor_idle: bool) -> bool:
        """Return whether no work is left. `was_executor_idle` is the state before the latest tasks were requested."""

    def record_result(self, result: TaskResult) -> list[Trial]:
        """Process a result, and return the trials that it ends."""


class TrialScheduler:
    """Runs the sampler's candidates, and adds those that complete all folds to the running ensemble.

    With a `pruner`, a trial's first fold runs alone, and after each fold the trial may be pruned, or cancelled for
    lack of time. Without one, all its folds may run at once and it is never stopped.
    """

    def __init__(
        self,
        context: SearchContext,
        sampler: Sampler,
        pruner: Pruner | None,
        *,
        first_number: int = 0,
        excluded_ids: Iterable[str] = (),
    ) -> None:
        self.context = context
        self.budget = context.budget
        self.folds = context.data.folds
        self.ensemble = context.ensemble
        self.extractor = context.extractor
        self.sampler = sampler
        self.pruner = pruner
        self.next_number = first_number
        self.excluded_ids = set(excluded_ids)
        self.running: dict[int, RunningTrial] = {}
        self.failures: list[TaskFailure] = []
        self.first_fold_hashes: set[int] = set()
        self.fold_memos: list[dict[Any, Any]] = [{} for _ in range(len(self.folds))]
        self.busy_seconds = 0.0

    def should_continue(self) -> bool:
        return not self.budget.is_exhausted()

    def is_finished(self, was_executor_idle: bool) -> bool:
        # A worker that is still starting has not asked for a candidate yet.
        return was_executor_idle and not self.running

    def get_next_task(self) -> Task | None:
        """Return a fold of a running trial, else an encoding batch, else the first task of a new trial."""
        if trial := next(filter(self._has_runnable_fold, self.running.values()), None):
            return self._create_fold_task(trial)
        if self.budget.is_deterministic and self.extractor.is_busy():
            # The number of batches depends on the feature cache, so nothing else may run at the same time.
            are_all_waiting = all(trial.is_waiting_for_features for trial in self.running.values())
            return self.extractor.get_next_task() if are_all_waiting else None
        if encoding_task := self.extractor.get_next_task():
            return encoding_task
        if candidate := self._ask_sampler():
            self.start_trial(candidate, folds=range(len(self.folds)))
            return self.get_next_task()
        return None

    def start_trial(self, candidate: Candidate, folds: Iterable[int]) -> RunningTrial:
        """Assign a number to a new trial of `candidate`, request its media features, and queue the given folds."""
        genome = candidate.genome
        if self.folds.requires_refit:
            needs_refit = True
            kept_folds = range(1)
        else:
            needs_refit = self.folds.allows_refit and self.context.space[genome.ensembling.name].refits
            # Most trials end after their first fold, so that fold does not return its pipeline.
            first_kept_fold = 1 if needs_refit and len(self.folds) > 2 else 0
            kept_folds = range(first_kept_fold, min(len(self.folds), DEFAULT_FOLD_COUNT))
        self.extractor.request_features(genome)
        is_encoding_timed = self.context.options.limits.predict_ms is not None
        trial = RunningTrial(
            number=self.next_number,
            candidate=candidate,
            pending_folds=list(folds),
            kept_folds=kept_folds,
            needs_refit=needs_refit,
            is_waiting_for_features=bool(self.extractor.list_missing_keys(genome)),
            encoding_latency_seconds=0
            if is_encoding_timed
            else self.context.cost_model.estimate_encoding_latency(genome),
        )
        self.next_number += 1
        self.excluded_ids.add(genome.id)
        self.running[trial.number] = trial
        return trial

    def record_result(self, result: TaskResult) -> list[Trial]:
        if not isinstance(result, TaskFailure):
            self.busy_seconds += result.seconds
        if isinstance(result, EncodingResult) or not isinstance(result.task, FoldTask):
            return self._record_encoding_result(cast("EncodingResult | TaskFailure", result))
        trial = self.running.get(result.task.trial_number)
        if trial is None:  # the trial ended while this fold was running
            return []
        trial.seconds += result.seconds
        if isinstance(result, TaskFailure):
            return [self._fail_trial(trial, result)]
        trial.results[result.task.fold] = result
        self.fold_memos[result.task.fold] |= result.fold_memo
        trial.is_duplicate = result.task.fold == 0 and self._register_first_fold(result)
        if len(trial.results) == len(self.folds):
            return [self._complete_trial(trial)]
        if self.pruner and trial.pending_folds and self.ensemble.trials:
            if self.pruner.should_prune(trial, self.ensemble):
                return [self._end_trial(trial, State.PRUNED)]
            if self._is_too_slow(trial):
                return [self._end_trial(trial, State.CANCELLED)]
        return []

    def cancel_running_trials(self) -> list[Trial]:
        return [self._end_trial(trial, State.CANCELLED) for trial in list(self.running.values())]

    def _ask_sampler(self) -> Candidate | None:
        config = self.context.config
        has_only_failures = len(self.failures) >= config.max_failures and not self.ensemble.trials
        if has_only_failures or self.next_number == self.budget.max_trials:
            return None
        round_count = 1 + self.budget.count_rounds(len(self.folds) - 1)  # the first fold runs alone
        max_fold_seconds = self.budget.get_remaining_seconds() / round_count
        return self.sampler.ask(Constraints(self.excluded_ids, max_fold_seconds, config.offspring_extraction_fraction))

    def _has_runnable_fold(self, trial: RunningTrial) -> bool:
        if not trial.pending_folds or trial.is_waiting_for_features:
            return False
        is_first_fold_running = not trial.results and trial.pending_folds[0] != 0
        return self.pruner is None or not is_first_fold_running

    def _create_fold_task(self, trial: RunningTrial) -> FoldTask:
        config = self.context.config
        problem = self.context.cost_model.fold_problem
        fold = trial.pending_folds.pop(0)
        remaining_rounds: float = self.budget.count_rounds(len(trial.pending_folds) + 1)
        if fold == 0 and len(self.folds) > 1:
            remaining_rounds += 1
        # Loading a long table may have used most of the budget.
        if self.folds.subsample_size and not self.ensemble.trials:
            remaining_rounds = max(remaining_rounds, config.first_trial_margin)
        soft_timeout = compute_soft_timeout(
            problem, self.budget, config, fold_count=len(self.folds), remaining_rounds=remaining_rounds
        )
        return FoldTask(
            trial_number=trial.number,
            genome=trial.candidate.genome,
            fold=fold,
            soft_timeout=soft_timeout,
            hard_timeout=compute_hard_timeout(problem, self.budget, soft_timeout),
            expected_seconds=trial.fold_seconds if trial.results else trial.candidate.expected_fold_seconds,
            max_rows=self.folds.subsample_size,
            returns_pipeline=fold in trial.kept_folds,
            fold_memo=dict(self.fold_memos[fold]),
        )

    def _record_encoding_result(self, result: EncodingResult | TaskFailure) -> list[Trial]:
        self.extractor.record_result(result, self.budget.get_remaining_seconds() * self.budget.worker_count)
        failed_trials = []
        for trial in list(self.running.values()):
            if trial.is_waiting_for_features:
                trial.is_waiting_for_features = bool(self.extractor.list_missing_keys(trial.candidate.genome))
                if failure := self.extractor.find_failure(trial.candidate.genome):
                    failed_trials.append(self._fail_trial(trial, failure))
        return failed_trials

    def _register_first_fold(self, result: FoldResult) -> bool:
        """Return whether an earlier trial made the same predictions, which means that a mutation had no effect."""
        predictions_hash = hash(result.predictions.tobytes())
        is_duplicate = predictions_hash in self.first_fold_hashes
        self.first_fold_hashes.add(predictions_hash)
        return is_duplicate

    def _is_too_slow(self, trial: RunningTrial) -> bool:
        """Return whether `trial` exceeds the latency limit, or could not finish in time even at twice its speed."""
        max_latency_seconds = max(self.ensemble.penalty.max_seconds, self.ensemble.find_best_trial().latency_seconds)
        required_seconds = 0.5 * trial.fold_seconds * self.budget.count_rounds(len(trial.pending_folds))
        return trial.estimate_latency() > max_latency_seconds or required_seconds > self.budget.get_remaining_seconds()

    def _complete_trial(self, running_trial: RunningTrial) -> Trial:
        data = self.context.data
        predictions = running_trial.concatenate_predictions()
        score = compute_trial_score(data.scorer, predictions, data.blocks)
        if not math.isfinite(score):
            task = running_trial.results[0].task
            detail = f"{data.metric.name} is undefined for the trial's predictions"
            failure = TaskFailure(task, 0.0, State.FAILED, f"undefined score in {task.name}", detail)
            return self._fail_trial(running_trial, failure)
        results = running_trial.results.values()
        state = State.TIME_LIMITED if any(result.is_time_limited for result in results) else State.FINISHED
        fold_pipelines = {fold: running_trial.results[fold].pipeline for fold in running_trial.kept_folds}
        trial = replace(
            self._end_trial(running_trial, state),
            score=score,
            objective=data.scorer.compute_objective(predictions),
            pipelines=tuple(fold_pipelines.values()),
            fold_pipelines=fold_pipelines,
            rounds=round(fmean(result.rounds or 0 for result in results)) or None,
            row_bytes=max(result.row_bytes for result in results),
            needs_refit=running_trial.needs_refit,
        )
        self.ensemble.add_trial(trial)
        return trial

    def _fail_trial(self, running_trial: RunningTrial, failure: TaskFailure) -> Trial:
        self.failures.append(failure)
        return self._end_trial(running_trial, failure.state, failure.cause)

    def _end_trial(self, running_trial: RunningTrial, state: State, cause: str | None = None) -> Trial:
        del self.running[running_trial.number]
        trial = Trial(
            number=running_trial.number,
            candidate=running_trial.candidate,
            state=state,
            seconds=running_trial.seconds,
            end_seconds=self.budget.get_elapsed_seconds(),
            fold_scores=tuple(self._score_fold(running_trial.results.get(fold)) for fold in range(len(self.folds))),
            cause=cause,
        )
        if cause is not None or 0 not in running_trial.results:
            return trial
        return replace(
            trial,
            predictions=running_trial.concatenate_predictions(),
            fold_seconds=running_trial.fold_seconds,
            latency_seconds=running_trial.estimate_latency(),
        )

    def _score_fold(self, result: FoldResult | None) -> float | None:
        if result is None:
            return None
        score = self.context.data.scorer[self.folds.get_slice(result.task.fold)].score(result.predictions)
        return score if math.isfinite(score) else None
