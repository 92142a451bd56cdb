"""The cross-validation folds of a run. Every trial is scored on the same validation rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from automl.errors import DataError
from search_spaces.core.losses import Softmax
from search_spaces.core.splits import Split, assign_folds, make_cross_fit_splits, masks_to_splits, split_periods
from search_spaces.core.subsampling import count_class_rows
from search_spaces.table import Sample

DEFAULT_FOLD_COUNT = 5
MAX_REPEAT_COUNT = 5  # the maximum number of repeats in repeated k-fold
REPEAT_COST = 75  # n repeats need a budget of `REPEAT_COST * n**2` folds for each pipeline
# The maximum number of partitions in partial k-fold, unless a fold would then exceed its maximum size.
MAX_PARTITION_COUNT = 10

TIME_FOLD_COUNT = 3
# The fraction of the earliest rows that is never validated, since early periods differ most from future rows.
TIME_TRAINING_FRACTION = 0.7
TIME_HOLDOUT_TRAINING_FRACTION = 0.85
MIN_TIME_TRAINING_FRACTION = 1 / 3  # applies if the later rows have too few of the rarest class

MIN_FOLD_ROWS = 2500  # the minimum row count of a fold in partial k-fold
MAX_FOLD_ROWS = 50_000
MAX_SMALL_TABLE_ROWS = DEFAULT_FOLD_COUNT * MIN_FOLD_ROWS / 4  # a smaller table gets full k-fold under any budget
SUFFICIENT_VALIDATION_ROWS = 15_000  # more would not improve the score estimate
SUFFICIENT_RARE_CLASS_ROWS = 150  # more validation rows of the rarest class would not improve the estimate
# The maximum fraction of an inferred split's validation rows whose class is not in training.
MAX_UNSEEN_CLASS_FRACTION = 0.1
PREDICTION_SPEEDUP = 5  # predicting all rows is about this many times faster than fitting one fold
MIN_SUBSAMPLE_ROWS = 20_000  # with fewer rows, a search would favor the wrong learners
SUBSAMPLE_COST_DIVISOR = 3  # leaves time to promote the best pipelines to more rows


@dataclass(frozen=True)
class Folds:
    """The splits of the rows into training and validation indices."""

    splits: tuple[Split, ...]
    description: str
    allows_refit: bool = False  # the ensemble's members may be refitted on all rows
    requires_refit: bool = False  # every member must be refitted, since some rows are in no training split
    subsample_size: int | None = None  # the number of training rows during the search; None means all

    def __len__(self) -> int:
        return len(self.splits)

    @cached_property
    def validation_indices(self) -> np.ndarray:
        """The validation indices of all folds, in the order of the out-of-fold predictions."""
        return np.concatenate([validation_indices for _, validation_indices in self.splits])

    @cached_property
    def training_row_count(self) -> float:
        """The mean number of rows that a fold's model is trained on."""
        return self.subsample_size or float(np.mean([len(train_indices) for train_indices, _ in self.splits]))

    def get_slice(self, fold_index: int) -> slice:
        """Return the slice of the out-of-fold predictions that belongs to one fold."""
        start = sum(len(validation_indices) for _, validation_indices in self.splits[:fold_index])
        _, validation_indices = self.splits[fold_index]
        return slice(start, start + len(validation_indices))

    def limit_to_budget(self, fold_budget: float) -> Folds:
        """Return these folds, with a `subsample_size` if they do not fit in `fold_budget` folds per pipeline."""
        row_budget = self.training_row_count * fold_budget / len(self) / SUBSAMPLE_COST_DIVISOR
        subsample_size = max(MIN_SUBSAMPLE_ROWS, row_budget)
        if fold_budget >= len(self) or subsample_size > self.training_row_count / 2:
            return self
        return replace(self, subsample_size=int(subsample_size))


def make_folds(sample: Sample, fold_count: int | None, fold_budget: float, averages_classes: bool = True) -> Folds:
    """Return `fold_count` folds or, if it is None, a scheme that fits in `fold_budget` folds per pipeline.

    `averages_classes` is whether the metric gives a rare class the same weight as a frequent one.
    """
    min_fraction = _compute_min_validation_fraction(sample, fold_budget, averages_classes)
    has_time = sample.time is not None
    repeat_count = 1
    if has_time:
        period_count = fold_count or int(np.clip(fold_budget, 1, TIME_FOLD_COUNT))
        splits = _make_time_splits(sample, period_count, min_fraction)
    elif fold_count:
        splits = make_cross_fit_splits(sample, fold_count)
    elif _should_use_full_kfold(len(sample), fold_budget):
        repeat_count = _compute_repeat_count(len(sample), fold_budget)
        splits = _make_repeated_kfold_splits(sample, repeat_count)
    else:
        splits = _make_partial_kfold_splits(sample, fold_budget, min_fraction)
    if not splits:
        raise DataError(
            f"{len(sample):,} rows cannot be split{_describe_split_keys(sample)}: cross-validation requires at least 2 "
            f"rows, and at least 2 distinct values of groups= and time= if they are given"
        )
    scheme = f"{len(splits) // repeat_count} folds" if len(splits) > 1 else "a hold-out"
    description = scheme + _describe_split_keys(sample)
    if repeat_count > 1:
        description += f", repeated {repeat_count} times"
    return Folds(tuple(splits), description, allows_refit=len(splits) > 1 or has_time, requires_refit=has_time)


