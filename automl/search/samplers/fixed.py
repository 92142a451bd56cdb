"""A sampler of a given list of candidates."""

from collections.abc import Iterable

from automl.search.samplers.protocol import Constraints
from automl.search.trial import Candidate, Trial


class FixedSampler:
    """Returns each candidate once, in order and regardless of the constraints."""

    def __init__(self, candidates: Iterable[Candidate]) -> None:
        self.candidates = iter(candidates)

    def ask(self, constraints: Constraints) -> Candidate | None:
        return next(self.candidates, None)

    def tell(self, trial: Trial) -> None:
        """Ignore the trial."""
