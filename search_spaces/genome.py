"""Genomes: immutable descriptions of pipelines."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

type Value = bool | int | float | str


class Stage(StrEnum):
    """The stages of a pipeline, in execution order."""

    CLEANING = "cleaning"
    FEATURES = "features"
    MODEL = "model"
    ENSEMBLING = "ensembling"

    @property
    def is_list(self) -> bool:
        """Whether the stage holds any number of steps, rather than exactly one component."""
        return self in (Stage.CLEANING, Stage.FEATURES)


@dataclass(frozen=True)
class Gene:
    """A component with a value for each of its hyperparameters.

    Attributes:
        name: The component's name.
        arguments: The (name, value) pair of each hyperparameter, sorted by name.
        version: The component's version.
    """

    name: str
    arguments: tuple[tuple[str, Value], ...] = ()
    version: int = 1

    def with_arguments(self, **changes: Value) -> Self:
        """Return a copy in which `changes` override the arguments."""
        return replace(self, arguments=tuple(sorted((dict(self.arguments) | changes).items())))

    def __str__(self) -> str:
        arguments = ", ".join(f"{name}={value}" for name, value in self.arguments)
        return self.name.replace("_", " ") + (f" ({arguments})" if arguments else "")


@dataclass(frozen=True)
class Genome:
    """The description of a pipeline. It names no column, so it transfers between datasets.

    Iterating over a genome yields (stage, gene) pairs in execution order.

    Attributes:
        cleaning: The genes of the cleaning steps.
        features: The genes of the feature steps.
        model: The gene of the learner.
        ensembling: The gene of the ensembling method.
    """

    cleaning: tuple[Gene, ...]
    features: tuple[Gene, ...]
    model: Gene
    ensembling: Gene

    def get_genes(self, stage: Stage) -> tuple[Gene, ...]:
        """Return the genes of `stage`, as a tuple even if the stage holds exactly one."""
        value = getattr(self, stage)
        return value if stage.is_list else (value,)

    def with_genes(self, stage: Stage, genes: Iterable[Gene]) -> Self:
        """Return a copy in which `genes` replace those of `stage`."""
        value: Any = tuple(genes) if stage.is_list else next(iter(genes))
        return replace(self, **{stage.value: value})

    def __iter__(self) -> Iterator[tuple[Stage, Gene]]:
        return ((stage, gene) for stage in Stage for gene in self.get_genes(stage))

    @cached_property
    def id(self) -> str:
        """A hash of the genome's content, which is stable across releases."""
        return hashlib.sha256(self.to_json().encode()).hexdigest()[:16]

    def to_json(self) -> str:
        """Serialize the genome.

        Returns:
            JSON text that `from_json` parses.
        """
        stages = {stage: [_serialize_gene(gene) for gene in self.get_genes(stage)] for stage in Stage}
        return json.dumps({stage: genes if stage.is_list else genes[0] for stage, genes in stages.items()})

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Parse a serialized genome.

        Args:
            text: The output of `to_json`, or a value of the anchor store's `json` column.

        Returns:
            The genome.

        Raises:
            ValueError: If `text` is not the JSON of a genome.
        """
        try:
            stages = json.loads(text)
            genome = cls(
                cleaning=tuple(map(_parse_gene, stages[Stage.CLEANING])),
                features=tuple(map(_parse_gene, stages[Stage.FEATURES])),
                model=_parse_gene(stages[Stage.MODEL]),
                ensembling=_parse_gene(stages[Stage.ENSEMBLING]),
            )
            hash(genome)  # raises TypeError if a value is a list or a mapping
        except (KeyError, TypeError) as error:
            raise ValueError(f"`text` is not a genome in the format of `Genome.to_json`: {error!r}") from error
        return genome

    def __str__(self) -> str:
        return " > ".join(str(gene) for _, gene in self)


def _serialize_gene(gene: Gene) -> dict[str, Any]:
    return {"name": gene.name, "version": gene.version, "arguments": dict(gene.arguments)}


def _parse_gene(fields: dict[str, Any]) -> Gene:
    arguments = dict(**fields["arguments"])  # raises TypeError unless it is a mapping
    return Gene(fields["name"], tuple(sorted(arguments.items())), fields["version"])
