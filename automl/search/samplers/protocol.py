"""The ask-and-tell interface of a sampler."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Protocol

from automl.search.trial import Candidate, Trial


@dataclass(frozen=True)
class Constraints:
    """The constraints on the next candidate."""

    excluded_ids: Container[str]  # the genomes that have been started, or that failed in earlier runs
    max_fold_seconds: float
    extraction_fraction: float  # the fraction of the remaining time that may be spent on extracting new media features


class Sampler(Protocol):
    def ask(self, constraints: Constraints) -> Candidate | None:
        """Return the next candidate, which is then started, or None if there is none for now."""

    def tell(self, trial: Trial) -> None:
        """Learn from a trial that has ended, in any state."""
