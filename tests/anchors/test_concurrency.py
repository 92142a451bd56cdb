"""Several processes that use one store at the same time. Each script gets the store's path as its argument."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from anchors import Store

pytestmark = pytest.mark.slow

# The scripts import sqlite_utils before they fork, so that it is imported only once.
CONCURRENT_WRITERS_SCRIPT = """
import multiprocessing, sys, sqlite_utils
from anchors import Store
from tests.stores import record_scores

def write_and_read(_):
    store = Store(sys.argv[1])
    for _ in range(2):
        record_scores(store, [0.1, 0.2])
        store.runs()

with multiprocessing.get_context("fork").Pool(16) as pool:
    pool.map(write_and_read, range(16), chunksize=1)
"""

# Writers with an even index run until they are killed. The script prints each writer's count of committed trials.
KILLED_WRITERS_SCRIPT = """
import itertools, multiprocessing, random, sys, time, sqlite_utils
from anchors import Store
from tests.stores import make_run, make_trial

def write_trials(index):
    run = make_run(id=str(index))
    for number in range(10) if index % 2 else itertools.count():
        Store(sys.argv[1]).record_run(run, [make_trial(number, score=0.5)], timeout=600)
        committed_counts[index] += 1
        time.sleep(0.002)

committed_counts = multiprocessing.RawArray("i", 8)
rng = random.Random(0)
writers = [multiprocessing.get_context("fork").Process(target=write_trials, args=[index]) for index in range(8)]
for writer in writers:
    writer.start()
for writer in writers[::2]:
    time.sleep(rng.uniform(0.05, 0.2))
    writer.kill()
for writer in writers:
    writer.join()
print(*committed_counts)
"""

# The VFS unix-none disables SQLite's locks, like a network file system that does not propagate them.
NO_SQLITE_LOCKS_SCRIPT = """
import multiprocessing, sqlite3, sys, warnings, sqlite_utils
from anchors import Store, locking
from tests.stores import make_run

original_connect = sqlite3.connect

def connect_without_locks(path, **options):
    if "/" not in str(path):
        return original_connect(path, **options)
    uri = path if options.get("uri") else f"file:{path}?"
    return original_connect(f"{uri}&vfs=unix-none", **options | {"uri": True})

def write_and_read(_):
    warnings.simplefilter("error")
    store = Store(sys.argv[1])
    for _ in range(15):
        store.record_run(make_run(), [])
        store.runs()

sqlite3.connect = connect_without_locks
locking.is_on_network_file_system = lambda directory: True
with multiprocessing.get_context("fork").Pool(4) as pool:
    pool.map(write_and_read, range(4), chunksize=1)
"""


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "anchors.db", shipped=False)


def run_script(script, store):
    return subprocess.check_output([sys.executable, "-W", "ignore", "-c", script, store.path], text=True)


def assert_integrity(store):
    with closing(sqlite3.connect(store.path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_concurrent_writers_to_a_new_file_lose_no_trial(store):
    run_script(CONCURRENT_WRITERS_SCRIPT, store)
    assert store.runs()["trials"].tolist() == [2] * 32


def test_killed_writers_lose_no_committed_trial(store):
    committed_counts = [int(count) for count in run_script(KILLED_WRITERS_SCRIPT, store).split()]
    stored_counts = dict(store.runs()[["run", "trials"]].values)
    assert committed_counts[1::2] == [10] * 4
    for index, committed_count in enumerate(committed_counts):
        # A writer may be killed after its commit and before it increments its count.
        assert stored_counts.get(str(index), 0) in (committed_count, committed_count + 1)
    assert_integrity(store)


def test_lock_file_protects_a_store_on_a_network_file_system(store):
    run_script(NO_SQLITE_LOCKS_SCRIPT, store)
    assert_integrity(store)
    assert len(store.runs()) == 60
