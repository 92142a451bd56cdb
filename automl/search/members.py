"""Selecting the members of the final ensemble among a study's completed trials."""

from collections.abc import Iterable
from dataclasses import replace

from automl.clock import Deadline
from automl.ensemble.latency import LatencyPenalty
from automl.ensemble.selection import select_ensemble_weights
from automl.search.context import SearchContext
from automl.search.running_ensemble import RunningEnsemble
from automl.search.trial import Trial


def select_members(context: SearchContext, deadline: Deadline, assumes_refits: bool = False) -> dict[int, float]:
    """Return the weights by trial number. With `assumes_refits`, each trial counts as if its refit had finished."""
    ensemble = context.ensemble
    predictions = ensemble.get_trial_predictions()
    # Without its refit, a trial has not been trained on the latest rows.
    if context.data.folds.requires_refit and not assumes_refits:
        refitted_predictions = {
            number: trial.predictions for number, trial in ensemble.trials.items() if not trial.needs_refit
        }
        predictions = refitted_predictions or predictions
    penalty = create_member_penalty(ensemble, assumes_refits)
    weights = select_ensemble_weights(context.data.scorer, predictions, deadline, penalty)
    if learner_count := context.config.uniform_learner_count:
        return _mix_with_uniform_weights(weights, ensemble.trials.values(), learner_count)
    return weights


def create_member_penalty(ensemble: RunningEnsemble, assumes_refits: bool = False) -> LatencyPenalty:
    """Return the latency penalty with each trial's latency. Until its refit, a trial runs all its fold pipelines."""
    latencies = {}
    for number, trial in ensemble.trials.items():
        pipeline_count = len(trial.pipelines) if trial.needs_refit and not assumes_refits else 1
        latencies[number] = trial.latency_seconds * pipeline_count
    return replace(ensemble.penalty, latencies=latencies)


def _mix_with_uniform_weights(
    weights: dict[int, float], trials: Iterable[Trial], learner_count: int
) -> dict[int, float]:
    """Return the mean of `weights` and uniform weights over the best trial of each top-ranked learner."""
    best_by_learner: dict[str, int] = {}
    for trial in sorted(trials, key=lambda trial: trial.objective):
        best_by_learner.setdefault(trial.genome.model.name, trial.number)
    trial_numbers = list(best_by_learner.values())[:learner_count]
    uniform_weights = dict.fromkeys(trial_numbers, 1 / len(trial_numbers))
    return {
        number: (weights.get(number, 0) + uniform_weights.get(number, 0)) / 2 for number in weights | uniform_weights
    }
