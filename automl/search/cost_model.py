"""Estimates of the duration of each part of the search."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from automl.data.folds import Folds
from automl.ensemble.selection import count_objective_calls, select_scored_rows
from automl.media.extraction import FeatureExtractor, FeatureKey
from automl.metrics.scorer import DEFAULT_RULE, Scorer
from automl.search.bayesian_linear import BayesianLinearModel
from automl.search.budget import Budget
from automl.search.config import SearchConfig
from automl.search.running_ensemble import RunningEnsemble
from automl.search.trial import Candidate, Trial
from search_spaces import Genome, Problem
from search_spaces.readers.pretrained import PretrainedEncoder

LOG_COST_PRIOR_STD = 0.5
LOG_COST_NOISE_STD = 0.3
ENCODER_START_SECONDS = 5  # the time to import PyTorch and load a network
UNPICKLED_BYTES_PER_SECOND = 150e6
MIN_BUILD_SECONDS = 0.05
MAX_SELECTION_FRACTION = 0.1  # the maximum fraction of the budget that is reserved for ensemble selection


def estimate_typical_fold_seconds(problem: Problem) -> float:
    """Return a rough cost of one fold of a typical pipeline, from the table's shape alone."""
    width = 15 + problem.numbers + len(problem.levels) + math.sqrt(problem.sparse) + 150 * len(problem.media)
    return 0.01 + 6e-7 * problem.rows * width * math.sqrt(problem.outputs)


def estimate_fold_budget(problem: Problem, budget: Budget, config: SearchConfig) -> float:
    """Return how many folds each of `config.min_pipeline_count` typical pipelines can run within the budget."""
    core_seconds = budget.total_seconds * budget.worker_count
    return core_seconds / config.min_pipeline_count / estimate_typical_fold_seconds(problem)


def estimate_readable_fraction(
    genome: Genome, extractor: FeatureExtractor, budget: Budget, config: SearchConfig, memory_bytes: int
) -> float:
    """Return the fraction of the rows whose media `genome` can encode for a first model, ignoring the elapsed time."""
    keys = extractor.list_required_keys(genome)
    available_seconds = config.first_extraction_fraction * budget.total_seconds
    available_bytes = config.feature_memory_fraction * memory_bytes / 2
    required_seconds = extractor.estimate_seconds(keys) / budget.worker_count
    return min(1, available_seconds / (required_seconds + 1e-9), available_bytes / (extractor.estimate_bytes(keys) + 1))


