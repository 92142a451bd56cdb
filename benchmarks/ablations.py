"""Variants of the search that each disable one feature. `run.py --ablation` takes a key of `ABLATIONS`."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import automl
from automl.api import search_model
from automl.arguments import as_task
from automl.fitting import launch_fit
from automl.search.budget import Budget
from automl.search.config import SearchConfig
from automl.search.context import SearchContext
from automl.search.options import Options
from automl.search.run import SamplerFactory, create_default_sampler
from automl.search.samplers.portfolio import Portfolio, PortfolioSampler
from automl.search.samplers.protocol import Sampler
from automl.search.samplers.random import RandomSampler
from search_spaces import SearchSpace, Stage


@dataclass(frozen=True)
class Ablation:
    config: SearchConfig = field(default_factory=SearchConfig)
    create_sampler: SamplerFactory = create_default_sampler
    space: SearchSpace | None = None

    def fit(
        self, dataset: automl.Dataset, metric: str, *, task: str, time_budget: float, n_jobs: int, **option_fields: Any
    ) -> automl.Model:
        """Return a model fitted as by `automl.fit`, with this ablation applied."""
        options = Options(metric=metric, task=as_task(task), space=self.space, config=self.config, **option_fields)
        search = partial(search_model, create_sampler=self.create_sampler)
        return launch_fit(search, dataset, options, Budget(time_budget, None), n_jobs=n_jobs)


def create_random_offspring_sampler(context: SearchContext, portfolio: Portfolio) -> Sampler:
    return PortfolioSampler(context, portfolio, RandomSampler(context))


def restrict_stage(stage: Stage, *kept_names: str) -> SearchSpace:
    """Return the default space with only the components of `kept_names` in `stage`."""
    components = SearchSpace().components.values()
    return SearchSpace(
        component for component in components if component.stage is not stage or component.name in kept_names
    )


def exclude_component(name: str) -> SearchSpace:
    return SearchSpace(component for component in SearchSpace().components.values() if component.name != name)


ABLATIONS = {
    # Random genomes replace the offspring, or all candidates. Racing and ensemble selection are unchanged.
    "random_children": Ablation(create_sampler=create_random_offspring_sampler),
    "random_search": Ablation(create_sampler=lambda context, portfolio: RandomSampler(context)),
    # Each candidate is a uniformly sampled mutation of one parent.
    "no_policy": Ablation(SearchConfig(parent_count=1, offspring_count=1)),
    # Neither crossover nor changes of several hyperparameters, and a fixed step size.
    "simple_mutations": Ablation(
        SearchConfig(
            mutation_weights=(("add or remove step", 1), ("redraw stage", 1), ("change argument", 1)),
            step_size_learning_rate=0,
        )
    ),
    # Duplicates are still pruned.
    "no_racing": Ablation(SearchConfig(prune_z_score=math.inf)),
    "race_all": Ablation(SearchConfig(min_initial_prune_rows=0)),
    "race_offspring": Ablation(SearchConfig(min_initial_prune_rows=math.inf)),
    # Fitness is an individual's own loss, not its contribution to the ensemble.
    "own_fitness": Ablation(SearchConfig(fitness_mix_fraction=1)),
    "no_seeding": Ablation(SearchConfig(max_similar_candidates=0)),
    # The surrogate neither prunes offspring nor gives the policy a prior.
    "no_pruning": Ablation(SearchConfig(uses_surrogate=False)),
    "no_cleaning": Ablation(space=restrict_stage(Stage.CLEANING)),
    "no_features": Ablation(space=restrict_stage(Stage.FEATURES)),
    "no_evolved_features": Ablation(space=exclude_component("evolved_features")),
    "no_local_kernel": Ablation(space=exclude_component("local_kernel_ridge")),
    "one_learner": Ablation(space=restrict_stage(Stage.MODEL, "boosted_trees")),
    "no_ensembling": Ablation(space=restrict_stage(Stage.ENSEMBLING, "refit")),
}
