"""The resource limits of a fit, and the size limits of its input."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from automl.errors import AutoMLError, DataError

INPUT_LIMITS = {  # keyed by the unit that an error message names
    "columns": 100_000,
    "sparse columns": 20_000_000,
    "classes": 2_000,
    "targets": 1_000,
    "categories": 5_000_000,
    "characters": 10_000_000,
    "steps": 10_000_000,
    "MB of image": 200,
    "MB of audio": 2_000,
    "MB of video": 20_000,
}
MIN_MEMORY_BYTES = 256 << 20  # the lowest value of `Limits.memory`
DEFAULT_MEMORY_FRACTION = 0.75  # the default limit, as a fraction of the allotted memory
PROCESS_BYTES = 320 << 20  # private memory of a process that fits a small table
TORCH_BYTES = 450 << 20  # the memory that importing and using PyTorch adds
TABLE_COPIES = 8  # peak memory of a fold, in multiples of its encoded rows
BYTES_BY_PREFIX = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
CGROUP_ROOT = Path("/sys/fs/cgroup")
PROCESS_CGROUPS_PATH = Path("/proc/self/cgroup")


@dataclass(frozen=True)
class Limits:
    """Limits on the memory of a fit and on the model that it returns.

    Args:
        memory: The memory of all workers together, in bytes or as text such as "8GB". The default is 75% of the
            memory that the machine, the container or the SLURM job provides.
        predict_ms: The maximum latency of predicting one row, in milliseconds, on the machine that fits the model.
        allow_training_rows: Whether kernel and nearest-neighbor learners may keep exact training rows in the model.
            By default they keep only means of several rows. If true, evolved features may also keep the mean target
            of a group with fewer than three rows.

    Raises:
        AutoMLError: If `memory` is below 256MB, `predict_ms` is not positive, or an argument has the wrong type.
    """

    memory: int | str | None = None
    predict_ms: float | None = None
    allow_training_rows: bool = False

    def __post_init__(self) -> None:
        if self.memory is not None:
            _parse_memory_bytes(self.memory)
        if self.predict_ms is not None and not (isinstance(self.predict_ms, Real) and self.predict_ms > 0):
            raise AutoMLError(f"predict_ms must be a positive number of milliseconds, not {self.predict_ms!r}")
        if not isinstance(self.allow_training_rows, bool):
            raise AutoMLError(f"allow_training_rows must be True or False, not {self.allow_training_rows!r}")

    def get_memory_bytes(self) -> int:
        """Return `memory` in bytes, or its default."""
        if self.memory is None:
            return int(DEFAULT_MEMORY_FRACTION * get_allotted_memory())
        return _parse_memory_bytes(self.memory)


def check_limit(unit: str, count: int, subject: str, advice: str = "") -> None:
    """Raise a `DataError` that names `subject` if its `count` exceeds `INPUT_LIMITS[unit]`."""
    if count > INPUT_LIMITS[unit]:
        raise DataError(f"{subject} has {count:,} {unit}; the limit is {INPUT_LIMITS[unit]:,}. {advice}".strip())


def get_allotted_cores() -> int:
    """Return the number of cores that the CPU affinity, the container's quota and the SLURM allocation allow."""
    from joblib import cpu_count

    core_count = int(cpu_count())
    return min(core_count, int(os.environ.get("SLURM_CPUS_PER_TASK") or core_count))


def get_allotted_memory() -> int:
    """Return the minimum of the machine's memory, the cgroup limits and the SLURM allocation, in bytes."""
    import psutil

    slurm_node_bytes = int(os.environ.get("SLURM_MEM_PER_NODE") or 0) << 20
    slurm_core_bytes = int(os.environ.get("SLURM_MEM_PER_CPU") or 0) << 20
    limits = [psutil.virtual_memory().total, slurm_node_bytes, slurm_core_bytes * get_allotted_cores()]
    return int(min(filter(None, limits + _read_cgroup_memory_limits())))


def estimate_worker_bytes(table_bytes: float, uses_torch: bool = True) -> int:
    """Return the peak memory of a worker whose folds have `table_bytes` of encoded rows."""
    return int(PROCESS_BYTES + (TORCH_BYTES if uses_torch else 0) + TABLE_COPIES * table_bytes)


def count_workers(core_count: int, memory_bytes: int, worker_bytes: int) -> int:
    """Return how many workers of `worker_bytes` fit in `memory_bytes`: at least 1 and at most `core_count`."""
    return max(1, min(core_count, memory_bytes // worker_bytes))


def _read_cgroup_memory_limits() -> list[int]:
    """Return the limits of this process's cgroups and their ancestors, under cgroup v2 and v1."""
    if not PROCESS_CGROUPS_PATH.exists():
        return []
    limits = []
    for line in PROCESS_CGROUPS_PATH.read_text().splitlines():
        process_cgroup = Path(line.split(":", 2)[2].lstrip("/"))
        for cgroup in [process_cgroup, *process_cgroup.parents]:
            for path in (
                CGROUP_ROOT / cgroup / "memory.max",
                CGROUP_ROOT / "memory" / cgroup / "memory.limit_in_bytes",
            ):
                with suppress(OSError, ValueError):  # the file is absent, or contains "max"
                    limits.append(int(path.read_text()))
    return limits


def _parse_memory_bytes(memory: int | str) -> int:
    match = re.fullmatch(r"(?P<amount>\d+(?:\.\d+)?) ?(?P<prefix>[kmgt]?)i?b?", str(memory).strip().lower())
    byte_count = int(float(match["amount"]) * BYTES_BY_PREFIX[match["prefix"]]) if match else 0
    if byte_count < MIN_MEMORY_BYTES:
        raise AutoMLError(f"memory must be 256MB or more, in bytes or as text such as '8GB', not {memory!r}")
    return byte_count
