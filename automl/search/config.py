"""The parameters that steer a search."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """The defaults are those of `automl.fit`. Benchmarks and tests change them one at a time."""

    # Warm start
    uses_warm_start: bool = True  # read the anchor store before the search
    uses_surrogate: bool = True  # take the mutation policy's prior from the store, and prune offspring by it
    max_similar_candidates: int | None = None  # the limit on anchors from other datasets
    reseed_step: int = 7919  # added to the seed for each repeated search; folds use the adjacent seeds

    # The ensemble weight that each group of candidates is assumed to have before it earns any
    similar_prior_weight: float = 1.0
    default_prior_weight: float = 1.0
    extractor_prior_weight: float = 2.0  # high, so that tabular pipelines leave time for the encoders
    offspring_prior_weight: float = 0.15

    # Evolution
    population_size: int = 12  # the trials kept for each learner
    tournament_size: int = 5
    parent_count: int = 2  # the parents selected for each new candidate
    offspring_count: int = 4  # the offspring of each parent; the policy selects one among all of them
    mutations_per_offspring: int = 3  # the attempts to generate an offspring that is new and not pruned
    mutation_weights: tuple[tuple[str, float], ...] = (
        ("add or remove step", 0.2),
        ("redraw stage", 0.15),
        ("change argument", 0.1),
        ("change arguments", 0.4),
        ("crossover", 0.15),
    )
    step_size_learning_rate: float = 0.35  # the standard deviation of the change in log step size per generation
    min_step_size: float = 0.08
    max_step_size: float = 0.5
    max_sampling_attempts: int = 25  # after this many, the search space counts as exhausted
    exploration_weight: float = 0.04  # added to each learner's ensemble weight when time is allocated
    uninformed_probability: float = 0.2  # how often the surrogate is ignored, since anchors may mislead
    cheap_trial_count: int = 30  # cost matters little for a trial that fits this often into the remaining time
    fitness_mix_fraction: float = 0.5  # a parent's weight when mixed into the ensemble; 1 gives its own loss

    # Racing
    prune_z_score: float = 1.0  # standard errors behind the best trial; lower values prune more
    prune_mix_fraction: float = 0.1  # the weight at which a trial is tested in the running ensemble
    min_initial_prune_rows: float = 500  # on fewer validation rows, an initial candidate is never pruned
    max_failures: int = 30  # the search stops after this many if no trial has completed

    # Time
    min_pipeline_count: int = 10  # the fold count is reduced until this many pipelines fit in the budget
    max_trial_fraction: float = 0.25  # one trial's limit, as a fraction of all workers' time
    max_soft_timeout: float = math.inf  # seconds per fold, whatever the budget
    first_trial_margin: float = 1.3  # factor for the time that a worker needs to load a long table
    build_margin: float = 1.3  # factor on the time that is reserved for building the model
    min_selection_seconds: float = 0.1  # each ensemble selection gets this even after the deadline

    # Refits and promotions
    row_cost_exponent: float = 1.2  # above 1, because more rows also take more rounds
    min_promotion_factor: float = 1.5  # a promotion must multiply the training rows by at least this
    extra_promotion_count: int = 4  # trials outside the ensemble that may be promoted too
    max_refit_fraction: float = 0.2  # the fraction of the budget that optional refits may reserve
    max_promotion_fraction: float = 0.55  # the same for promotions and required refits
    required_refit_margin: float = 1.3  # factor on the time that is reserved for required refits

    # Media. The fractions bound the time to extract the features that a candidate lacks
    precomputes_media_features: bool = True  # otherwise each pipeline encodes its own rows
    first_extraction_fraction: float = 0.4  # a fraction of the budget; rows are subsampled to meet it
    initial_extraction_fraction: float = 0.6  # a fraction of the remaining time, for an initial candidate
    early_extraction_fraction: float = 0.02  # the same for an offspring while initial candidates are queued
    offspring_extraction_fraction: float = 0.25  # the same for any later offspring
    feature_memory_fraction: float = 0.25  # the fraction of the memory limit that all features may use

    # Ensemble
    admission_weights: tuple[float, ...] = (0.1, 0.25, 0.5, 1.0)  # the weights at which a new trial is tested
    min_member_weight: float = 0.03  # a member with less weight leaves the running ensemble
    latency_penalty_rate: float = 0.004  # see `LatencyPenalty.rate`
    reference_trial_count: int = 9  # see `estimate_score`; about one per learner
    uniform_learner_count: int = 0  # learners whose best trials share half of the final weight equally
