"""The last phase of a study, in which the ensemble's members are fitted again on more rows.

A *refit* trains on the validation rows too and replaces the fold pipelines, so it predicts several times faster. After
a search on a subsampled hold-out, a member is instead *promoted*: evaluated again on as many rows as the budget allows.

If no fold trains on some rows, such as the latest, refits are *required*: only refitted members enter the model, and
the first refit is completed even after the deadline.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

from anchors import State
from automl.execution.protocol import FoldResult, FoldTask, TaskResult
from automl.search.origin import TrialOrigin
from automl.search.scheduler import TrialScheduler
from automl.search.timeouts import compute_hard_timeout
from automl.search.trial import Candidate, Trial

TRAINING_FRACTION = 0.92  # the fraction of the remaining time for training; the rest is for returning the pipeline
MEMORY_FRACTION = 0.6  # a refit may use this fraction of a worker's memory, and of the table's size
BASE_MEMORY_BYTES = 256 << 20


class RefitScheduler:
    """Refits or promotes the trials in `weights`, in descending order of weight."""

    def __init__(self, scheduler: TrialScheduler, weights: Mapping[int, float], worker_memory_bytes: int) -> None:
        context = scheduler.context
        self.scheduler = scheduler
        self.context = context
        self.budget = context.budget
        self.folds = context.data.folds
        self.ensemble = context.ensemble
        # A fit should not use much more memory than the table itself, even if the time budget allows more rows.
        self.max_bytes = min(
            MEMORY_FRACTION * worker_memory_bytes, BASE_MEMORY_BYTES + MEMORY_FRACTION * context.data.nbytes
        )
        self.running: dict[int, Trial] = {}  # the original trials, by the trial number of their task
        members = [self.ensemble.trials[number] for number in sorted(weights, key=lambda number: -weights[number])]
        self.promotes = bool(self.folds.subsample_size) and len(self.folds) == 1 and not self.folds.allows_refit
        if self.promotes:
            train_indices, _ = self.folds.splits[0]
            self.max_rows = len(train_indices)
            self.pending_members = members
            # Any remaining time is used for the next best trials, which may outperform the members on more rows.
            other_trials = [trial for trial in self.ensemble.trials.values() if trial.number not in weights]
            other_trials.sort(key=lambda trial: trial.objective)
            self.extra_trials = other_trials[: context.config.extra_promotion_count]
        else:
            self.max_rows = len(context.data.sample)
            self.pending_members = [member for member in members if member.needs_refit]
            self.extra_trials = []

    def estimate_reserved_seconds(self) -> float:
        """Return the time that the search should leave for this phase."""
        config = self.context.config
        if self.promotes:
            available_seconds = max(self.budget.get_remaining_seconds() + self.budget.reserved_seconds, 0)
            min_rows = config.min_promotion_factor * self.folds.training_row_count
            if all(self._compute_max_rows(member, available_seconds) < min_rows for member in self.pending_members):
                return 0.0  # no promotion would be made, so the running trials may use the time
        costs = [
            self.context.cost_model.estimate_refit_seconds(member, self._compute_max_rows(member, math.inf))
            for member in self.pending_members
        ]
        seconds = sum(costs) / self.budget.worker_count + max(costs, default=0) / 2
        if self.folds.requires_refit:
            seconds *= config.required_refit_margin
        is_essential = self.folds.subsample_size or self.folds.requires_refit
        max_fraction = config.max_promotion_fraction if is_essential else config.max_refit_fraction
        return min(seconds, max_fraction * self.budget.total_seconds)

    def lacks_required_refit(self) -> bool:
        """Return whether a refit is required and none has finished."""
        has_no_refit = all(trial.needs_refit for trial in self.ensemble.trials.values())
        return self.folds.requires_refit and not self.is_finished() and has_no_refit

    def should_continue(self) -> bool:
        return not self.budget.is_exhausted() or self.lacks_required_refit()

    def is_finished(self, was_executor_idle: bool = False) -> bool:
        # The executor need not be idle, since it may still be running folds of cancelled trials.
        return not self.running and not self.pending_members

    def get_next_task(self) -> FoldTask | None:
        min_rows = self._compute_min_rows()
        while self.pending_members or self.extra_trials:
            is_required = self.lacks_required_refit() and not self.running
            trial = (self.pending_members or self.extra_trials).pop(0)
            soft_timeout = TRAINING_FRACTION * max(self.budget.get_remaining_seconds(), 0)
            row_count = self._compute_max_rows(trial, soft_timeout)
            if row_count >= min_rows:
                return self._create_task(trial, row_count, soft_timeout)
            if is_required:
                row_count = math.ceil(min_rows)
                required_seconds = self.context.cost_model.estimate_refit_seconds(trial, row_count)
                return self._create_task(trial, row_count, max(soft_timeout, required_seconds))
        return None

    def record_result(self, result: TaskResult) -> list[Trial]:
        ended_trials = self.scheduler.record_result(result)
        task = result.task
        # The result may also be from a task that the search left running.
        if isinstance(task, FoldTask) and (self.promotes or task.fold == len(self.folds)):
            original_trial = self.running.pop(task.trial_number, None)
            if original_trial and isinstance(result, FoldResult):
                if self.promotes:
                    self._remove_worse_trial(original_trial.number, task.trial_number)
                else:
                    self._replace_pipelines(original_trial, result)
        return ended_trials

    def _compute_min_rows(self) -> float:
        """Return the minimum row count for which a refit or promotion is run."""
        if not self.folds.requires_refit:
            return min(self.max_rows, self.folds.training_row_count * self.context.config.min_promotion_factor)
        # Even a subsample of a fold's size includes rows that the folds left out.
        return min(self.max_rows, self.folds.training_row_count) if self.folds.subsample_size else self.max_rows

    def _compute_max_rows(self, trial: Trial, seconds: float) -> int:
        time_limited_rows = self.context.cost_model.estimate_refit_rows(trial, seconds)
        memory_limited_rows = self.max_bytes / trial.row_bytes if self.folds.subsample_size else math.inf
        return int(min(self.max_rows, time_limited_rows, memory_limited_rows))

    def _create_task(self, trial: Trial, row_count: int, soft_timeout: float) -> FoldTask:
        task = FoldTask(
            trial_number=trial.number,
            genome=trial.genome,
            fold=len(self.folds),
            soft_timeout=soft_timeout,
            hard_timeout=compute_hard_timeout(self.context.data.problem, self.budget, soft_timeout),
            max_rows=row_count,
            rounds=trial.rounds,
            fold_memo=dict(self.scheduler.fold_memos[0]),  # the first fold's training rows are among this task's
        )
        if self.promotes:
            candidate = Candidate(trial.genome, TrialOrigin.PROMOTION, parent=trial.to_parent())
            promotion = self.scheduler.start_trial(candidate, folds=())
            task = replace(task, trial_number=promotion.number, fold=0, rounds=None)
        self.running[task.trial_number] = trial
        return task

    def _replace_pipelines(self, trial: Trial, refit: FoldResult) -> None:
        """Use the refit's pipeline, unless the refit is optional and its deadline stopped it earlier than the folds."""
        if self.folds.requires_refit or not refit.is_time_limited or trial.state is State.TIME_LIMITED:
            self.ensemble.trials[trial.number] = replace(trial, pipelines=(refit.pipeline,), needs_refit=False)

    def _remove_worse_trial(self, *numbers: int) -> None:
        if all(number in self.ensemble.trials for number in numbers):
            trials = [self.ensemble.trials[number] for number in numbers]
            self.ensemble.remove_trial(max(trials, key=self.ensemble.compute_penalized_objective).number)
