"""A lock file for stores on network file systems, where other machines may not see SQLite's locks."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

NETWORK_FSTYPES = ("nfs", "lustre", "gpfs", "beegfs", "ceph", "cifs", "smb", "fuse.", "panfs", "wekafs", "afs", "9p")
STALE_LOCK_SECONDS = 300  # the owner of an older lock is assumed to have crashed
POLL_SECONDS = 0.01


@cache
def is_on_network_file_system(directory: Path) -> bool:
    import psutil

    directory = directory.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if directory.is_relative_to(mount.mountpoint)]
    if not mounts:
        return False
    innermost_mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint))
    return innermost_mount.fstype.startswith(NETWORK_FSTYPES)


@contextmanager
def acquire_file_lock(path: Path | None, timeout: float) -> Iterator[None]:
    """Hold the lock file of `path`, if it needs one. Raise `TimeoutError` after `timeout` seconds.

    Readers lock too, since a reader that cannot see a writer's SQLite lock would roll back its journal.
    """
    if path is None or not _needs_lock_file(path):
        yield
        return
    from filelock import SoftFileLock

    # filelock warns that a lease is safer, but acquiring an expired lease takes longer than a fit's `timeout`.
    with warnings.catch_warnings(action="ignore"):
        lock = SoftFileLock(
            f"{path.resolve()}.lock", timeout=timeout, lifetime=STALE_LOCK_SECONDS, poll_interval=POLL_SECONDS
        )
    with lock:
        yield


def _needs_lock_file(path: Path) -> bool:
    is_bundled = path.parent == Path(__file__).parent  # the bundled store is never written
    return not is_bundled and os.access(path.parent, os.W_OK) and is_on_network_file_system(path.parent)
