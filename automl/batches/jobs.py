"""A job: the settings of one fit in a batch."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from automl.data.dataset import Dataset
from automl.limits import Limits
from search_spaces import SearchSpace

type KeyTypes = dict[str, tuple[type, ...]]  # the TOML types that each key accepts

DATASET_KEYS: KeyTypes = {
    "target": (str, list),
    "groups": (str,),
    "time": (str,),
    "weights": (str,),
    "kinds": (dict,),
    "positive": (str, int, float, bool),
    "encoding": (str,),
    "sheet": (str, int),
}
FIT_KEYS: KeyTypes = {
    "metric": (str,),
    "task": (str,),
    "time_budget": (int, float),
    "max_trials": (int,),
    "n_jobs": (int,),
    "space": (list,),
    "cv": (int, str),
    "limits": (dict,),
    "seed": (int,),
    "progress": (bool,),
}
PATH_KEYS = ("dataset", "cv")
DEFAULT_TIME_BUDGET = 60


@dataclass(frozen=True)
class Job:
    name: str
    settings: dict[str, Any]  # the job's entry in the jobs file, merged with the defaults
    base_directory: str  # relative paths in `settings` are resolved against this directory

    @property
    def time_budget(self) -> float | None:
        return self.settings.get("time_budget", None if "max_trials" in self.settings else DEFAULT_TIME_BUDGET)

    @property
    def n_jobs(self) -> int:
        return self.settings.get("n_jobs", 1)

    def get_core_count(self, available_core_count: int) -> int:
        """Return the number of cores that the job uses. As in joblib, `n_jobs=-1` means all of them."""
        requested_core_count = self.n_jobs if self.n_jobs > 0 else available_core_count + 1 + self.n_jobs
        return max(1, min(requested_core_count, available_core_count))

    def get_input_paths(self) -> dict[str, Path]:
        """Return the paths of the dataset and of the validation file, if any, by their keys."""
        return {
            key: self.base_directory / Path(self.settings[key]).expanduser()
            for key in PATH_KEYS
            if isinstance(self.settings.get(key), str)
        }

    def compute_cache_key(self) -> str:
        """Return a hash of the settings and of the size and modification time of each input file."""
        file_signatures = []
        for input_path in self.get_input_paths().values():
            for path in filter(Path.is_file, (input_path, *sorted(input_path.rglob("*")))):
                stat = path.stat()
                file_signatures.append((path.parent.name, path.name, stat.st_size, stat.st_mtime_ns))
        return hashlib.sha256(json.dumps([self.settings, file_signatures], sort_keys=True).encode()).hexdigest()[:16]

    def build_fit_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments for `automl.fit`."""
        settings: dict[str, Any] = self.settings | self.get_input_paths()
        dataset_arguments = {key: value for key, value in settings.items() if key in DATASET_KEYS}
        fit_arguments = {key: value for key, value in settings.items() if key in FIT_KEYS}
        return fit_arguments | {
            "dataset": Dataset(settings["dataset"], name=self.name, **dataset_arguments),
            "time_budget": self.time_budget,
            "limits": Limits(**settings.get("limits", {})),
            "space": SearchSpace().only(*settings["space"]) if "space" in settings else None,
        }
