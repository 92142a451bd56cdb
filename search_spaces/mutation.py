"""Mutation and crossover operators. Each may return its input unchanged."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from random import Random

from search_spaces.component import Component
from search_spaces.domains import DEFAULT_STEP_SIZE
from search_spaces.ensembling.averaging import IDENTITY_METHODS
from search_spaces.genome import Gene, Genome, Stage
from search_spaces.space import SearchSpace

STEP_STAGES = [stage for stage in Stage if stage.is_list]
REMOVAL_PROBABILITY = 0.4  # most steps of a parent are in its learner's default pipeline, and are useful
PERTURBATION_PROBABILITY = 0.5  # for each hyperparameter, when several change at once


@dataclass(frozen=True)
class MutationContext:
    """The inputs of an operator, apart from the genome that it changes."""

    space: SearchSpace
    rng: Random
    step_size: float = DEFAULT_STEP_SIZE  # the typical change of a hyperparameter, as a fraction of its range
    mate: Genome | None = None  # the second parent of a crossover


def add_or_remove_step(genome: Genome, context: MutationContext) -> Genome:
    """Return `genome` with one random step removed or added."""
    space = context.space
    rng = context.rng
    used_steps = [(stage, gene) for stage, gene in genome if stage.is_list]
    used_names = {gene.name for _, gene in used_steps}
    unused_steps = [
        step for stage in STEP_STAGES for step in space.list_components(stage) if step.name not in used_names
    ]
    if used_steps and (not unused_steps or rng.random() < REMOVAL_PROBABILITY):
        stage, removed_gene = rng.choice(used_steps)
        return genome.with_genes(stage, [gene for gene in genome.get_genes(stage) if gene != removed_gene])
    if unused_steps:
        step = rng.choice(unused_steps)
        return genome.with_genes(step.stage, [*genome.get_genes(step.stage), step.sample(rng)])
    return genome


def sample_stage(stage: Stage, space: SearchSpace, rng: Random) -> list[Gene]:
    """Return random genes for `stage`: one or two steps, or one learner or ensembling method."""
    components = space.list_components(stage)
    gene_count = min(rng.randint(1, 2), len(components)) if stage.is_list else 1
    return [component.sample(rng) for component in rng.sample(components, gene_count)]


def resample_stage(genome: Genome, context: MutationContext) -> Genome:
    """Return `genome` with the genes of one random stage replaced by random ones."""
    stage = context.rng.choice(list(Stage))
    return genome.with_genes(stage, sample_stage(stage, context.space, context.rng))


def perturb_hyperparameter(genome: Genome, context: MutationContext) -> Genome:
    """Return `genome` with one random hyperparameter set to a nearby value."""
    hyperparameters = [(stage, gene, name, value) for stage, gene in genome for name, value in gene.arguments]
    if not hyperparameters:
        return genome
    stage, old_gene, name, value = context.rng.choice(hyperparameters)
    domain = context.space[old_gene.name].domains[name]
    new_gene = old_gene.with_arguments(**{name: domain.perturb(value, context.rng, context.step_size)})
    return genome.with_genes(stage, [new_gene if gene == old_gene else gene for gene in genome.get_genes(stage)])


def perturb_learner(genome: Genome, context: MutationContext) -> Genome:
    """Return `genome` with about half of its learner's hyperparameters set to nearby values."""
    domains = context.space[genome.model.name].domains
    changes = {
        name: domains[name].perturb(value, context.rng, context.step_size)
        for name, value in genome.model.arguments
        if context.rng.random() < PERTURBATION_PROBABILITY
    }
    return replace(genome, model=genome.model.with_arguments(**changes))


def cross_over(genome: Genome, context: MutationContext) -> Genome:
    """Return `genome` with the mate's genes in one random stage, other than the learner."""
    mate = context.mate or genome
    stages = [stage for stage in Stage if stage is not Stage.MODEL and mate.get_genes(stage) != genome.get_genes(stage)]
    if not stages:
        return genome
    stage = context.rng.choice(stages)
    return genome.with_genes(stage, mate.get_genes(stage))


# The keys are stored as the origins of trials, in anchor stores and model headers, so they must not change.
MUTATIONS = {
    "add or remove step": add_or_remove_step,
    "redraw stage": resample_stage,
    "change argument": perturb_hyperparameter,
    "change arguments": perturb_learner,
    "crossover": cross_over,
}


def remove_ineffective_steps(genome: Genome, space: SearchSpace) -> Genome:
    """Return `genome` without the steps that cannot affect its learner.

    Those are `for_numeric` steps before a tree learner, and feature extractors before a learner that reads media.
    """
    learner = space[genome.model.name]

    def is_ineffective(step: Component) -> bool:
        return bool(step.reads and learner.reads) or (step.for_numeric and not learner.needs.is_numeric)

    for stage in STEP_STAGES:
        effective_genes = [gene for gene in genome.get_genes(stage) if not is_ineffective(space[gene.name])]
        genome = genome.with_genes(stage, effective_genes)
    return genome


def mutate(genome: Genome, context: MutationContext, weights: Mapping[str, float] | None = None) -> tuple[Genome, str]:
    """Return a child of `genome`, which must be valid in the space, and the stored name of the operator applied.

    `weights` has the relative frequency of each operator to use; by default all are equally frequent. If the child
    would make the same validation predictions as `genome`, the result is `genome` itself.
    """
    weights = weights or dict.fromkeys(MUTATIONS, 1.0)
    [name] = context.rng.choices(list(weights), list(weights.values()))
    child = remove_ineffective_steps(MUTATIONS[name](genome, context), context.space)
    if {child.ensembling.name, genome.ensembling.name} <= IDENTITY_METHODS:
        child = replace(child, ensembling=genome.ensembling)
    return context.space.adapt(child, required_steps_from=genome) or genome, name
