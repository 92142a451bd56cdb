"""LightGBM without its scikit-learn and pandas support, whose imports would double a worker's startup time."""

import sys
import threading
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any


def _import_private_copy() -> ModuleType:
    """Import LightGBM and remove it from `sys.modules`, so that a later import gets the complete package."""
    thread_id = threading.get_ident()

    def block_import(name: str, *_: object) -> None:
        if name in ("sklearn", "pandas") and threading.get_ident() == thread_id:
            raise ModuleNotFoundError(name)

    import_blocker: Any = SimpleNamespace(find_spec=block_import)
    sys.meta_path = [import_blocker, *sys.meta_path]
    try:
        return import_module("lightgbm")
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not import_blocker]
        for name in [name for name in list(sys.modules) if name.partition(".")[0] == "lightgbm"]:
            del sys.modules[name]


try:
    _is_import_cheap = "lightgbm" in sys.modules or "sklearn" in sys.modules
    lightgbm: Any = import_module("lightgbm") if _is_import_cheap else _import_private_copy()
except OSError as error:
    raise ImportError(
        "LightGBM could not be loaded. It needs an OpenMP runtime: `apt-get install libgomp1` on Debian or Ubuntu, "
        f"`dnf install libgomp` on Fedora, `brew install libomp` on macOS. ({error})"
    ) from error
