"""The objects of one study that its samplers and schedulers share."""

import math
from dataclasses import dataclass

from anchors.surrogate import Surrogate
from automl.ensemble.latency import LatencyPenalty
from automl.execution.protocol import Executor
from automl.media.extraction import FeatureExtractor
from automl.search.budget import Budget
from automl.search.config import SearchConfig
from automl.search.cost_model import CostModel
from automl.search.mutation_features import GenomeFeaturizer
from automl.search.options import Options
from automl.search.policy import MutationPolicy
from automl.search.running_ensemble import RunningEnsemble
from automl.search.training_data import TrainingData
from search_spaces import SearchSpace

AVERAGING_SECONDS = 0.0003  # the time to combine the members' predictions for one row
# Pipelines may use this fraction of `Limits.predict_ms`, since they are timed with warm caches.
LATENCY_LIMIT_FRACTION = 0.7


@dataclass(frozen=True)
class SearchContext:
    data: TrainingData
    space: SearchSpace
    options: Options
    budget: Budget
    ensemble: RunningEnsemble
    extractor: FeatureExtractor
    cost_model: CostModel
    featurizer: GenomeFeaturizer
    policy: MutationPolicy

    @property
    def config(self) -> SearchConfig:
        return self.options.config


def create_search_context(
    data: TrainingData,
    options: Options,
    budget: Budget,
    executor: Executor,
    *,
    space: SearchSpace,
    surrogate: Surrogate,
    max_trial_bytes: float = math.inf,
) -> SearchContext:
    """Return the initial state of a study. Completed trials are kept until they total `max_trial_bytes`."""
    config = options.config
    extractor = FeatureExtractor(
        space,
        data.problem,
        data.sample.table.media if config.precomputes_media_features else (),
        is_timed=not budget.is_deterministic,
        share_features=executor.share_features,
    )
    cost_model = CostModel(
        folds=data.folds,
        scorer=data.scorer,
        extractor=extractor,
        budget=budget,
        config=config,
        memory_bytes=options.limits.get_memory_bytes(),
        prior_log_costs=surrogate.log_costs,
    )
    return SearchContext(
        data=data,
        space=space,
        options=options,
        budget=budget,
        ensemble=RunningEnsemble(data.scorer, _create_latency_penalty(data, options, budget), config, max_trial_bytes),
        extractor=extractor,
        cost_model=cost_model,
        featurizer=GenomeFeaturizer(space),
        policy=MutationPolicy(surrogate),
    )


def _create_latency_penalty(data: TrainingData, options: Options, budget: Budget) -> LatencyPenalty:
    if options.limits.predict_ms is not None:
        available_seconds = options.limits.predict_ms / 1000 - data.row_encoding_seconds - AVERAGING_SECONDS
        return LatencyPenalty(max_seconds=max(LATENCY_LIMIT_FRACTION * available_seconds, 1e-9))
    if budget.is_deterministic:
        return LatencyPenalty()
    return LatencyPenalty(
        options.config.latency_penalty_rate, data.scorer.compute_objective(data.scorer.baseline_predictions)
    )
