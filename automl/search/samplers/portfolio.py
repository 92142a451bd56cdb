"""The initial candidates, and the sampler that interleaves them with offspring."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import chain

from anchors.portfolio import WarmStartCandidate
from anchors.warm_start import WarmStart
from automl.search.config import SearchConfig
from automl.search.context import SearchContext
from automl.search.origin import TrialOrigin
from automl.search.samplers.protocol import Constraints, Sampler
from automl.search.trial import Candidate, Trial
from search_spaces import Genome, SearchSpace
from search_spaces.cleaning.trend import detrend
from search_spaces.features.evolved import evolved_features
from search_spaces.variants import list_default_and_variant_genomes

type LearnerKey = tuple[str, bool]


class CandidateGroup(Enum):
    FIRST = auto()  # the user's genomes and this dataset's anchors, which precede all others
    SIMILAR = auto()  # anchors from other datasets
    EXTRACTOR = auto()  # media feature extractors, if the table also has other columns
    DEFAULT = auto()
    OFFSPRING = auto()


@dataclass(frozen=True)
class Portfolio:
    """The candidates that are known before the search starts."""

    groups: dict[CandidateGroup, list[Candidate]]

    def list_candidates(self) -> list[Candidate]:
        return list(chain.from_iterable(self.groups.values()))

    def find_excluded_ids(self, failed_ids: Iterable[str]) -> set[str]:
        """Return the `failed_ids` that are not the user's genomes, or none if that would exclude every candidate."""
        candidates = self.list_candidates()
        user_ids = {candidate.genome.id for candidate in candidates if candidate.origin is TrialOrigin.USER}
        excluded_ids = set(failed_ids) - user_ids
        # Repeating the failures shows their cause to the user.
        return set() if all(candidate.genome.id in excluded_ids for candidate in candidates) else excluded_ids


def build_portfolio(space: SearchSpace, warm_start: WarmStart) -> Portfolio:
    """Return the user's genomes, this dataset's anchors, other datasets' anchors, and the default pipelines."""
    default_genomes = space.list_default_genomes()
    extractor_genomes = list(space.iter_media_genomes())
    cheapest_genome = (extractor_genomes or default_genomes)[0]
    if extractor_genomes:
        # A learner's default genome has the default extractor, which adds little unless the table has other columns.
        fine_tuning_genomes = [genome for genome in default_genomes if space[genome.model.name].reads]
        other_genomes = [genome for genome in default_genomes if genome not in fine_tuning_genomes]
        default_genomes = fine_tuning_genomes if space.is_media_only else other_genomes + fine_tuning_genomes
    else:
        default_genomes = list_default_and_variant_genomes(space)
    if space.is_media_only:
        default_genomes = extractor_genomes + default_genomes

    def create_candidate(genome: Genome, origin: TrialOrigin = TrialOrigin.DEFAULT, detail: str = "") -> Candidate:
        return Candidate(space.adapt(genome, required_steps_from=cheapest_genome) or genome, origin, detail)

    def create_default_candidates(genomes: Iterable[Genome]) -> list[Candidate]:
        return [create_candidate(genome) for genome in genomes if genome.id not in warm_start.evaluated_ids]

    def create_anchor_candidates(warm_start_candidates: Iterable[WarmStartCandidate]) -> list[Candidate]:
        return [create_candidate(anchor.genome, TrialOrigin.ANCHOR, anchor.source) for anchor in warm_start_candidates]

    first_candidates = [Candidate(genome, TrialOrigin.USER) for genome in map(space.adapt, space.starts) if genome]
    if extractor_genomes:  # this ensures that there is a model before any long extraction
        first_candidates.append(create_candidate(cheapest_genome))
    unevaluated_candidates = [
        anchor for anchor in warm_start.similar_candidates if anchor.genome.id not in warm_start.evaluated_ids
    ]
    return Portfolio(
        {
            CandidateGroup.FIRST: first_candidates
            + create_anchor_candidates(warm_start.resumed_candidates)
            + create_default_candidates(_build_trend_genomes(space)),
            CandidateGroup.SIMILAR: create_anchor_candidates(unevaluated_candidates),
            CandidateGroup.EXTRACTOR: [] if space.is_media_only else create_default_candidates(extractor_genomes),
            CandidateGroup.DEFAULT: create_default_candidates(default_genomes),
        }
    )


def _build_trend_genomes(space: SearchSpace) -> list[Genome]:
    """Return the first two default pipelines with the trend removed from the target, if the space has that step."""
    if detrend.name not in space.components:
        return []
    return [
        replace(genome, cleaning=(detrend.default, *genome.cleaning)) for genome in space.list_default_genomes()[:2]
    ]


def _get_learner_key(genome: Genome) -> LearnerKey:
    """Return a value that similar pipelines share. A learner makes different errors with evolved features."""
    return genome.model.name, any(gene.name == evolved_features.name for gene in genome.features)


