from collections import Counter
from dataclasses import replace
from random import Random
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st

from search_spaces import Choice, Float, Gene, Genome, Int, SearchSpace, Stage, component
from search_spaces.mutation import (
    MutationContext,
    add_or_remove_step,
    cross_over,
    mutate,
    perturb_hyperparameter,
    perturb_learner,
    resample_stage,
)

SPACE = SearchSpace()
GENOME = replace(SPACE.list_default_genomes()[0], cleaning=())


def test_json_format_is_stable():
    genome = Genome((), (), Gene("linear").with_arguments(b=2, a=1.5), Gene("fold_average"))
    assert genome.to_json() == (
        '{"cleaning": [], "features": [], "model": {"name": "linear", "version": 1, "arguments": {"a": 1.5, "b": 2}}, '
        '"ensembling": {"name": "fold_average", "version": 1, "arguments": {}}}'
    )


def test_id_depends_only_on_content():
    assert Genome.from_json(GENOME.to_json()).id == GENOME.id
    assert replace(GENOME, model=Gene("linear")).id != GENOME.id


@given(
    st.sampled_from([Int(1, 9), Int(2, 200, log=True), Float(0, 1), Float(0.0003, 10, log=True), Choice("a", 1)]),
    st.integers(),
)
def test_sampled_and_perturbed_values_are_in_domain(domain, seed):
    rng = Random(seed)
    value = domain.sample(rng)
    assert value in domain
    assert domain.perturb(value, rng) in domain


def test_add_or_remove_step_changes_the_length_by_one():
    rng = Random(0)
    children = [add_or_remove_step(GENOME, MutationContext(SPACE, rng)) for _ in range(100)]
    length_changes = Counter(len(list(child)) - len(list(GENOME)) for child in children)
    assert length_changes.keys() == {-1, 1}


def test_resample_stage_changes_any_one_stage():
    rng = Random(0)
    resampled_stages = set()
    for _ in range(200):
        child = resample_stage(GENOME, MutationContext(SPACE, rng))
        changed_stages = [stage for stage in Stage if child.get_genes(stage) != GENOME.get_genes(stage)]
        assert len(changed_stages) <= 1
        resampled_stages.update(changed_stages)
    assert resampled_stages == set(Stage)


def test_perturb_hyperparameter_changes_at_most_one_value():
    def collect_values(genome):
        return {(gene.name, argument) for _, gene in genome for argument in gene.arguments}

    rng = Random(0)
    children = [perturb_hyperparameter(GENOME, MutationContext(SPACE, rng)) for _ in range(200)]
    assert max(len(collect_values(child) - collect_values(GENOME)) for child in children) == 1


def test_perturb_learner_changes_several_hyperparameters_by_about_the_step_size():
    rng = Random(0)
    domains = SPACE[GENOME.model.name].domains

    def sample_distances(step_size):
        child = perturb_learner(GENOME, MutationContext(SPACE, rng, step_size))
        assert replace(child, model=GENOME.model) == GENOME
        pairs = zip(GENOME.model.arguments, child.model.arguments, strict=True)
        return [
            abs(domains[name].to_unit_interval(new) - domains[name].to_unit_interval(old))
            for (name, old), (_, new) in pairs
            if new != old
        ]

    small_steps = [sample_distances(0.05) for _ in range(100)]
    large_steps = [sample_distances(0.3) for _ in range(100)]
    assert max(map(len, large_steps)) >= 4
    assert sum(map(sum, large_steps)) > 3 * sum(map(sum, small_steps))


def test_crossover_takes_one_stage_from_the_mate_and_keeps_the_learner():
    rng = Random(0)
    mate = Genome((SPACE["impute"].default,), (SPACE["splines"].default,), SPACE["linear"].default, GENOME.ensembling)
    children = {cross_over(GENOME, MutationContext(SPACE, rng, mate=mate)) for _ in range(30)}
    assert children == {replace(GENOME, cleaning=mate.cleaning), replace(GENOME, features=mate.features)}


def test_mutation_does_not_switch_between_methods_with_identical_folds():
    rng = Random(0)
    children = [mutate(GENOME, MutationContext(SPACE, rng), {"redraw stage": 1})[0] for _ in range(200)]
    assert {child.ensembling.name for child in children} == {"refit", "bagging", "residual_boosting"}


def test_stored_mutation_names_are_stable():
    rng = Random(0)
    names = {mutate(GENOME, MutationContext(SPACE, rng))[1] for _ in range(50)}
    assert names == {"add or remove step", "redraw stage", "change argument", "change arguments", "crossover"}


def test_required_step_is_perturbed_but_never_removed():
    rng = Random(0)
    parent = SPACE.list_default_genomes()[0]
    children = [mutate(parent, MutationContext(SPACE, rng))[0] for _ in range(200)]
    genes = [gene for child in children for gene in child.cleaning if gene.name == "screen_columns"]
    assert len(genes) == len(children)
    assert len(set(genes)) > 1


def test_adapt_removes_unknown_step():
    assert SPACE.adapt(replace(GENOME, cleaning=(Gene("unknown"),))) == GENOME


def test_adapt_rejects_learner_of_another_version():
    assert SPACE.adapt(replace(GENOME, model=replace(GENOME.model, version=99))) is None


def test_adapt_rejects_learner_argument_outside_domain():
    assert SPACE.adapt(replace(GENOME, model=GENOME.model.with_arguments(leaves=10**9))) is None


def test_only_method_restricts_just_the_named_stage():
    space = SPACE.only("linear")
    assert space.list_components(Stage.MODEL) == [SPACE["linear"]]
    assert space.list_components(Stage.FEATURES) == SPACE.list_components(Stage.FEATURES)


def test_component_rejects_default_outside_domain():
    def learner(problem, size: Annotated[int, Int(1, 5)] = 9): ...

    with pytest.raises(TypeError, match="'size' of learner"):
        component(Stage.MODEL)(learner)
