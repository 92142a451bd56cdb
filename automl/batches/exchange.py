"""Sharing anchors between jobs on many machines, without a shared writable SQLite file.

Each job works on a private copy of the store's snapshot, and merges into it the runs that ended after the snapshot.
It exports its own run to a new run file. Every shared file is written atomically and never modified in place.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from anchors import Store, StoreError
from automl.batches.results import RESULT_FILENAME
from automl.errors import warn
from automl.writing.files import write_atomically

SNAPSHOT_FILENAME = ".snapshot.db"
RUN_FILE_PREFIX = "anchors-"
RUN_ID_GLOB = "[0-9a-f]" * 12


def publish_snapshot(store: Store, output_directory: Path) -> None:
    try:
        with tempfile.TemporaryDirectory(prefix="automl-") as directory:
            local_path = Path(directory, "anchors.db")
            store.write_snapshot(local_path)
            _copy_atomically(local_path, output_directory / SNAPSHOT_FILENAME)
    except StoreError as error:
        warn(f"{error}. The jobs start without its anchors.")


@contextmanager
def open_job_store(output_directory: Path, job_name: str) -> Iterator[Store]:
    """Yield a private store. On exit, even after an error, export its new runs to the job's directory."""
    with tempfile.TemporaryDirectory(prefix="automl-") as directory:
        store = _create_private_store(Path(directory, "anchors.db"), output_directory)
        initial_run_ids = _list_run_ids(store)
        try:
            yield store
        finally:
            export_path = Path(directory, "export.db")
            for run_id in _list_run_ids(store) - initial_run_ids:
                Store(export_path).merge(store, run=run_id)
                _copy_atomically(export_path, output_directory / job_name / f"{RUN_FILE_PREFIX}{run_id}.db")


def collect_run_files(output_directory: Path, store: Store) -> None:
    """Merge the jobs' run files into `store` and delete them. A file that cannot be merged is kept."""
    for path in _list_run_files(output_directory):
        if store.path is None or _try_merge(path, store):
            path.unlink(missing_ok=True)
    (output_directory / SNAPSHOT_FILENAME).unlink(missing_ok=True)


def _create_private_store(path: Path, output_directory: Path) -> Store:
    """Return a store at `path` that holds the snapshot and the run files."""
    store = Store(path)
    snapshot_path = output_directory / SNAPSHOT_FILENAME
    with suppress(FileNotFoundError):
        shutil.copyfile(snapshot_path, path)
    try:
        snapshot_run_ids = _list_run_ids(store)
    except StoreError as error:
        warn(f"{error}. The job starts without the snapshot.")
        path.unlink()
        snapshot_run_ids = set()
    has_new_runs = False
    for run_file in _list_run_files(output_directory):
        if run_file.stem.removeprefix(RUN_FILE_PREFIX) not in snapshot_run_ids and _try_merge(run_file, store):
            has_new_runs = True
    if has_new_runs:
        _copy_atomically(path, snapshot_path)  # later jobs then need not repeat the merges
    return store


def _list_run_files(output_directory: Path) -> list[Path]:
    """Return the run files that jobs wrote. The caller may delete them, so a user's own store must never match."""
    paths = output_directory.glob(f"*/{RUN_FILE_PREFIX}{RUN_ID_GLOB}.db")
    return sorted(path for path in paths if path.with_name(RESULT_FILENAME).exists())


def _list_run_ids(store: Store) -> set[str]:
    return set(store.query("SELECT id FROM runs")["id"])


def _try_merge(path: Path, store: Store) -> bool:
    try:
        store.merge(path)
    except StoreError as error:
        if path.exists():  # otherwise another process has just collected it
            warn(f"{path} was skipped: {error}")
        return False
    return True


def _copy_atomically(source_path: Path, destination_path: Path) -> None:
    with source_path.open("rb") as source, write_atomically(destination_path) as destination:
        shutil.copyfileobj(source, destination)
