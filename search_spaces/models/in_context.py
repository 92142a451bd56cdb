"""TabICL (Qu et al., 2025), a pretrained transformer that predicts from the training rows in its context."""

import os
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from search_spaces import Component, Int, Needs, Problem, Stage, Task, component
from search_spaces.component import rename_component
from search_spaces.core.adapters import predict_with_estimator, resample_by_weight
from search_spaces.core.losses import Softmax
from search_spaces.core.state import stored_as
from search_spaces.parts import Learner, Stopping
from search_spaces.table import Sample, Table

MAX_ROWS = 2500
MAX_COLUMNS = 100
MAX_CLASSES = 10

_estimator_lock = threading.Lock()  # the library's estimators are not thread-safe


@stored_as("tabicl", "x", "y", "classes", "is_classification", "member_count", "checkpoint")
class InContextLearner(Learner):
    """Stores the training rows, and creates the library's estimator from them when it first predicts."""

    estimator: Any = None

    def __init__(self, member_count: int, checkpoint: str | None) -> None:
        self.member_count = member_count
        self.checkpoint = checkpoint

    def fit(self, train: Sample, stopping: Stopping) -> None:
        if np.ptp(train.weights):
            train = resample_by_weight(train)
        self.is_classification = train.loss.is_classification
        self.classes = np.arange(train.y.shape[1]) if isinstance(train.loss, Softmax) else None
        self.x = train.table.to_matrix()
        self.y = train.y[:, 0] if self.classes is None else train.y.argmax(axis=1)
        self.estimator = None

    def predict(self, table: Table) -> np.ndarray:
        with _estimator_lock:
            if self.estimator is None:
                self.estimator = self._create_estimator().fit(self.x, self.y)
            return predict_with_estimator(self.estimator, table.to_matrix(), self.classes)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"estimator": None}

    def _create_estimator(self) -> Any:
        from tabicl import TabICLClassifier, TabICLRegressor

        estimator_class = TabICLClassifier if self.is_classification else TabICLRegressor
        return estimator_class(
            n_estimators=self.member_count, model_path=self.checkpoint, allow_auto_download=self.checkpoint is None
        )


def _is_applicable(problem: Problem) -> bool:
    has_one_target = problem.outputs == 1 or (problem.task is Task.MULTICLASS and problem.outputs <= MAX_CLASSES)
    is_small = problem.rows <= MAX_ROWS and problem.columns <= MAX_COLUMNS
    is_supported = has_one_target and not (problem.sparse or problem.media or problem.is_asymmetric_quantile)
    return problem.allow_training_rows and is_small and is_supported and bool(find_spec("tabicl"))


def create_tabicl_component(checkpoint: str | os.PathLike[str] | None = None) -> Component:
    """Declare the `tabicl` learner. In `SearchSpace.plus`, it replaces the built-in one.

    Args:
        checkpoint: The path of a classifier's or a regressor's checkpoint, whichever the task needs. By default, the
            library downloads its own from the Hugging Face hub.

    Returns:
        The component.
    """
    checkpoint_path = None if checkpoint is None else str(Path(checkpoint).expanduser().absolute())

    @component(
        Stage.MODEL,
        needs=Needs(numeric=True),
        suits=_is_applicable,
        starts_with=("flag_blanks", "date_parts", "ordinal_encoding"),
        order=5.5,
        cost=15,
        imports=("tabicl",),
    )
    @rename_component("tabicl")
    def build_learner(problem: Problem, member_count: Annotated[int, Int(1, 8, log=True)] = 2) -> Learner:
        return InContextLearner(member_count, checkpoint_path)

    return build_learner


tabicl = create_tabicl_component()
