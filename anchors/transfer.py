"""Adapting the genomes of a past run to the search space of a new one."""

from dataclasses import dataclass

from anchors.history import PastRun
from search_spaces import Gene, Genome, SearchSpace, Stage


@dataclass(frozen=True)
class GenomeTransfer:
    """Transfers genomes to `space`. `excluded_components` do not apply to the new dataset, and are not in `space`."""

    space: SearchSpace
    excluded_components: frozenset[str] = frozenset()

    def transfer_genome(self, genome: Genome, source_run: PastRun) -> Genome | None:
        """Return `genome` without the excluded steps, and with the default steps that `source_run` excluded.

        Returns None if it has a component, version or argument that the space does not accept.
        """
        for stage, gene in genome:
            is_removed = stage.is_list and gene.name in self.excluded_components
            if not is_removed and not self._accepts_gene(stage, gene):
                return None
        for step in self.space.list_default_steps(self.space.components[genome.model.name]):
            if step.name in source_run.excluded_components:
                genome = genome.with_genes(step.stage, [*genome.get_genes(step.stage), step.default])
        return self.space.adapt(genome)

    def _accepts_gene(self, stage: Stage, gene: Gene) -> bool:
        component = self.space.components.get(gene.name)
        return component is not None and component.stage is stage and component.accepts(gene)