def make_splitter_folds(splitter: Any, sample: Sample, is_kept: np.ndarray, labels: np.ndarray) -> Folds:
    """Return the folds of a scikit-learn splitter, or of an iterable of (train indices, validation indices).

    The indices of an iterable refer to the input rows. `is_kept` marks the input rows that are in `sample`.
    """
    try:
        splits = _list_user_splits(splitter, sample, is_kept, labels)
    except (ValueError, TypeError, IndexError) as error:
        raise DataError(f"cv cannot split these rows: {error}") from error
    _check_user_splits(splits, sample)
    is_trained_on = np.zeros(len(sample), bool)
    for train_indices, _ in splits[:DEFAULT_FOLD_COUNT]:
        is_trained_on[train_indices] = True
    requires_refit = not is_trained_on.all()
    if requires_refit:  # the first fold's model is used until the refit ends, so it gets the most training rows
        splits.sort(key=lambda split: -len(split[0]))
    return Folds(tuple(splits), f"{len(splits)} given splits", allows_refit=True, requires_refit=requires_refit)


def can_validate(sample: Sample) -> bool:
    """Return whether `sample` can be split by its groups or time with few validation classes absent from training."""
    if sample.time is None:
        splits = make_cross_fit_splits(sample, DEFAULT_FOLD_COUNT)
    else:
        min_fraction = _compute_min_validation_fraction(sample, fold_budget=np.inf, averages_classes=True)
        splits = _make_time_splits(sample, TIME_FOLD_COUNT, min_fraction)
    if not splits:
        return False
    train_splits, validation_splits = zip(*splits, strict=True)
    for indices in (*train_splits, np.concatenate(validation_splits)):
        if not np.ptp(sample.y[indices], axis=0).any():
            return False
    if not isinstance(sample.loss, Softmax):
        return True
    has_unseen_class = [
        sample.y[validation_indices] @ ~sample.y[train_indices].any(axis=0)
        for train_indices, validation_indices in splits
    ]
    return bool(np.concatenate(has_unseen_class).mean() <= MAX_UNSEEN_CLASS_FRACTION)


def _describe_split_keys(sample: Sample) -> str:
    """Return a suffix such as " by time and group", or "" if the rows are shuffled freely."""
    keys = [key for key, values in (("time", sample.time), ("group", sample.groups)) if values is not None]
    return f" by {' and '.join(keys)}" if keys else ""


def _compute_min_validation_fraction(sample: Sample, fold_budget: float, averages_classes: bool) -> float:
    """Return the fraction of rows that contains enough of the rarest class, capped by the time to predict them."""
    rare_row_count = count_class_rows(sample.y, sample.loss).min()
    if sample.loss.is_classification and np.isfinite(fold_budget) and not averages_classes:
        # The metric weights all rows equally, so pool the minority classes instead of sizing folds for the rarest.
        rare_row_count = len(sample) - np.bincount(sample.encode_classes().astype(np.int32)).max()
    return float(min(1, SUFFICIENT_RARE_CLASS_ROWS / max(rare_row_count, 1), PREDICTION_SPEEDUP * fold_budget))


def _should_use_full_kfold(row_count: int, fold_budget: float) -> bool:
    if row_count < MAX_SMALL_TABLE_ROWS:
        return True
    return fold_budget >= DEFAULT_FOLD_COUNT and row_count < 2 * SUFFICIENT_VALIDATION_ROWS


def _compute_repeat_count(row_count: int, fold_budget: float) -> int:
    """Return the number of k-fold repeats. A long search on few rows would overfit a single partition."""
    if not np.isfinite(fold_budget):
        return 1
    repeat_budget = (fold_budget / REPEAT_COST) ** 0.5
    sufficient_repeat_count = SUFFICIENT_VALIDATION_ROWS / row_count
    return int(np.clip(min(repeat_budget, sufficient_repeat_count), 1, MAX_REPEAT_COUNT))


