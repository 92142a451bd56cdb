"""The dataset properties that a component can read before it is fitted."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self


class Task(StrEnum):
    """The type of prediction task. Each member equals its lowercase name."""

    BINARY = "binary"
    MULTICLASS = "multiclass"
    MULTILABEL = "multilabel"
    REGRESSION = "regression"


class Modality(StrEnum):
    """The type of a media column. Each member equals its lowercase name."""

    TEXT = "text"
    IMAGE = "image"
    AUDIO = "audio"
    VIDEO = "video"
    SERIES = "series"


@dataclass(frozen=True)
class Problem:
    """A summary of a dataset, which component functions and their `suits` predicates receive.

    Attributes:
        task: The type of prediction task.
        rows: The number of training rows.
        outputs: The number of columns of the encoded target: 1 for binary, and the class count for multiclass.
        numbers: The number of numeric columns, including dates.
        levels: The cardinality of each categorical column.
        dates: The number of date columns.
        sparse: The number of sparse columns.
        has_blanks: Whether a numeric column has missing values.
        has_outliers: Whether a numeric column has extreme values.
        imbalance: The class imbalance or target skew, from 0 (balanced or symmetric) to 1.
        is_asymmetric_quantile: Whether the metric needs a high or low quantile, which a mean cannot estimate.
        media: The modality of each media column.
        english: Whether the text columns are in English.
        time_column: The index in `Table.numbers` of the column that orders the validation folds, if any.
        allow_training_rows: Whether a fitted learner may store exact training rows.
    """

    task: Task
    rows: int
    outputs: int
    numbers: int
    levels: tuple[int, ...] = ()
    dates: int = 0
    sparse: int = 0
    has_blanks: bool = False
    has_outliers: bool = False
    imbalance: float = 0.0
    is_asymmetric_quantile: bool = False
    media: tuple[Modality, ...] = ()
    english: bool = False
    time_column: int | None = None
    allow_training_rows: bool = False

    @property
    def columns(self) -> int:
        """The number of numeric, categorical and sparse columns."""
        return self.numbers + len(self.levels) + self.sparse

    @property
    def max_cardinality(self) -> int:
        """The largest of `levels`, or 0 if there is no categorical column."""
        return max(self.levels, default=0)

    def with_max_rows(self, max_rows: int | None) -> Self:
        """Return a copy whose `rows` is at most `max_rows`, unless that is None."""
        return replace(self, rows=min(self.rows, max_rows or self.rows))