class InitialCandidateQueue:
    """Draws from each group in proportion to its prior plus ensemble weight, so misleading anchors cost little."""

    def __init__(self, portfolio: Portfolio, config: SearchConfig) -> None:
        self.queues = {group: list(candidates) for group, candidates in portfolio.groups.items()}
        self.prior_weights = {
            CandidateGroup.FIRST: float("inf"),
            CandidateGroup.SIMILAR: config.similar_prior_weight,
            CandidateGroup.EXTRACTOR: config.extractor_prior_weight,
            CandidateGroup.DEFAULT: config.default_prior_weight,
            CandidateGroup.OFFSPRING: config.offspring_prior_weight,
        }
        self.started_ids: dict[CandidateGroup, set[str]] = defaultdict(set)
        self.started_learners: dict[CandidateGroup, set[LearnerKey]] = defaultdict(set)

    def is_empty(self) -> bool:
        return not any(self.queues.values())

    def pop_candidate(
        self, weights_by_id: dict[str, float], allows_offspring: bool
    ) -> tuple[CandidateGroup, Candidate] | None:
        """Return the next candidate and its group, or None if the queue is empty or an offspring has priority."""

        def compute_priority(group: CandidateGroup) -> float:
            started_ids = self.started_ids[group]
            ensemble_weight = sum(weight for genome_id, weight in weights_by_id.items() if genome_id in started_ids)
            return (self.prior_weights[group] + ensemble_weight) / (1 + len(started_ids))

        groups = [group for group, queue in self.queues.items() if queue]
        if allows_offspring or not groups:
            groups.append(CandidateGroup.OFFSPRING)
        group = max(groups, key=compute_priority)
        if group is CandidateGroup.OFFSPRING:
            return None
        deferred_learners = self._get_deferred_learners(group)
        candidate = min(
            self.queues[group],
            key=lambda queued_candidate: _get_learner_key(queued_candidate.genome) in deferred_learners,
        )
        self.queues[group].remove(candidate)
        return group, candidate

    def record_start(self, group: CandidateGroup, genome: Genome) -> None:
        self.started_ids[group].add(genome.id)
        self.started_learners[group].add(_get_learner_key(genome))

    def _get_deferred_learners(self, group: CandidateGroup) -> set[LearnerKey]:
        """Return the learners to evaluate last: a new learner improves an ensemble more than a repeated one."""
        anchor_learners = self.started_learners[CandidateGroup.SIMILAR]
        if group is CandidateGroup.SIMILAR:
            return anchor_learners | self.started_learners[CandidateGroup.DEFAULT]
        return anchor_learners if group is CandidateGroup.DEFAULT else set()


class PortfolioSampler:
    """Interleaves the portfolio with the candidates of `offspring_sampler`, which is told of every trial."""

    def __init__(self, context: SearchContext, portfolio: Portfolio, offspring_sampler: Sampler) -> None:
        self.context = context
        self.queue = InitialCandidateQueue(portfolio, context.config)
        self.offspring_sampler = offspring_sampler
        self.has_timed_trial = False

    def ask(self, constraints: Constraints) -> Candidate | None:
        return (
            self._ask_initial(constraints, allows_offspring=self.has_timed_trial)
            or self._ask_offspring(constraints)
            or self._ask_initial(constraints, allows_offspring=False)
        )

    def tell(self, trial: Trial) -> None:
        self.has_timed_trial |= trial.has_predictions
        self.offspring_sampler.tell(trial)

    def _ask_initial(self, constraints: Constraints, allows_offspring: bool) -> Candidate | None:
        if self.context.extractor.is_busy():
            return None
        ensemble = self.context.ensemble
        weights_by_id = {ensemble.trials[number].genome.id: weight for number, weight in ensemble.weights.items()}
        while entry := self.queue.pop_candidate(weights_by_id, allows_offspring):
            group, candidate = entry
            candidate = replace(candidate, features=self.context.featurizer.compute_initial_features(candidate.genome))
            if candidate.genome.id in constraints.excluded_ids:
                continue
            if candidate.origin is TrialOrigin.USER or self._fits_in_budget(candidate, constraints):
                self.queue.record_start(group, candidate.genome)
                return candidate
        return None

    def _fits_in_budget(self, candidate: Candidate, constraints: Constraints) -> bool:
        """Return whether `candidate` fits in the budget. The first extraction and trial are always allowed."""
        cost_model = self.context.cost_model
        time_fraction = self.context.config.initial_extraction_fraction
        has_extraction = bool(self.context.extractor.extractions)
        if has_extraction and not cost_model.features_fit_in_budget(candidate.genome, time_fraction):
            return False
        return not self.has_timed_trial or cost_model.estimate_fold_seconds(candidate) <= constraints.max_fold_seconds

    def _ask_offspring(self, constraints: Constraints) -> Candidate | None:
        if not self.queue.is_empty():
            constraints = replace(constraints, extraction_fraction=self.context.config.early_extraction_fraction)
        candidate = self.offspring_sampler.ask(constraints)
        if candidate and candidate.parent:
            self.queue.record_start(CandidateGroup.OFFSPRING, candidate.genome)
        return candidate
