"""An executor that runs each task in this process when it is submitted. It cannot enforce a hard timeout."""

from automl.execution.context import EvaluationContext
from automl.execution.evaluator import CACHE_BYTES, Evaluator
from automl.execution.protocol import Task, TaskResult
from search_spaces.core.media import Matrix, MediaEncoder


class InlineExecutor:
    def __init__(self, worker_memory_bytes: int = 1 << 40) -> None:
        self.worker_count = 1
        self.worker_memory_bytes = worker_memory_bytes
        self.results: list[TaskResult] = []

    def load_context(self, context: EvaluationContext) -> None:
        self.evaluator = Evaluator(context, min(CACHE_BYTES, self.worker_memory_bytes))

    def share_features(self, column: int, pinned_encoder: MediaEncoder, features: Matrix) -> None:
        self.evaluator.context.sample.table.media[column].shared_features[pinned_encoder] = pinned_encoder, features

    def has_free_worker(self) -> bool:
        return not self.results

    def is_idle(self) -> bool:
        return not self.results

    def submit(self, task: Task) -> None:
        self.results.append(self.evaluator.run_task(task))

    def wait_for_results(self, timeout: float) -> list[TaskResult]:
        results, self.results = self.results, []
        return results

    def stop(self) -> None:
        self.results.clear()
