import math
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from anchors import State
from anchors.portfolio import WarmStartCandidate
from anchors.warm_start import WarmStart
from automl.execution.protocol import FoldResult
from automl.search.config import SearchConfig
from automl.search.origin import TrialOrigin
from automl.search.pruners import RacingPruner
from automl.search.run import create_default_sampler
from automl.search.samplers.portfolio import CandidateGroup, InitialCandidateQueue, Portfolio, build_portfolio
from automl.search.samplers.protocol import Constraints
from automl.search.trial import Candidate, RunningTrial, Trial
from search_spaces import SearchSpace, Stage
from search_spaces.mutation import MutationContext, perturb_hyperparameter
from tests.stores import make_genome
from tests.studies import make_context
from tests.tables import make_linear_data, make_training_data

BOOSTING_COMPONENTS = SearchSpace().only("boosted_trees").components.values()
SPACE = SearchSpace(component for component in BOOSTING_COMPONENTS if component.name != "detrend")
DATA = make_training_data(make_linear_data())
Y = DATA.scorer.y
DEFAULT_CANDIDATE = Candidate(SPACE.list_default_genomes()[0], TrialOrigin.DEFAULT)


def make_trial(number, predictions, candidate=DEFAULT_CANDIDATE, **fields):
    return Trial(number, candidate, State.FINISHED, predictions=predictions, **fields)


def make_queue(similar_genomes, default_genomes):
    groups = {
        CandidateGroup.SIMILAR: [Candidate(genome, TrialOrigin.ANCHOR) for genome in similar_genomes],
        CandidateGroup.DEFAULT: [Candidate(genome, TrialOrigin.DEFAULT) for genome in default_genomes],
    }
    return InitialCandidateQueue(Portfolio(groups), SearchConfig(default_prior_weight=0.6))


@pytest.mark.slow
def test_evolution_improves_and_never_repeats_a_genome():
    context = make_context(DATA, SPACE)
    context.ensemble.ensemble_predictions = Y + 10
    sampler = create_default_sampler(context, build_portfolio(SPACE, WarmStart()))
    errors = {}
    constraints = Constraints(errors.keys(), max_fold_seconds=math.inf, extraction_fraction=1)
    for number in range(300):
        candidate = sampler.ask(constraints)
        genome_id = candidate.genome.id
        arguments = dict(candidate.genome.model.arguments)
        assert genome_id not in errors
        errors[genome_id] = abs(np.log(arguments["leaves"] / 200)) + abs(np.log(arguments["l2"] / 50))
        trial = make_trial(number, Y + errors[genome_id], candidate)
        context.cost_model.record_trial(trial)
        sampler.tell(trial)
    first_error, *later_errors = errors.values()
    assert np.median(later_errors[-50:]) < first_error / 4
    population = sampler.offspring_sampler.populations["boosted_trees"]
    assert [trial.number for trial in population] == list(range(300 - context.config.population_size, 300))
    assert sampler.ask(replace(constraints, max_fold_seconds=0.5)) is None


def test_gain_and_cost_of_a_mutation_are_learned():
    context = make_context(DATA, SPACE, time_budget=60)
    parent = make_trial(0, Y, fold_seconds=1)
    rng = Random(0)

    def make_child(genome):
        features = context.featurizer.compute_mutation_features(parent.genome, genome, "any")
        return Candidate(genome, TrialOrigin.MUTATION, parent=parent, features=features)

    def make_child_with_leaves(leaf_count):
        gene = parent.genome.model.with_arguments(leaves=leaf_count)
        return make_child(parent.genome.with_genes(Stage.MODEL, [gene]))

    for number in range(1, 401):
        child = make_child(perturb_hyperparameter(parent.genome, MutationContext(SPACE, rng)))
        leaf_factor = dict(child.genome.model.arguments)["leaves"] / 24
        context.cost_model.record_trial(make_trial(number, Y, child, fold_seconds=leaf_factor))
        context.policy.record_gain(child.features, np.log(leaf_factor) + rng.gauss(0, 0.1))

    assert context.cost_model.estimate_fold_seconds(make_child_with_leaves(48)) == pytest.approx(2, rel=0.15)
    assert context.policy.sample_improvement_probability(make_child_with_leaves(48).features, rng) > 0.7
    assert context.policy.sample_improvement_probability(make_child_with_leaves(12).features, rng) < 0.3


