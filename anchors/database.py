"""Connections to the store's SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from anchors.locking import acquire_file_lock
from anchors.schema import APPLICATION_ID, MIGRATIONS, migrate_schema

if TYPE_CHECKING:
    from sqlite_utils import Database

LOCK_TIMEOUT_SECONDS = 30.0
READ_ACTIONS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)


class StoreError(Exception):
    """The store cannot be read or written, or a query is invalid."""

    @property
    def is_busy(self) -> bool:
        """Whether the cause is that another process held the store's lock until the timeout."""
        cause = self.__cause__
        return isinstance(cause, TimeoutError) or getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY


@contextmanager
def open_for_writing(path: Path | None, timeout: float = LOCK_TIMEOUT_SECONDS) -> Iterator[Database]:
    """Yield the migrated database inside one transaction. Wait up to `timeout` seconds for other writers."""
    from sqlite_utils import Database  # imports pandas

    if path is None:
        raise StoreError("cannot write to a store with path=None; pass the path of a file")
    with _translate_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            acquire_file_lock(path, timeout),
            closing(sqlite3.connect(path, timeout=timeout, isolation_level=None)) as connection,
        ):
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA secure_delete = ON")  # otherwise deleted rows would remain in free pages
            connection.execute("BEGIN IMMEDIATE")  # a deferred transaction would not wait for the lock
            migrate_schema(connection, _read_schema_version(connection, path))
            yield Database(connection, execute_plugins=False)
            connection.execute("COMMIT")


@contextmanager
def open_for_reading(path: Path | None, timeout: float = LOCK_TIMEOUT_SECONDS) -> Iterator[sqlite3.Connection]:
    """Yield a read-only connection. A missing file reads as empty, and an older schema is migrated in memory."""
    with (
        _translate_errors(path),
        acquire_file_lock(path, timeout),
        closing(sqlite3.connect(":memory:", autocommit=True)) as memory_copy,
    ):
        # With mode=ro, SQLite could not roll back the transaction of a killed writer.
        uri = f"{path.resolve().as_uri()}?mode=rw" if path and path.exists() else ":memory:"
        with closing(sqlite3.connect(uri, timeout=timeout, uri=True)) as connection:
            version = _read_schema_version(connection, path)
            if version < len(MIGRATIONS):
                connection.backup(memory_copy)
                connection = memory_copy
                migrate_schema(connection, version)
            connection.row_factory = sqlite3.Row
            # SQLite reports the first use of `json_each` as a write, so it must precede the read-only authorizer.
            connection.execute("SELECT * FROM json_each('[]')")
            connection.set_authorizer(_authorize_reads)
            yield connection


@contextmanager
def open_snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a temporary copy of the store that has passed an integrity check. It holds no lock on `path`."""
    with closing(sqlite3.connect("")) as snapshot:  # the empty name creates a temporary file
        with open_for_reading(path) as connection:
            connection.backup(snapshot)
            [(check_result,)] = snapshot.execute("PRAGMA quick_check(1)")
        if check_result != "ok":
            raise StoreError(f"anchor store {path} is corrupt: {check_result}")
        yield snapshot


def _authorize_reads(action: int, *_: str | None) -> int:
    return sqlite3.SQLITE_OK if action in READ_ACTIONS else sqlite3.SQLITE_DENY


def _read_schema_version(connection: sqlite3.Connection, path: Path | None) -> int:
    application_id, version, object_count = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application_id != APPLICATION_ID and (object_count or version):
        raise StoreError(f"{path} is a database, but not an anchor store; choose another path")
    if version > len(MIGRATIONS):
        raise StoreError(f"{path} was written by a newer release (schema {version}); upgrade anchor-automl")
    return int(version)


@contextmanager
def _translate_errors(path: Path | None) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError, UnicodeError) as error:
        is_denied = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_AUTH
        reason = "queries are read-only; use a SELECT statement" if is_denied else error
        raise StoreError(f"anchor store {path}: {reason}") from error
