"""Asynchronous regularized evolution."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from random import Random

from anchors import State
from automl.search.context import SearchContext
from automl.search.origin import TrialOrigin
from automl.search.samplers.protocol import Constraints
from automl.search.trial import Candidate, Trial
from search_spaces import Genome
from search_spaces.mutation import MutationContext, mutate


class EvolutionSampler:
    """Each learner has its own population, which gets time in proportion to the learner's ensemble weight.

    Until a trial has predictions, the candidates are mutations of `initial_genomes`.
    """

    def __init__(self, context: SearchContext, initial_genomes: Sequence[Genome]) -> None:
        self.context = context
        self.config = context.config
        self.initial_genomes = initial_genomes
        self.rng = Random(context.options.seed)
        self.populations: dict[str, deque[Trial]] = defaultdict(lambda: deque(maxlen=self.config.population_size))

    def ask(self, constraints: Constraints) -> Candidate | None:
        sample_candidate = self._select_offspring if self.populations else self._mutate_initial_genome
        for _ in range(self.config.max_sampling_attempts):
            if candidate := sample_candidate(constraints):
                return candidate
        return None

    def tell(self, trial: Trial) -> None:
        if trial.has_predictions:
            self.populations[trial.genome.model.name].append(trial.to_parent())
        features = trial.candidate.features
        has_failed = trial.state is State.FAILED
        if not features or not (trial.has_predictions or has_failed):  # a cancellation or a crash is no evidence
            return
        self.context.policy.record_failure(features, has_failed)
        if parent := trial.candidate.parent:
            self.context.policy.record_gain(features, 0 if has_failed else self._compute_gain(trial, parent))

    def _compute_gain(self, trial: Trial, parent: Trial) -> float:
        """Return how much fitter `trial` is than `parent`, on the rows that both have predicted."""
        ensemble = self.context.ensemble
        row_count = min(len(parent.predictions), len(trial.predictions))
        return ensemble.compute_loss_delta(parent, row_count) - ensemble.compute_loss_delta(trial, row_count)

    def _mutate_initial_genome(self, constraints: Constraints) -> Candidate | None:
        parent_genome = self.rng.choice(self.initial_genomes)
        genome, mutation_name = mutate(parent_genome, MutationContext(self.context.space, self.rng))
        return Candidate(genome, TrialOrigin.MUTATION, mutation_name) if self._is_allowed(genome, constraints) else None

    def _select_offspring(self, constraints: Constraints) -> Candidate | None:
        """Return the offspring of a few parents that has the highest acquisition value."""
        uses_prior = self.rng.random() > self.config.uninformed_probability
        offspring = []
        acquisition_values = []
        for parent in self._select_parents(constraints.max_fold_seconds):
            for child in islice(self._generate_offspring(parent, uses_prior), self.config.offspring_count):
                fits_in_budget = child.expected_fold_seconds <= constraints.max_fold_seconds
                if fits_in_budget and self._is_allowed(child.genome, constraints):
                    offspring.append(child)
                    acquisition_values.append(self._sample_acquisition_value(child, constraints, uses_prior))
        return offspring[acquisition_values.index(max(acquisition_values))] if offspring else None

    def _is_allowed(self, genome: Genome, constraints: Constraints) -> bool:
        if genome.id in constraints.excluded_ids:
            return False
        return self.context.cost_model.features_fit_in_budget(genome, constraints.extraction_fraction)

    def _select_parents(self, max_fold_seconds: float) -> list[Trial]:
        """Sample populations by ensemble weight per second, and return a tournament winner of each."""
        get_fold_seconds = self.context.cost_model.get_measured_fold_seconds
        learner_weights = self.context.ensemble.sum_learner_weights()
        populations = []
        sampling_weights = []
        for learner_name, population in self.populations.items():
            affordable_trials = [trial for trial in population if get_fold_seconds(trial) <= max_fold_seconds]
            if affordable_trials:
                weight = learner_weights.get(learner_name, 0) + self.config.exploration_weight
                populations.append(affordable_trials)
                sampling_weights.append(weight / sum(map(get_fold_seconds, affordable_trials)) * len(affordable_trials))
        if not populations:
            return []
        selected_populations = self.rng.choices(populations, sampling_weights, k=self.config.parent_count)
        return [self._run_tournament(population) for population in selected_populations]

    def _run_tournament(self, population: list[Trial]) -> Trial:
        contestants = self.rng.sample(population, min(self.config.tournament_size, len(population)))
        return min(contestants, key=self.context.ensemble.compute_loss_delta)

    def _generate_offspring(self, parent: Trial, uses_prior: bool) -> Iterator[Candidate]:
        context = self.context
        for _ in range(self.config.mutations_per_offspring * self.config.offspring_count):
            step_size = self._sample_step_size(parent)
            mutation_context = MutationContext(context.space, self.rng, step_size, mate=self._select_mate())
            genome, mutation_name = mutate(parent.genome, mutation_context, dict(self.config.mutation_weights))
            if genome == parent.genome:
                continue
            features = context.featurizer.compute_mutation_features(parent.genome, genome, mutation_name)
            if not (uses_prior and context.policy.prune_offspring(genome, features)):
                child = Candidate(
                    genome, TrialOrigin.MUTATION, mutation_name, parent=parent, features=features, step_size=step_size
                )
                yield replace(child, expected_fold_seconds=context.cost_model.estimate_fold_seconds(child))

    def _sample_step_size(self, parent: Trial) -> float:
        """Return the parent's step size times log-normal noise, as in a self-adaptive evolution strategy."""
        step_size = parent.candidate.step_size * math.exp(self.rng.gauss(0, self.config.step_size_learning_rate))
        return min(max(step_size, self.config.min_step_size), self.config.max_step_size)

    def _select_mate(self) -> Genome | None:
        """Return a member of the running ensemble, with a probability equal to its weight."""
        ensemble = self.context.ensemble
        if not ensemble.weights:
            return None
        [number] = self.rng.choices(list(ensemble.weights), list(ensemble.weights.values()))
        return ensemble.trials[number].genome

    def _sample_acquisition_value(self, child: Candidate, constraints: Constraints, uses_prior: bool) -> float:
        """Return a sampled probability of improvement, divided by the child's cost relative to its base cost."""
        assert child.features
        probability = self.context.policy.sample_improvement_probability(child.features, self.rng, uses_prior)
        base_seconds = self.context.cost_model.estimate_base_seconds(child)
        negligible_seconds = constraints.max_fold_seconds / self.config.cheap_trial_count
        relative_cost = 1 + (child.expected_fold_seconds - base_seconds) / (base_seconds + negligible_seconds)
        return probability / relative_cost
