"""Deciding after each fold whether to run a trial's remaining folds."""

from typing import Protocol

from automl.search.origin import TrialOrigin
from automl.search.running_ensemble import RunningEnsemble
from automl.search.trial import RunningTrial


class Pruner(Protocol):
    def should_prune(self, trial: RunningTrial, ensemble: RunningEnsemble) -> bool:
        """Return whether to stop `trial`. It has at least one finished fold, and `ensemble` at least one trial."""


class NopPruner:
    """Prunes nothing. The scheduler still cancels a trial that cannot finish in time."""

    def should_prune(self, trial: RunningTrial, ensemble: RunningEnsemble) -> bool:
        return False


class RacingPruner:
    """Prunes a duplicate, and a trial that is significantly worse than the best and does not improve the ensemble."""

    def __init__(self, prunes_initial_candidates: bool = True) -> None:
        self.prunes_initial_candidates = prunes_initial_candidates

    def should_prune(self, trial: RunningTrial, ensemble: RunningEnsemble) -> bool:
        config = ensemble.config
        if trial.is_duplicate:
            return True
        predictions = trial.concatenate_predictions()
        origin = trial.candidate.origin
        can_prune_initial = self.prunes_initial_candidates and len(predictions) >= config.min_initial_prune_rows
        if origin is TrialOrigin.USER or (origin.is_initial and not can_prune_initial):
            return False
        scorer = ensemble.get_prefix_scorer(len(predictions))
        best_predictions = ensemble.find_best_trial().predictions[: len(predictions)]
        return (
            scorer.compute_gain_z_score(predictions, best_predictions) > config.prune_z_score
            and scorer.compute_objective(predictions) > scorer.compute_objective(best_predictions)
            and ensemble.compute_mixed_objective(predictions, config.prune_mix_fraction)
            >= ensemble.compute_mixed_objective(predictions, 0)
        )
