"""The default pipelines of a table: each learner's own, and variants that often improve an ensemble of those."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from search_spaces.genome import Genome, Value
from search_spaces.space import SearchSpace


@dataclass(frozen=True)
class Variant:
    """The differences from a learner's default pipeline. `order` is on the scale of `Component.order`."""

    learner: str
    order: float
    arguments: Mapping[str, Value] = field(default_factory=dict)
    added_features: tuple[str, ...] = ()
    removed_features: tuple[str, ...] = ()


VARIANTS = (
    Variant("kernel_ridge", 7.5, added_features=("evolved_features",)),
    Variant("neural_network", 8.4, {"depth": 3, "epochs": 40, "rate": 0.008}),
    Variant(
        "boosted_extra_trees",
        7.2,
        added_features=("evolved_features",),
        removed_features=("arithmetic", "category_crosses"),
    ),
    Variant("boosted_shallow_trees", 4.7, removed_features=("evolved_features",)),
    Variant("neural_network", 6, {"waves": 0, "dropout": 0.2}, removed_features=("evolved_features",)),
    Variant("boosted_trees", 7, added_features=("evolved_features",)),
)


def list_default_and_variant_genomes(space: SearchSpace) -> list[Genome]:
    """Return the distinct default genomes and variants that are valid in `space`, in order of evaluation."""
    default_genomes = {genome.model.name: genome for genome in space.list_default_genomes()}
    orders = {genome: space[name].order for name, genome in default_genomes.items()}
    for variant in VARIANTS:
        if default := default_genomes.get(variant.learner):
            features = [gene for gene in default.features if gene.name not in variant.removed_features]
            features += [space[name].default for name in variant.added_features if name in space.components]
            model = default.model.with_arguments(**variant.arguments)
            if genome := space.adapt(replace(default, features=tuple(features), model=model)):
                orders.setdefault(genome, variant.order)
    return sorted(orders, key=orders.__getitem__)
