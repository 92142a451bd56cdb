"""Random search, the baseline for the other samplers."""

from random import Random

from automl.search.context import SearchContext
from automl.search.origin import TrialOrigin
from automl.search.samplers.protocol import Constraints
from automl.search.trial import Candidate, Trial
from search_spaces import Stage
from search_spaces.mutation import sample_stage


class RandomSampler:
    """Samples every stage independently. The cost constraint applies once a trial has been timed."""

    def __init__(self, context: SearchContext) -> None:
        self.context = context
        self.rng = Random(context.options.seed)
        self.template = context.space.list_default_genomes()[0]
        self.has_timed_trial = False

    def ask(self, constraints: Constraints) -> Candidate | None:
        for _ in range(self.context.config.max_sampling_attempts):
            candidate = self._sample_candidate()
            fits_in_budget = self.context.cost_model.estimate_fold_seconds(candidate) <= constraints.max_fold_seconds
            if candidate.genome.id not in constraints.excluded_ids and (fits_in_budget or not self.has_timed_trial):
                return candidate
        return None

    def tell(self, trial: Trial) -> None:
        self.has_timed_trial |= trial.has_predictions

    def _sample_candidate(self) -> Candidate:
        space = self.context.space
        genome = self.template
        for stage in Stage:
            genome = genome.with_genes(stage, sample_stage(stage, space, self.rng))
        genome = space.adapt(genome) or genome
        return Candidate(genome, TrialOrigin.RANDOM, features=self.context.featurizer.compute_initial_features(genome))
