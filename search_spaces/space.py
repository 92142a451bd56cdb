"""Search spaces: sets of components, and the genomes that can be built from them."""

import importlib
import pkgutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Self

from search_spaces.component import Component
from search_spaces.genome import Genome, Stage
from search_spaces.problem import Problem

COMPONENT_PACKAGES = ("cleaning", "features", "readers", "models", "ensembling")


@cache
def load_builtin_components() -> tuple[Component, ...]:
    """Import every module of `COMPONENT_PACKAGES`, and return the components that they declare."""
    components: list[Component] = []
    for package_name in COMPONENT_PACKAGES:
        package = importlib.import_module(f"search_spaces.{package_name}")
        for module_info in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            module = importlib.import_module(module_info.name)
            components += [value for value in vars(module).values() if isinstance(value, Component)]
    return tuple(components)


class SearchSpace:
    """The components that a search may use, and the genomes that it evaluates first.

    `space[name]` returns the component of that name.

    Args:
        components: The components. The default is all built-in ones.
        starts: The genomes to evaluate first.

    Attributes:
        components: The components by name, sorted by their `order`.
        starts: The genomes to evaluate first.
    """

    def __init__(self, components: Iterable[Component] | None = None, starts: Iterable[Genome] = ()) -> None:
        if components is None:
            components = load_builtin_components()
        sorted_components = sorted(components, key=lambda component: (component.order, component.name))
        self.components = {component.name: component for component in sorted_components}
        self.starts = tuple(starts)
        self.is_media_only = False  # if true, a valid genome must have a component that reads media

    def __getitem__(self, name: str) -> Component:
        if name not in self.components:
            names = ", ".join(sorted(self.components))
            raise ValueError(f"The search space has no component {name!r}. Use one of: {names}.")
        return self.components[name]

    def plus(self, *additions: Component | Genome) -> Self:
        """Extend the space.

        Args:
            *additions: Components to add, and genomes to evaluate first.

        Returns:
            A new space.
        """
        components = [addition for addition in additions if isinstance(addition, Component)]
        genomes = [addition for addition in additions if isinstance(addition, Genome)]
        return type(self)([*self.components.values(), *components], [*self.starts, *genomes])

    def only(self, *names: str) -> Self:
        """Restrict each stage that has a named component to the named components.

        The other stages are unchanged. Media feature extractors count as a stage of their own.

        Args:
            *names: The names of the components to keep.

        Returns:
            A new space.

        Raises:
            ValueError: If the space has no component with one of `names`.
        """

        def get_group(component: Component) -> tuple[Stage, bool]:
            is_extractor = component.stage is Stage.FEATURES and component.reads is not None
            return component.stage, is_extractor

        restricted_groups = {get_group(self[name]) for name in names}
        components = [
            component
            for component in self.components.values()
            if component.name in names or get_group(component) not in restricted_groups
        ]
        return type(self)(components, self.starts)

    def list_components(self, stage: Stage) -> list[Component]:
        """Return the components of `stage`, sorted by their `order`."""
        return [component for component in self.components.values() if component.stage is stage]

    def select_applicable(self, problem: Problem) -> Self:
        """Return a space of the components whose `suits` predicate accepts `problem`."""
        components = [component for component in self.components.values() if component.suits(problem)]
        space = type(self)(components, self.starts)
        space.is_media_only = not problem.columns
        return space

    def list_default_steps(self, learner: Component) -> list[Component]:
        """Return the steps in `learner.starts_with`, and the first feature extractor of each modality."""
        steps = self.list_components(Stage.CLEANING) + self.list_components(Stage.FEATURES)
        extractors = {step.reads.modality: step for step in reversed(steps) if step.reads and not learner.reads}
        return [step for step in steps if step.name in learner.starts_with or step in extractors.values()]

    def list_default_genomes(self) -> list[Genome]:
        """Return the default genome of each learner."""
        return [self._build_default_genome(learner) for learner in self.list_components(Stage.MODEL)]

    def iter_media_genomes(self) -> Iterator[Genome]:
        """Yield a genome for each variant and head of each feature extractor, in place of the default extractor."""
        default_genomes = {genome.model.name: genome for genome in self.list_default_genomes()}
        extractors = [(step, step.reads) for step in self.list_components(Stage.FEATURES) if step.reads]
        for extractor, reads in extractors:
            same_modality_names = {step.name for step, step_spec in extractors if step_spec.modality is reads.modality}
            replaced_names = same_modality_names - set(extractor.starts_with)
            for variant, head in product(reads.variants, reads.heads):
                if head.name not in default_genomes:
                    continue
                default_genome = default_genomes[head.name]
                other_genes = [gene for gene in default_genome.features if gene.name not in replaced_names]
                genome = replace(
                    default_genome,
                    features=(*other_genes, extractor.gene(**variant)),
                    model=default_genome.model.with_arguments(**dict(head.arguments)),
                )
                if adapted_genome := self.adapt(genome):
                    yield adapted_genome

    def adapt(self, genome: Genome, required_steps_from: Genome | None = None) -> Genome | None:
        """Return `genome` with only the steps that are valid in this space, in execution order.

        The required steps of `required_steps_from` are added. The result is None if the learner or the ensembling
        method is invalid in this space, or if the pipeline would read no column.
        """
        required_genes = {gene.name: gene for _, gene in required_steps_from or () if self[gene.name].stays}
        for stage in Stage:
            genes = required_genes | {gene.name: gene for gene in genome.get_genes(stage)}
            valid_genes = [
                genes[component.name]
                for component in self.list_components(stage)
                if component.name in genes and component.accepts(genes[component.name])
            ]
            if not valid_genes and not stage.is_list:
                return None
            genome = genome.with_genes(stage, valid_genes)
        if self.is_media_only and not any(self[gene.name].reads for _, gene in genome):
            return None
        return genome

    def _build_default_genome(self, learner: Component) -> Genome:
        steps = self.list_default_steps(learner)
        # If `starts_with` names no ensembling method, this selects the first.
        ensembling = max(self.list_components(Stage.ENSEMBLING), key=lambda method: method.name in learner.starts_with)
        return Genome(
            cleaning=tuple(step.default for step in steps if step.stage is Stage.CLEANING),
            features=tuple(step.default for step in steps if step.stage is Stage.FEATURES),
            model=learner.default,
            ensembling=ensembling.default,
        )