def test_worse_trial_with_independent_errors_has_higher_fitness_and_is_not_pruned():
    ensemble = make_context(DATA, SPACE).ensemble
    error, other_error = np.random.default_rng(0).normal(size=(2, *Y.shape))
    best_predictions = Y + error
    correlated_predictions = Y + 1.01 * error
    independent_predictions = Y + 1.2 * other_error
    ensemble.add_trial(make_trial(0, best_predictions, objective=DATA.scorer.compute_objective(best_predictions)))

    def should_prune(predictions):
        child = replace(DEFAULT_CANDIDATE, origin=TrialOrigin.MUTATION)
        trial = RunningTrial(3, child, [1], range(2), False, False, 0)
        trial.results[0] = FoldResult(None, 1, predictions[:50], b"", 0, 1, None, False)
        return RacingPruner().should_prune(trial, ensemble)

    assert DATA.scorer.compute_objective(independent_predictions) > DATA.scorer.compute_objective(
        correlated_predictions
    )
    assert ensemble.compute_loss_delta(make_trial(1, independent_predictions)) < 0
    assert ensemble.compute_loss_delta(make_trial(2, correlated_predictions)) > 0
    assert should_prune(correlated_predictions)
    assert not should_prune(independent_predictions)


def test_anchor_from_a_narrow_table_gets_feature_screening_on_a_wide_one():
    narrow_genome = SPACE.select_applicable(DATA.problem).list_default_genomes()[0].with_genes(Stage.FEATURES, [])
    anchor, *_ = build_portfolio(
        SPACE, WarmStart(similar_candidates=[WarmStartCandidate(narrow_genome, "another")])
    ).list_candidates()
    assert [gene.name for gene in (*narrow_genome.cleaning, *anchor.genome.cleaning)] == ["screen_columns"]


@pytest.mark.parametrize(
    ("winning_group", "expected_counts"),
    [
        (CandidateGroup.SIMILAR, [15, 4, 1]),
        (CandidateGroup.DEFAULT, [7, 12, 1]),
        (CandidateGroup.OFFSPRING, [13, 4, 3]),
    ],
)
def test_candidates_are_drawn_from_the_group_with_ensemble_weight(winning_group, expected_counts):
    queue = make_queue(map(make_genome, range(100, 120)), map(make_genome, range(200, 220)))
    started_groups = []
    weights = {}
    for index in range(20):
        offspring = CandidateGroup.OFFSPRING, Candidate(make_genome(index), TrialOrigin.MUTATION)
        group, candidate = queue.pop_candidate(weights, allows_offspring=True) or offspring
        queue.record_start(group, candidate.genome)
        started_groups.append(group)
        if group is winning_group or not weights:
            weights = {candidate.genome.id: 1}
    groups = CandidateGroup.SIMILAR, CandidateGroup.DEFAULT, CandidateGroup.OFFSPRING
    assert list(map(started_groups.count, groups)) == pytest.approx(expected_counts, abs=1)


def test_each_learner_is_evaluated_once_before_any_is_repeated():
    first_genome, second_genome, third_genome = (
        SearchSpace().only("boosted_trees", "linear", "extra_trees").list_default_genomes()
    )
    assert make_genome(1).model.name == second_genome.model.name
    queue = make_queue([make_genome(1), make_genome(2), first_genome], [second_genome, third_genome])
    order = []
    while entry := queue.pop_candidate({}, allows_offspring=False):
        group, candidate = entry
        queue.record_start(group, candidate.genome)
        order.append(candidate.genome)
    assert order == [make_genome(1), third_genome, first_genome, make_genome(2), second_genome]


@pytest.mark.parametrize(
    ("origin", "detail", "label"),
    [
        (TrialOrigin.USER, "", "given"),
        (TrialOrigin.ANCHOR, "default", "anchor from default"),
        (TrialOrigin.MUTATION, "redraw stage", "redraw stage"),
        (TrialOrigin.PROMOTION, "", "more rows"),
    ],
)
def test_origin_is_parsed_from_its_stored_label(origin, detail, label):
    assert Candidate(DEFAULT_CANDIDATE.genome, origin, detail).origin_label == label
    assert TrialOrigin.parse_label(label) is origin