class CostModel:
    """Predicts the seconds of folds, refits, feature extraction and building the model.

    A fold's cost is a base cost times a learned factor, which is log-linear in the candidate's mutation features.
    Under a deterministic budget every measured fold counts as one second.
    """

    def __init__(
        self,
        *,
        folds: Folds,
        scorer: Scorer,
        extractor: FeatureExtractor,
        budget: Budget,
        config: SearchConfig,
        memory_bytes: int,
        prior_log_costs: Mapping[str, float],
    ) -> None:
        self.folds = folds
        self.scorer = scorer
        self.extractor = extractor
        self.space = extractor.space
        self.budget = budget
        self.config = config
        self.max_feature_bytes = config.feature_memory_fraction * memory_bytes
        self.fold_problem = extractor.problem.with_max_rows(folds.subsample_size)
        self.log_cost_model = BayesianLinearModel(LOG_COST_PRIOR_STD, LOG_COST_NOISE_STD, prior_log_costs)

    def get_measured_fold_seconds(self, trial: Trial) -> float:
        return 1.0 if self.budget.is_deterministic else trial.fold_seconds

    def estimate_base_seconds(self, candidate: Candidate) -> float:
        """Return a fold's cost: the parent's measured cost or a typical cost, scaled by the learner's declared cost."""
        learner_cost = self.space[candidate.genome.model.name].cost
        if parent := candidate.parent:
            return self.get_measured_fold_seconds(parent) * learner_cost / self.space[parent.genome.model.name].cost
        typical_seconds = 1.0 if self.budget.is_deterministic else estimate_typical_fold_seconds(self.fold_problem)
        return typical_seconds * learner_cost

    def estimate_fold_seconds(self, candidate: Candidate) -> float:
        log_factor = self.log_cost_model.predict_mean(candidate.features.gene_changes) if candidate.features else 0
        return self.estimate_base_seconds(candidate) * math.exp(log_factor)

    def record_trial(self, trial: Trial) -> None:
        """Learn from the measured cost of `trial`."""
        candidate = trial.candidate
        if candidate.features and trial.has_predictions:
            factor = self.get_measured_fold_seconds(trial) / self.estimate_base_seconds(candidate)
            self.log_cost_model.update_posterior(candidate.features.gene_changes, math.log(factor))

    def estimate_refit_seconds(self, trial: Trial, row_count: int) -> float:
        return trial.fold_seconds * (row_count / self.folds.training_row_count) ** self.config.row_cost_exponent

    def estimate_refit_rows(self, trial: Trial, seconds: float) -> float:
        """Return the number of rows on which `trial` can be refitted in `seconds`."""
        return self.folds.training_row_count * (seconds / trial.fold_seconds) ** (1 / self.config.row_cost_exponent)

    def estimate_encoding_latency(self, genome: Genome) -> float:
        """Return the seconds to encode the media of one row."""
        return sum(map(self.extractor.estimate_item_seconds, self.extractor.list_required_keys(genome)))

    def features_fit_in_budget(self, genome: Genome, time_fraction: float) -> bool:
        """Return whether the features that `genome` lacks fit in memory and in `time_fraction` of the time left."""
        extractor = self.extractor
        if media_spec := self.space[genome.model.name].reads:  # the learner runs the encoder itself
            training_seconds = media_spec.passes * self._estimate_extraction_seconds(
                extractor.list_required_keys(genome)
            )
            if training_seconds > self.config.max_trial_fraction * self.budget.total_seconds:
                return False
        missing_keys = extractor.list_missing_keys(genome)
        if not missing_keys:
            return True
        if not extractor.can_start(genome):
            return False
        seconds = self._estimate_extraction_seconds(missing_keys)
        if any(isinstance(encoder, PretrainedEncoder) for _, encoder in missing_keys):
            seconds += ENCODER_START_SECONDS
        fits_in_time = self.budget.is_deterministic or seconds < time_fraction * self.budget.get_remaining_seconds()
        feature_bytes = extractor.estimate_bytes({*extractor.extractions, *missing_keys})
        return fits_in_time and feature_bytes < self.max_feature_bytes

    def estimate_build_seconds(self, ensemble: RunningEnsemble) -> float:
        """Return the seconds to select the final ensemble, estimate its score and load its pipelines."""
        selection_seconds = count_objective_calls(len(ensemble.trials)) * self._objective_seconds
        selection_seconds = min(selection_seconds, MAX_SELECTION_FRACTION * self.budget.total_seconds)
        member_bytes = sum(ensemble.trials[number].nbytes for number in ensemble.weights)
        return MIN_BUILD_SECONDS + selection_seconds + member_bytes / UNPICKLED_BYTES_PER_SECOND

    def _estimate_extraction_seconds(self, keys: list[FeatureKey]) -> float:
        return self.extractor.estimate_seconds(keys) / self.budget.worker_count

    @cached_property
    def _objective_seconds(self) -> float:
        """The measured time of one call of the objective during ensemble selection."""
        scorer = self.scorer[select_scored_rows(self.scorer)]
        predictions = scorer.metric.loss.clip(np.random.default_rng(0).random(scorer.y.shape, np.float32))
        scorer.compute_objective(predictions, DEFAULT_RULE)  # the first call also fills caches
        start = self.budget.clock()
        scorer.compute_objective(predictions, DEFAULT_RULE)
        return self.budget.clock() - start
