"""The anchor store: a SQLite database of evaluated pipelines, from which later searches warm-start."""

from anchors.database import StoreError
from anchors.records import ANCHOR_ORIGIN_PREFIX, MetaFeatures, MutationEffect, Result, Run, RunStatus, State, Trial
from anchors.store import SHIPPED, Store

__all__ = [
    "ANCHOR_ORIGIN_PREFIX",
    "SHIPPED",
    "MetaFeatures",
    "MutationEffect",
    "Result",
    "Run",
    "RunStatus",
    "State",
    "Store",
    "StoreError",
    "Trial",
]
