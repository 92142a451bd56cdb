"""Row splits that respect groups and time, for cross-validation and for cross-fitting within a fold."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from search_spaces.table import Sample

type Split = tuple[np.ndarray, np.ndarray]  # training indices, validation indices
type SplitMasks = tuple[np.ndarray, np.ndarray]  # training mask, validation mask
MIN_CLASS_FRACTION = 0.2  # the minimum size of a class in a subsample, relative to its size in a balanced one


def assign_folds(sample: Sample, fold_count: int) -> np.ndarray:
    """Return the fold index of each row, stratified by class. The rows of a group are in the same fold."""
    strata = sample.encode_classes()
    groups = None
    if sample.groups is not None:
        groups = np.unique(sample.groups, return_inverse=True)[1]
        strata = np.bincount(groups, strata) / np.bincount(groups)
    permutation = sample.create_rng().permutation(len(strata))
    stratified_order = permutation[np.argsort(strata[permutation], kind="stable")]
    folds = np.empty(len(strata), np.int32)
    folds[stratified_order] = np.arange(len(strata), dtype=np.int32) % fold_count
    return folds if groups is None else folds[groups]


def subsample_rows(sample: Sample, indices: np.ndarray, max_rows: int | None) -> Sample:
    """Return about `max_rows` of the rows at `indices`. Rare classes are oversampled, and the weights correct for that.

    Duplicate rows are merged, so that no split of the result can separate them.
    """
    if (merged_weights := sample.merged_weights) is not None:
        indices = indices[merged_weights[indices] > 0]
        sample = replace(sample, weights=merged_weights / merged_weights[indices].mean(), merged_weights=None)
    if max_rows is None or len(indices) <= max_rows:
        return sample[indices]
    classes = sample.encode_classes()[indices].astype(np.int32)
    class_sizes = np.maximum(np.bincount(classes), 1)
    base_probability = max_rows / len(indices)
    min_class_size = MIN_CLASS_FRACTION * max_rows / len(class_sizes)
    probabilities = np.clip(min_class_size / class_sizes, base_probability, 1).astype(np.float32)[classes]
    is_selected = sample.create_rng().random(len(indices), np.float32) < probabilities
    subsample = sample[indices[is_selected]]
    weight_factors = np.float32(base_probability) / probabilities[is_selected]
    return replace(subsample, weights=subsample.weights * weight_factors)


def split_periods(time: np.ndarray, period_count: int, training_fraction: float) -> list[SplitMasks]:
    """Return up to `period_count` expanding-window splits, latest first.

    The earliest `training_fraction` fraction of the rows is used only for training.
    """
    starts = np.quantile(time, np.linspace(training_fraction, 1, period_count + 1)[:-1], method="higher")
    starts = np.unique(np.maximum(starts, time.min() + 1))
    periods = zip(starts, [*starts[1:], np.inf], strict=True)
    return [(time < start, (start <= time) & (time < end)) for start, end in periods][::-1]


def make_cross_fit_splits(sample: Sample, fold_count: int) -> list[Split]:
    """Return splits that validate each row once. If the rows have times, the earliest rows are never validated."""
    folds = assign_folds(sample, fold_count)
    fold_masks = [(folds != fold, folds == fold) for fold in range(fold_count)]
    if sample.time is None:
        return masks_to_splits(fold_masks)
    period_masks = split_periods(sample.time, fold_count, training_fraction=1 / (fold_count + 1))
    if sample.groups is None:
        return masks_to_splits(period_masks)
    return masks_to_splits(
        (is_before_period & is_outside_fold, is_in_period & is_in_fold)
        for is_before_period, is_in_period in period_masks
        for is_outside_fold, is_in_fold in fold_masks
    )


def masks_to_splits(masks: Iterable[SplitMasks]) -> list[Split]:
    """Convert masks to indices, dropping each split that has no training rows or no validation rows."""
    return [
        (np.flatnonzero(train_mask), np.flatnonzero(validation_mask))
        for train_mask, validation_mask in masks
        if train_mask.any() and validation_mask.any()
    ]
