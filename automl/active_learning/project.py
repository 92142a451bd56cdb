"""A labeling project: one SQLite file with a log of queries and answers. Values are JSON, never pickles."""

import json
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np

from automl.errors import AutoMLError

APPLICATION_ID = 0x414E4C42  # "ANLB"
FORMAT_VERSION = 1
LOCK_TIMEOUT_SECONDS = 30
SCHEMA = [
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE added (row INTEGER PRIMARY KEY, cells TEXT NOT NULL)",
    """CREATE TABLE events (number INTEGER PRIMARY KEY, step INTEGER NOT NULL, row INTEGER NOT NULL,
       digest TEXT NOT NULL, kind TEXT NOT NULL, label TEXT, origin TEXT, undone INTEGER NOT NULL DEFAULT 0)""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
]


class Event(StrEnum):
    ASKED = "asked"
    AUDITED = "audited"  # queried at random, for the test set
    LABELED = "labelled"
    SKIPPED = "skipped"


@dataclass
class ProjectState:
    """The result of replaying the log. A row is an index in the pool, or negative if it was added later."""

    labels: dict[int, Any] = field(default_factory=dict)  # in the order of first insertion
    pending: dict[int, None] = field(default_factory=dict)
    skipped: set[int] = field(default_factory=set)
    audit_rows: set[int] = field(default_factory=set)
    digests: dict[int, str] = field(default_factory=dict)  # the digest of each row that has been queried or answered

    @property
    def training_labels(self) -> dict[int, Any]:
        return {row: label for row, label in self.labels.items() if row not in self.audit_rows}

    def find_unqueried_rows(self, row_count: int) -> np.ndarray:
        """Return a mask of the pool's rows that have been neither queried nor answered."""
        is_unqueried = np.ones(row_count, bool)
        is_unqueried[[row for row in (*self.digests, *self.labels) if row >= 0]] = False
        return is_unqueried

    def apply_event(self, row: int, digest: str, kind: str, label: str | None) -> None:
        self.digests[row] = digest
        self.pending.pop(row, None)
        self.skipped.discard(row)
        if kind == Event.LABELED:
            self.labels[row] = json.loads(str(label))
        elif kind == Event.SKIPPED:
            self.labels.pop(row, None)
            self.skipped.add(row)
        else:
            self.pending[row] = None
            if kind == Event.AUDITED:
                self.audit_rows.add(row)


class Project:
    """A project database that threads and processes may share. If `path` is None, it is in memory."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.lock = threading.RLock()
        with self._translate_errors():
            self.connection = sqlite3.connect(
                path or ":memory:", timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
            )
        weakref.finalize(self, self.connection.close)
        with self.open_transaction():
            application_id, version, table_count = self.connection.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if table_count and application_id != APPLICATION_ID:
                raise AutoMLError(f"{path} is a database, but not a labeling project")
            if version > FORMAT_VERSION:
                raise AutoMLError(f"{path} is from a newer release (format {version}); upgrade anchor-automl")
            if not table_count:
                for statement in SCHEMA:
                    self.connection.execute(statement)

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Hold the write lock, and commit at the end or roll back on an error. Transactions may be nested."""
        with self.lock, self._translate_errors():
            if self.connection.in_transaction:
                yield
                return
            self.connection.execute("BEGIN IMMEDIATE")
            with self.connection:
                yield

    def read_settings(self) -> dict[str, Any]:
        return {name: json.loads(value) for name, value in self._fetch_rows("SELECT name, value FROM settings")}

    def write_settings(self, **settings: Any) -> None:
        with self.open_transaction():
            rows = [(name, json.dumps(value)) for name, value in settings.items()]
            self.connection.executemany("REPLACE INTO settings VALUES (?, ?)", rows)

    def read_state(self) -> ProjectState:
        state = ProjectState()
        for event in self._fetch_rows("SELECT row, digest, kind, label FROM events WHERE NOT undone ORDER BY number"):
            state.apply_event(*event)
        return state

    def read_answers(self, origin: str) -> dict[int, Any]:
        """Return each row's latest label from `origin`, with None for a skip."""
        rows = self._fetch_rows("SELECT row, label FROM events WHERE origin = ? AND NOT undone ORDER BY number", origin)
        return {row: label and json.loads(label) for row, label in rows}

    def append_events(self, events: Iterable[tuple[int, str, Event, Any]], origin: str | None = None) -> None:
        """Log (row, digest, event, label) tuples as one step, which is undone as a whole."""
        with self.open_transaction():
            [(step,)] = self._fetch_rows("SELECT coalesce(max(number), 0) + 1 FROM events")
            self.connection.executemany(
                "INSERT INTO events (step, row, digest, kind, label, origin) VALUES (?, ?, ?, ?, ?, ?)",
                [(step, *event, None if label is None else json.dumps(label), origin) for *event, label in events],
            )

    def undo_last_answers(self) -> list[int]:
        """Undo the latest step of answers, and return its rows."""
        with self.open_transaction():
            last_step_query = "SELECT max(step) FROM events WHERE kind IN ('labelled', 'skipped') AND NOT undone"
            [(step,)] = self._fetch_rows(last_step_query)
            self.connection.execute("UPDATE events SET undone = 1 WHERE step = ?", [step])
            return [row for (row,) in self._fetch_rows("SELECT row FROM events WHERE step = ?", step)]

    def add_rows(self, rows: Iterable[Mapping[str, Any]]) -> list[int]:
        with self.open_transaction():
            [(first_row,)] = self._fetch_rows("SELECT coalesce(min(row), 0) - 1 FROM added")
            numbered_rows = [(first_row - index, json.dumps(cells)) for index, cells in enumerate(rows)]
            self.connection.executemany("INSERT INTO added VALUES (?, ?)", numbered_rows)
        return [row for row, _ in numbered_rows]

    def read_added_rows(self, offset: int) -> list[dict[str, Any]]:
        """Return the added rows after the first `offset`."""
        rows = self._fetch_rows("SELECT cells FROM added WHERE row < ? ORDER BY row DESC", -offset)
        return [json.loads(cells) for (cells,) in rows]

    def _fetch_rows(self, sql: str, *parameters: Any) -> list[Any]:
        with self.lock, self._translate_errors():
            return self.connection.execute(sql, parameters).fetchall()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise AutoMLError(f"labeling project {self.path}: {error}") from error
