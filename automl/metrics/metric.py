"""The public wrapper for a user's metric function."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Metric:
    """A custom metric.

    Args:
        function: Called as `function(y_true, y_pred)`. If the dataset has weights, it must also accept
            `sample_weight`.
        greater_is_better: Whether a higher score is better. By default this is inferred by scoring perfect and
            shuffled predictions.
        needs_proba: Whether `y_pred` contains probabilities rather than labels or numbers. With two classes it is the
            probability of the positive class; with more, it has one column per class.
    """

    function: Callable[..., float]
    _: KW_ONLY
    greater_is_better: bool | None = None
    needs_proba: bool = False