def _make_repeated_kfold_splits(sample: Sample, repeat_count: int) -> list[Split]:
    splits: list[Split] = []
    for repeat_index in range(repeat_count):
        splits += make_cross_fit_splits(replace(sample, seed=sample.seed + repeat_index), DEFAULT_FOLD_COUNT)
    return splits


def _make_partial_kfold_splits(sample: Sample, fold_budget: float, min_fraction: float) -> list[Split]:
    """Return the first few splits of a k-fold with about 10 partitions, so that each model trains on most rows."""
    row_count = len(sample)
    # Under a very short budget, predicting a fold must not take longer than fitting its subsample.
    max_fold_rows = int(np.clip(row_count * fold_budget / 8, SUFFICIENT_VALIDATION_ROWS, MAX_FOLD_ROWS))
    partition_count = int(np.clip(row_count // MIN_FOLD_ROWS, DEFAULT_FOLD_COUNT, MAX_PARTITION_COUNT))
    partition_count = max(partition_count, row_count // max_fold_rows)
    sufficient_fold_count = np.ceil(SUFFICIENT_VALIDATION_ROWS * partition_count / row_count)
    fold_count = int(np.clip(min(fold_budget, sufficient_fold_count), 1, DEFAULT_FOLD_COUNT))
    if fold_count / partition_count < min_fraction:
        fold_count = max(fold_count, int(np.ceil(DEFAULT_FOLD_COUNT * min_fraction)))
        partition_count = int(fold_count / min_fraction)

    partitions = assign_folds(sample, partition_count)
    if sample.loss.is_classification:
        classes = sample.encode_classes().astype(np.int32)
        is_in_first_partition = partitions == 0
        trained_class_count = np.count_nonzero(np.bincount(classes[~is_in_first_partition]))
        if trained_class_count < np.count_nonzero(np.bincount(classes)):  # a second fold trains on the absent class
            fold_count = max(fold_count, 2)
        if not np.ptp(classes[is_in_first_partition]):  # a metric needs two classes
            fold_count = partition_count
    return masks_to_splits((partitions != index, partitions == index) for index in range(fold_count))


def _make_time_splits(sample: Sample, period_count: int, min_fraction: float) -> list[Split]:
    """Return expanding-window splits. With groups, a period is predicted from the earlier rows of other groups."""
    max_training_fraction = TIME_TRAINING_FRACTION if period_count > 1 else TIME_HOLDOUT_TRAINING_FRACTION
    training_fraction = min(max_training_fraction, max(1 - min_fraction, MIN_TIME_TRAINING_FRACTION))
    masks = split_periods(np.asarray(sample.time), period_count, training_fraction)
    if (groups := sample.groups) is not None:
        partitions = assign_folds(sample, TIME_FOLD_COUNT)
        for index, (is_earlier, is_in_period) in enumerate(masks):
            is_new_group = ~np.isin(groups, groups[is_earlier])
            is_validated = is_in_period & ((partitions == index % TIME_FOLD_COUNT) | is_new_group)
            masks[index] = is_earlier & ~np.isin(groups, groups[is_validated]), is_validated
    return masks_to_splits(masks)


def _list_user_splits(splitter: Any, sample: Sample, is_kept: np.ndarray, labels: np.ndarray) -> list[Split]:
    if hasattr(splitter, "split"):
        keywords = {} if sample.groups is None else {"groups": sample.groups}
        pairs = splitter.split(np.zeros((len(sample), 1)), labels, **keywords)
        return [(np.asarray(train), np.asarray(validation)) for train, validation in pairs]

    sample_indices = np.cumsum(is_kept) - 1

    def convert_indices(user_indices: Any) -> np.ndarray:
        indices = np.asarray(user_indices)
        return sample_indices[indices][is_kept[indices]]

    return [(convert_indices(train), convert_indices(validation)) for train, validation in splitter]


def _check_user_splits(splits: list[Split], sample: Sample) -> None:
    if not splits or not all(len(train) and len(validation) for train, validation in splits):
        raise DataError("cv must give at least one split, and each split needs training rows and validation rows")
    keys = np.arange(len(sample)) if sample.groups is None else sample.groups
    unit = "row" if sample.groups is None else "group"
    for index, (train_indices, validation_indices) in enumerate(splits):
        if np.isin(keys[validation_indices], keys[train_indices]).any():
            raise DataError(f"split {index} of cv has the same {unit} in both its training and validation rows")
        if sample.time is not None and sample.time[train_indices].max() > sample.time[validation_indices].min():
            raise DataError(f"split {index} of cv has training rows that are later than its validation rows")
