"""Rejecting output paths that would overwrite an input, an anchor store or a labeling project."""

import os
import zipfile
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from anchors import RunStatus, Store
from automl.errors import AutoMLError
from automl.writing.files import is_stream, write_atomically

SQLITE_MAGIC = b"SQLite format 3\0"
PARQUET_SUFFIXES = {".parquet", ".pq"}

type Paths = Iterable[Path | None]  # None stands for an option that was not given


def open_output(path: Path, inputs: Paths = ()) -> AbstractContextManager[BinaryIO]:
    """Check an output path that the user chose, and open it with `write_atomically`."""
    check_outputs([path], inputs)
    return write_atomically(path)


def check_outputs(outputs: Paths, inputs: Paths = ()) -> None:
    """Raise `AutoMLError` if an output would overwrite an input, another output, a database or a media file."""
    paths = [path for path in outputs if path]
    check_distinct(paths, inputs)
    for path in filter(Path.is_file, paths):
        if _is_database(path):
            raise AutoMLError(
                f"Output {path} is a database, such as an anchor store or a labeling project. Choose another path."
            )
        if path.resolve().suffix.lower() in _get_media_suffixes():  # a cell of any input table may refer to it
            raise AutoMLError(f"Output {path} is an existing media file. Choose another path.")


def check_distinct(outputs: Paths, inputs: Paths) -> None:
    """Raise `AutoMLError` if an output is the same file as an input, the default anchor store or another output."""
    files = [path for path in outputs if path and (path.is_file() or not is_stream(path))]
    input_paths = [path.expanduser() for path in dict.fromkeys(inputs) if path]
    if any(path.exists() for path in files):
        input_paths += [file for path in input_paths if path.is_dir() for file in _iter_data_files(path)]
    descriptions = {_get_identity(path): f"an input ({path})" for path in input_paths}
    if default_store := Store().path:
        descriptions[_get_identity(default_store)] = "the default anchor store"
    for path in files:
        identity = _get_identity(path)
        if identity in descriptions:
            raise AutoMLError(f"Output {path} is also {descriptions[identity]}. Choose another path.")
        descriptions[identity] = f"another output ({path})"


def check_writable(path: Path) -> None:
    """Raise `AutoMLError` if `write_atomically` could not write `path`."""
    directory = path.resolve().parent
    is_writable = os.access(path, os.W_OK) if is_stream(path) else directory.is_dir() and os.access(directory, os.W_OK)
    if path.is_dir() or not is_writable:
        raise AutoMLError(f"{path} cannot be written: it is a directory, or its directory is missing or read-only")


def choose_model_path(path: Path, status: RunStatus) -> Path:
    """Return `path`, or the fallback path if a fallback model would replace an existing model."""
    replaces_model = path.is_file() and zipfile.is_zipfile(path)
    return get_fallback_path(path) if status == RunStatus.FALLBACK and replaces_model else path


def get_fallback_path(path: Path) -> Path:
    return path.with_stem(f"{path.stem}.fallback")


def _iter_data_files(directory: Path) -> Iterator[Path]:
    """Yield the files of a directory dataset. Its other files, such as an earlier model, may be overwritten."""
    data_suffixes = {*_get_media_suffixes(), *PARQUET_SUFFIXES, ".txt"}
    for path in chain(directory.glob("*"), directory.glob("*/**/*")):  # a class directory may be a symbolic link
        if path.suffix.lower() in data_suffixes or directory.suffix.lower() in PARQUET_SUFFIXES:
            yield path


def _get_media_suffixes() -> Collection[str]:
    from automl.data.cells import MODALITIES_BY_SUFFIX  # imports pandas

    return MODALITIES_BY_SUFFIX


def _get_identity(path: Path) -> Hashable:
    """Return a key that all paths to a file share, even if the file does not exist yet."""
    if not path.exists():
        return path.resolve()
    file_stat = path.stat()
    return file_stat.st_dev, file_stat.st_ino


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC
