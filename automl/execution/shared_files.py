"""The evaluation context and media features as files, which worker processes memory-map."""

import pickle
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

import cloudpickle
import joblib

if TYPE_CHECKING:
    from automl.execution.context import EvaluationContext
    from search_spaces.core.media import Matrix, MediaEncoder

CONTEXT_FILENAME = "context"
FEATURES_PREFIX = "features-"


def write_context(directory: Path, context: EvaluationContext) -> Path:
    path = directory / CONTEXT_FILENAME
    pickled_fields = cloudpickle.dumps((context.problem, context.space, context.measures_single_row_latency))
    joblib.dump((context.sample, context.splits, pickled_fields), path)
    return path


def read_context(directory: Path) -> EvaluationContext:
    from automl.execution.context import EvaluationContext

    sample, splits, pickled_fields = joblib.load(directory / CONTEXT_FILENAME, mmap_mode="r")
    return EvaluationContext(sample, splits, *pickle.loads(pickled_fields))


def write_features(directory: Path, column: int, pinned_encoder: MediaEncoder, features: Matrix) -> Path:
    temporary_path = directory / "partial"
    joblib.dump((column, cloudpickle.dumps(pinned_encoder), features), temporary_path)
    return temporary_path.rename(directory / f"{FEATURES_PREFIX}{uuid.uuid4().hex}")


def read_features(path: Path) -> tuple[int, MediaEncoder, Matrix]:
    column, pickled_encoder, features = joblib.load(path, mmap_mode="r")
    return column, pickle.loads(pickled_encoder), features
