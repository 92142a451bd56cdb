"""A SQLite cache of pretrained encoders' features, in a file that only its owner can read."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from automl.data.media import get_item_signature
from automl.errors import warn

MAX_BYTES = 2 << 30  # the oldest features are evicted when the cache exceeds this size
LOCK_TIMEOUT_SECONDS = 0.2
FILENAME = "features-2.db"
OBSOLETE_FILENAME = "features-1.db"  # may hold features that were computed without the tokenizer's files


class FeatureCache:
    """The on-disk cache, in `$AUTOML_CACHE` or the user's cache directory. `AUTOML_CACHE=off` disables it."""

    def __init__(self) -> None:
        setting = os.environ.get("AUTOML_CACHE") or user_cache_path("anchor-automl", appauthor=False)
        self.path = None if str(setting).lower() == "off" else Path(setting).expanduser() / FILENAME

    def read_features(self, identity: str, items: Sequence[Any]) -> dict[int, np.ndarray]:
        """Return the features of the cached items, by index in `items`."""
        features = {}
        for connection in self._open_connection():
            with self._disable_on_error():
                for index, item in enumerate(items):
                    key = _compute_key(identity, item)
                    for (blob,) in connection.execute("SELECT row FROM features WHERE key = ?", [key]):
                        features[index] = np.frombuffer(blob, np.float16)
        return features

    def write_features(self, identity: str, items: Sequence[Any], features: np.ndarray) -> None:
        for connection in self._open_connection():
            with self._disable_on_error(), connection:
                readable_entries = (
                    (item, row) for item, row in zip(items, features, strict=True) if not np.isnan(row[0])
                )
                rows = [(_compute_key(identity, item), row.tobytes()) for item, row in readable_entries]
                connection.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)
                connection.execute(
                    """DELETE FROM features WHERE rowid <= (
                           SELECT 0.8 * (SELECT min(rowid) FROM features) + 0.2 * (SELECT max(rowid) FROM features)
                           FROM pragma_page_count, pragma_freelist_count, pragma_page_size
                           WHERE (page_count - freelist_count) * page_size > ?)""",
                    [MAX_BYTES],
                )

    def _open_connection(self) -> Iterator[sqlite3.Connection]:
        """Yield one connection, or none if the cache is disabled or unusable."""
        if self.path:
            with self._disable_on_error():
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                self.path.touch(0o600)
                self.path.with_name(OBSOLETE_FILENAME).unlink(missing_ok=True)
                with closing(sqlite3.connect(self.path, timeout=LOCK_TIMEOUT_SECONDS)) as connection:
                    connection.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, row BLOB NOT NULL)")
                    yield connection

    @contextmanager
    def _disable_on_error(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                warn(f"the feature cache {self.path} cannot be used ({error}). The fit continues without it.")
                self.path = None


def _compute_key(identity: str, item: Any) -> bytes:
    digest = hashlib.sha256(identity.encode() + get_item_signature(item))
    if isinstance(item, Path):  # ctime changes on every write, even one that preserves the size and mtime
        digest.update(repr((item, item.stat().st_mtime_ns, item.stat().st_ctime_ns)).encode(errors="replace"))
    return digest.digest()[:20]
