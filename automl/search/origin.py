"""The origin of a trial's genome."""

from enum import Enum

from anchors import ANCHOR_ORIGIN_PREFIX


class TrialOrigin(Enum):
    """The source of a candidate. Each value is the label that is stored and displayed, or that label's prefix."""

    USER = "given"
    DEFAULT = "default"
    ANCHOR = ANCHOR_ORIGIN_PREFIX  # followed by the dataset's name
    MUTATION = ""  # followed by the mutation's name
    RANDOM = "random"
    PROMOTION = "more rows"
    REFIT = "refit"
    FALLBACK = "fallback"

    @classmethod
    def parse_label(cls, label: str) -> TrialOrigin:
        """Return the origin that a stored label stands for."""
        if label.startswith(ANCHOR_ORIGIN_PREFIX):
            return cls.ANCHOR
        return cls(label) if label in cls else cls.MUTATION

    @property
    def is_initial(self) -> bool:
        """Whether candidates of this origin are known before the search starts."""
        return self in (TrialOrigin.USER, TrialOrigin.DEFAULT, TrialOrigin.ANCHOR)
