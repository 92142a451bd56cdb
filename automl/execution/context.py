"""The data that all tasks of a run share."""

from dataclasses import dataclass

from automl.limits import estimate_worker_bytes
from search_spaces import Problem, SearchSpace
from search_spaces.core.splits import Split
from search_spaces.table import Sample

ENCODER_BYTES = 500 << 20  # the memory of a pretrained network, its activations and the decoded media


@dataclass(frozen=True)
class EvaluationContext:
    sample: Sample
    splits: tuple[Split, ...]
    problem: Problem
    space: SearchSpace
    measures_single_row_latency: bool = False
    max_rows: int | None = None  # the maximum training rows of a fold

    def estimate_worker_bytes(self) -> int:
        """Return the memory that one worker needs for this context."""
        row_bytes = self.sample.table.nbytes / len(self.sample) + 4 * self.problem.outputs
        train_indices, validation_indices = self.splits[0]
        row_count = (self.max_rows or len(train_indices)) + len(validation_indices)
        components = self.space.components.values()
        has_encoders = any(component.reads for component in components)
        uses_torch = has_encoders or any("torch" in component.imports for component in components)
        return estimate_worker_bytes(row_count * row_bytes, uses_torch) + (ENCODER_BYTES if has_encoders else 0)
