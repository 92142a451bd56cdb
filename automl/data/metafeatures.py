"""Summary statistics of encoded rows: the `Problem` for the search space, and the meta-features for the anchors."""

import hashlib

import numpy as np

from anchors import MetaFeatures
from automl.data.landmarks import compute_landmarks
from automl.data.media import get_item_signature
from search_spaces import Modality, Problem, Task
from search_spaces.core.losses import Pinball
from search_spaces.core.media import Media
from search_spaces.core.quantiles import compute_quantiles
from search_spaces.table import Sample, Table

OUTLIER_SAMPLE_ROWS = 10_000
OUTLIER_SAMPLE_COLUMNS = 200
# These words make up a fifth of English text, and are rare in other languages.
ENGLISH_STOP_WORDS = frozenset("the and of to is it that you for with this my what are not i".split())  # noqa: SIM905
MIN_STOP_WORD_FRACTION = 0.08
LANGUAGE_SAMPLE_TEXTS = 300  # the number of texts that are sampled from each column
LANGUAGE_SAMPLE_CHARACTERS = 500  # the number of characters that are used from each text
FINGERPRINT_LENGTH = 16  # in hexadecimal digits


def describe_problem(sample: Sample, task: Task, time_column: int | None = None) -> Problem:
    """Return the properties of `sample` that decide which components apply to it."""
    table = sample.table
    return Problem(
        task=task,
        rows=len(sample),
        outputs=sample.y.shape[1],
        numbers=table.numbers.shape[1],
        levels=tuple((table.categories.max(axis=0) + 1).tolist()),
        dates=table.dates.shape[1],
        sparse=0 if table.sparse is None else table.sparse.shape[1],
        has_blanks=bool(np.isnan(table.numbers).any()),
        has_outliers=_has_outliers(table.numbers),
        imbalance=_compute_imbalance(sample.y, task),
        is_asymmetric_quantile=isinstance(sample.loss, Pinball) and sample.loss.quantile != 0.5,
        media=tuple(media.modality for media in table.media),
        english=_is_english([media for media in table.media if media.modality is Modality.TEXT]),
        time_column=time_column,
    )


def compute_metafeatures(sample: Sample, problem: Problem) -> MetaFeatures:
    """Return the meta-features by which the anchor store finds similar datasets."""
    ridge_r2, neighbor_r2 = compute_landmarks(sample)
    missing_fraction = float(np.isnan(sample.table.numbers).mean()) if problem.has_blanks else 0.0
    modalities: set[str] = set(problem.media)
    if problem.columns:
        modalities.add("table")
    return MetaFeatures(
        fingerprint=_compute_fingerprint(sample.table, sample.y),
        task=problem.task,
        row_count=problem.rows,
        column_count=problem.columns + len(problem.media),
        output_count=problem.outputs,
        categorical_fraction=round(len(problem.levels) / max(problem.columns, 1), 2),
        max_cardinality=max(problem.levels, default=0),
        missing_fraction=round(missing_fraction, 2),
        imbalance=round(problem.imbalance, 2),
        linear_landmark=ridge_r2,
        neighbor_landmark=neighbor_r2,
        modalities=" ".join(sorted(modalities)),
    )


def _has_outliers(numbers: np.ndarray) -> bool:
    """Return whether a column's tail is longer than the range between its 1st and 99th percentiles."""
    row_step = len(numbers) // OUTLIER_SAMPLE_ROWS + 1
    column_step = numbers.shape[1] // OUTLIER_SAMPLE_COLUMNS + 1
    minimum, lower, upper, maximum = compute_quantiles(numbers[::row_step, ::column_step], [0, 0.01, 0.99, 1])
    tail_length = np.maximum(maximum - upper, lower - minimum)
    return bool(((tail_length > upper - lower) & (lower < upper)).any())


def _is_english(text_columns: list[Media]) -> bool:
    words = []
    for column in text_columns:
        for text in column.items[:: len(column.items) // LANGUAGE_SAMPLE_TEXTS + 1]:
            words += text[:LANGUAGE_SAMPLE_CHARACTERS].casefold().split()
    stop_words = [word for word in words if word in ENGLISH_STOP_WORDS]
    return len(stop_words) > MIN_STOP_WORD_FRACTION * len(words)


def _compute_imbalance(y: np.ndarray, task: Task) -> float:
    """Return the class imbalance, from 0 to 1, or for regression the absolute nonparametric skew."""
    if task is Task.REGRESSION:
        return float(np.mean(np.abs(y.mean(axis=0) - np.median(y, axis=0)) / (y.std(axis=0) + 1e-300)))
    class_fractions = y.mean(axis=0)
    if task is Task.MULTICLASS:
        return float(1 - class_fractions.min() / class_fractions.max())
    return float(np.abs(2 * class_fractions - 1).mean())


def _compute_fingerprint(table: Table, y: np.ndarray) -> str:
    arrays = [table.numbers, table.categories, y, *(media.item_indices for media in table.media)]
    if table.sparse is not None:
        arrays += [table.sparse.data, table.sparse.indices]
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    for media in table.media:
        for item in media.items:
            digest.update(get_item_signature(item))
    return digest.hexdigest()[:FINGERPRINT_LENGTH]
