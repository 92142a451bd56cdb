"""Compiling functions with Numba, once per installation."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

try:
    from numba import njit
except ModuleNotFoundError as error:
    raise ImportError('discovered programs need `pip install ".[discover]"`, in a clone of anchor-automl') from error


def compile_function(function: Callable[..., Any], cache: bool = True) -> Any:
    """Return `function` compiled without reference counting, which would dominate its run time.

    The function therefore cannot allocate arrays.
    """
    if cache:
        # Numba invalidates its cache only if the function's own file changes, although the machine code includes
        # its callees. The function's name therefore includes digests of the source directories.
        function.__qualname__ += _hash_source_files(Path(__file__).parent)
        function.__qualname__ += _hash_source_files(Path(function.__code__.co_filename).parent)
    return njit(function, cache=cache, error_model="numpy", _nrt=False)  # type: ignore[call-overload]


@functools.cache
def _hash_source_files(directory: Path) -> str:
    source = b"".join(path.read_bytes() for path in sorted(directory.glob("*.py")))
    return hashlib.sha256(source).hexdigest()[:6]
