"""The features from which a candidate's gain and cost are predicted. Their names are stored with the anchors."""

import math
from dataclasses import dataclass
from functools import cached_property

from automl.search.bayesian_linear import FeatureVector
from search_spaces import Choice, Genome, SearchSpace

# The feature that all initial candidates share. Its cost effect is specific to the dataset and the machine.
DATASET_INTERCEPT = "this table"
DATASET_INTERCEPT_VALUE = 2.0
GENE_FEATURE_VALUE = 0.7  # the value of a gene's indicator, and of its interaction with the learner
ARGUMENT_FEATURE_SCALE = 3  # multiplies a numeric argument's offset from its default on the unit interval


@dataclass(frozen=True)
class MutationFeatures:
    """The differences between a genome and its parent or, if it has no parent, its learner's default genome."""

    gene_changes: FeatureVector
    mutation: FeatureVector  # the mutation's name and size, and the parent's learner

    @property
    def combined(self) -> FeatureVector:
        return self.gene_changes | self.mutation


class GenomeFeaturizer:
    def __init__(self, space: SearchSpace) -> None:
        self.space = space

    def compute_initial_features(self, genome: Genome) -> MutationFeatures:
        """Return the features of a genome that has no parent."""
        learner_name = genome.model.name
        gene_changes = self._subtract_genomes(genome, self._default_genomes[learner_name])
        return MutationFeatures(gene_changes | {DATASET_INTERCEPT: DATASET_INTERCEPT_VALUE, learner_name: 1.0}, {})

    def compute_mutation_features(self, parent: Genome, child: Genome, mutation_name: str) -> MutationFeatures:
        gene_changes = self._subtract_genomes(child, parent)
        mutation = {mutation_name: 1.0, f"from {parent.model.name}": 1.0, "size": math.hypot(*gene_changes.values())}
        return MutationFeatures(gene_changes, mutation)

    @cached_property
    def _default_genomes(self) -> dict[str, Genome]:
        return {genome.model.name: genome for genome in self.space.list_default_genomes()}

    def _subtract_genomes(self, new_genome: Genome, old_genome: Genome) -> FeatureVector:
        old_features = self._encode_genome(old_genome)
        new_features = self._encode_genome(new_genome)
        differences = {
            name: new_features.get(name, 0) - old_features.get(name, 0) for name in old_features | new_features
        }
        return {name: difference for name, difference in differences.items() if difference}

    def _encode_genome(self, genome: Genome) -> FeatureVector:
        """Return features for each gene, its interaction with the learner, and each non-default argument."""
        features = {}
        for _, gene in genome:
            component = self.space[gene.name]
            features[gene.name] = GENE_FEATURE_VALUE
            features[f"{genome.model.name} with {gene.name}"] = GENE_FEATURE_VALUE
            for (name, value), (_, default) in zip(gene.arguments, component.default.arguments, strict=True):
                if value == default:
                    continue
                domain = component.domains[name]
                if isinstance(domain, Choice):
                    features[f"{gene.name} {name} {value}"] = 1.0
                else:
                    offset = ARGUMENT_FEATURE_SCALE * (
                        domain.to_unit_interval(value) - domain.to_unit_interval(default)
                    )
                    features[f"{gene.name} {name}"] = offset
                    features[f"{gene.name} {name} squared"] = offset**2 / 2
        return features
