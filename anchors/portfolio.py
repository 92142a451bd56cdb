"""Selection of a search's initial genomes from past runs.

The portfolio is a greedy weighted set cover. The targets to cover are each run's best pipeline and the members of its
ensemble. A candidate's coverage of a target, from 0 to 1, measures how close their losses were in that run.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np

from anchors.history import PastRun
from anchors.transfer import GenomeTransfer
from search_spaces import Gene, Genome

MAX_PORTFOLIO_SIZE = 20
TOP_CANDIDATE_COUNT = 2  # this many of a run's best genomes are candidates, in addition to its ensemble members
# The weight of a run's best pipeline as a coverage target. Its ensemble members' weights sum to 1.
BEST_PIPELINE_WEIGHT = 0.5
# The coverage of an ensemble member by a pipeline that has the same learner and no greater loss.
SUBSTITUTE_COVERAGE = 0.7
COST_EXPONENT = 0.7  # a gain is divided by this power of the cost; below 1, since a trial also has a fixed overhead
MIN_GAIN_FRACTION = 0.002  # the minimum gain in coverage, as a fraction of the targets' total weight
MIN_SECONDS = 1e-3
NOT_EVALUATED = -1  # the anchor index of a candidate that a run did not evaluate


@dataclass(frozen=True)
class WarmStartCandidate:
    genome: Genome
    source: str  # the label of the dataset that contributed most to its selection


def select_resumed_genomes(run: PastRun, transfer: GenomeTransfer, max_count: int) -> list[Genome]:
    """Return the run's best genome, its ensemble members, and then the rest in round-robin order of their learners."""
    learner_counts: Counter[str] = Counter()
    sort_keys = {}
    for rank, anchor in enumerate(run.anchors):
        learner_name = anchor.genome.model.name
        learner_counts[learner_name] += 1
        sort_keys[anchor.genome] = (rank > 0, -anchor.weight, learner_counts[learner_name])
    transferred_genomes = (
        transfer.transfer_genome(genome, run) for genome in sorted(sort_keys, key=sort_keys.__getitem__)
    )
    return list(islice(filter(None, transferred_genomes), max_count))


def select_portfolio(run_weights: Mapping[PastRun, float], transfer: GenomeTransfer) -> list[WarmStartCandidate]:
    """Return candidates in greedy order: each adds the most weighted coverage for its cost.

    Every run in `run_weights` must have at least one anchor.
    """
    candidates = _list_candidates(list(run_weights), transfer)
    if not candidates:
        return []
    indices_by_learner = defaultdict(list)
    for index, genome in enumerate(candidates):
        indices_by_learner[genome.model].append(index)

    coverage_blocks, weight_blocks, log_costs, target_labels = [], [], [], []
    for run, run_weight in run_weights.items():
        anchor_indices = _match_anchors(run, candidates, indices_by_learner, transfer.excluded_components)
        is_evaluated = anchor_indices != NOT_EVALUATED
        anchor_coverage, weights = _compute_coverage(run)
        coverage_blocks.append(np.where(is_evaluated[:, None], anchor_coverage[anchor_indices], 0))
        weight_blocks.append(run_weight * weights)
        log_costs.append(np.where(is_evaluated, _compute_relative_log_costs(run)[anchor_indices], np.nan))
        target_labels += [run.dataset_label] * len(weights)
    coverage = np.hstack(coverage_blocks)  # shape (candidates, targets)
    target_weights = np.hstack(weight_blocks)
    cost_penalties = _compute_cost_penalties(np.array(log_costs), np.array(list(run_weights.values())))

    portfolio = []
    portfolio_coverage = np.zeros(len(target_weights))
    for _ in range(MAX_PORTFOLIO_SIZE):
        gains = np.maximum(coverage - portfolio_coverage, 0) * target_weights
        total_gains = gains.sum(axis=1)
        is_eligible = total_gains > MIN_GAIN_FRACTION * target_weights.sum()
        if not is_eligible.any():
            break
        best_index = np.argmax(np.where(is_eligible, total_gains, 0) / cost_penalties)
        portfolio.append(WarmStartCandidate(candidates[best_index], target_labels[gains[best_index].argmax()]))
        portfolio_coverage = np.maximum(portfolio_coverage, coverage[best_index])
    return portfolio


def _list_candidates(runs: list[PastRun], transfer: GenomeTransfer) -> list[Genome]:
    genomes = (
        transfer.transfer_genome(anchor.genome, run)
        for run in runs
        for rank, anchor in enumerate(run.anchors)
        if anchor.weight > 0 or rank < TOP_CANDIDATE_COUNT
    )
    return list(dict.fromkeys(filter(None, genomes)))


def _match_anchors(
    run: PastRun,
    candidates: list[Genome],
    indices_by_learner: Mapping[Gene, list[int]],
    excluded_components: frozenset[str],
) -> np.ndarray:
    """Return, for each candidate, the index of the run's best anchor that matches it, or `NOT_EVALUATED`.

    Two genomes match if they are equal apart from the steps that either dataset excludes.
    """
    anchor_indices = np.full(len(candidates), NOT_EVALUATED)
    for anchor_index, anchor in reversed(list(enumerate(run.anchors))):
        for index in indices_by_learner.get(anchor.genome.model, []):
            candidate_steps = _list_steps(candidates[index], run.excluded_components)
            if candidate_steps == _list_steps(anchor.genome, excluded_components):
                anchor_indices[index] = anchor_index
    return anchor_indices


def _list_steps(genome: Genome, excluded_components: frozenset[str]) -> list[Gene]:
    steps = (*genome.cleaning, *genome.features, genome.ensembling)
    return [gene for gene in steps if gene.name not in excluded_components]


def _compute_coverage(run: PastRun) -> tuple[np.ndarray, np.ndarray]:
    """Return the coverage of each of the run's targets (columns) by each anchor (rows), and the targets' weights.

    Losses are scaled by their spread within the run, so the result does not depend on the metric's unit.
    """
    losses = np.array([anchor.loss for anchor in run.anchors])
    ensemble_weights = np.array([anchor.weight for anchor in run.anchors])
    learner_names = np.array([anchor.genome.model.name for anchor in run.anchors])
    member_indices = np.flatnonzero(ensemble_weights > 0)
    loss_scale = np.median(losses) - losses[0] or np.ptp(losses) or 1
    target_losses = losses[[0, *member_indices]]
    coverage = np.exp(-np.maximum(losses[:, None] - target_losses, 0) / loss_scale)
    has_same_learner = learner_names[:, None] == learner_names[member_indices]
    coverage[:, 1:] *= np.where(has_same_learner, SUBSTITUTE_COVERAGE, 0)
    coverage[member_indices, 1 + np.arange(len(member_indices))] = 1
    return coverage, np.r_[BEST_PIPELINE_WEIGHT, ensemble_weights[member_indices]]


def _compute_relative_log_costs(run: PastRun) -> np.ndarray:
    """Return each anchor's log fit time minus the run's median, which does not depend on the machine's speed."""
    log_seconds = np.log(np.maximum([anchor.seconds for anchor in run.anchors], MIN_SECONDS))
    return log_seconds - np.median(log_seconds)


def _compute_cost_penalties(log_costs: np.ndarray, run_weights: np.ndarray) -> np.ndarray:
    """Return a power of each candidate's weighted geometric mean cost. `log_costs` is NaN where it was not run."""
    weights = np.where(np.isnan(log_costs), 0, run_weights[:, None])
    weighted_sums = (weights * np.nan_to_num(log_costs)).sum(axis=0)
    return np.exp(COST_EXPONENT * weighted_sums / (weights.sum(axis=0) + 1e-9))
