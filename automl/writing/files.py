"""Opening a file for writing without exposing partial content or widening its permissions."""

import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

DESCRIPTOR_PATH = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")


def is_stream(path: Path) -> bool:
    """Return whether `path` is a FIFO, a device or an open file descriptor, none of which may be replaced."""
    is_special_file = path.exists() and not path.is_file() and not path.is_dir()
    return is_special_file or DESCRIPTOR_PATH.fullmatch(str(path)) is not None


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path`, with the same permissions, if the block succeeds.

    A stream is written directly, so the caller must not seek.
    """
    if is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    path = path.resolve()
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:12]}.tmp")
    is_replacement = path.is_file()
    initial_mode = path.stat().st_mode & stat.S_IRWXU if is_replacement else 0o666
    try:
        with open(temporary_path, "xb", opener=partial(os.open, mode=initial_mode)) as file:
            if is_replacement:
                _copy_permissions(path, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the owner, group, mode and ACL. If the group cannot be assigned, no group gets access."""
    expected = source.stat()
    actual = destination.stat()
    if (actual.st_uid, actual.st_gid) != (expected.st_uid, expected.st_gid):
        with suppress(OSError):  # a group's members may assign the group, but only root may assign the owner
            os.chown(destination, -1, expected.st_gid)
            os.chown(destination, expected.st_uid, -1)
    with suppress(PermissionError):  # FAT and some network mounts have fixed modes
        if destination.stat().st_gid == expected.st_gid:
            shutil.copystat(source, destination)
        else:
            destination.chmod(stat.S_IMODE(expected.st_mode) & ~stat.S_IRWXG)
