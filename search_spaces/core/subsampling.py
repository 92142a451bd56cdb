"""Class counts, and subsampling that preserves rare classes."""

import numpy as np

from search_spaces.core.losses import Loss, Softmax

MIN_SAMPLED_CLASS_ROWS = 40  # the minimum row count of a class in a subsample, subject to MAX_RESERVED_FRACTION
MAX_RESERVED_FRACTION = 0.2  # the maximum fraction of a subsample that is reserved for all rare classes together


def encode_classes(y: np.ndarray, loss: Loss) -> np.ndarray:
    """Return a code for each row's class or label combination, or zeros for regression."""
    return y @ np.arange(1, y.shape[1] + 1, dtype=np.float32) if loss.is_classification else np.zeros(len(y))


def count_class_rows(y: np.ndarray, loss: Loss) -> np.ndarray:
    """Return the row count of each class that occurs. Each binary label has two classes, and regression has one."""
    if not loss.is_classification:
        return np.array([len(y)])
    counts = np.count_nonzero(y, axis=0)
    if not isinstance(loss, Softmax):
        counts = np.r_[counts, len(y) - counts]
    return counts[counts > 0]


def compute_subsample_size(y: np.ndarray, loss: Loss, row_count: int, class_row_count: int) -> int:
    """Return the uniform subsample size, at least `row_count`, that contains `class_row_count` rows of each class."""
    min_class_size = int(count_class_rows(y, loss).min())
    return min(len(y), max(row_count, len(y) * class_row_count // min_class_size))


def draw_subsample(
    y: np.ndarray, loss: Loss, row_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return `row_count` random indices that oversample rare classes, and the weight factors that correct for it."""
    order = rng.permutation(len(y))
    classes = encode_classes(y, loss).astype(np.int32)
    class_sizes = np.bincount(classes)
    reserved_count = min(MIN_SAMPLED_CLASS_ROWS, int(MAX_RESERVED_FRACTION * row_count / np.count_nonzero(class_sizes)))
    is_rare = class_sizes * row_count < reserved_count * len(y)
    if not is_rare[classes].any() or row_count >= len(y):
        return order[:row_count], np.ones(min(row_count, len(y)), np.float32)
    is_reserved = np.zeros(len(y), bool)
    shuffled_classes = classes[order]
    for rare_class in np.flatnonzero(is_rare & (class_sizes > 0)):
        is_reserved[np.flatnonzero(shuffled_classes == rare_class)[:reserved_count]] = True
    indices = order[np.sort(np.argsort(~is_reserved, kind="stable")[:row_count])]
    sampled_classes = classes[indices]
    factors = class_sizes[sampled_classes] / np.bincount(sampled_classes)[sampled_classes]
    return indices, (factors * row_count / len(y)).astype(np.float32)
