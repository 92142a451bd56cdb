"""Reading and validating a TOML jobs file."""

import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

from anchors import Store
from automl.arguments import as_task, check_fit_arguments
from automl.batches.jobs import DATASET_KEYS, FIT_KEYS, Job, KeyTypes
from automl.batches.results import SUMMARY_FILENAME
from automl.errors import AutoMLError, format_values, suggest_alternative

JOB_NAME_PATTERN = re.compile(r"\w([\w .+-]{0,98}\w)?")
TOP_LEVEL_KEYS: KeyTypes = {"defaults": (dict,), "jobs": (list,)}
SETTING_KEYS: KeyTypes = {"dataset": (str,), **DATASET_KEYS, **FIT_KEYS}
DEFAULTS_KEYS: KeyTypes = {**SETTING_KEYS, "store": (str,)}
JOB_KEYS: KeyTypes = {"name": (str,), **SETTING_KEYS}
LIMITS_KEYS: KeyTypes = {"memory": (str, int), "predict_ms": (int, float), "allow_training_rows": (bool,)}
TOML_TYPE_NAMES = {
    str: "a string",
    int: "an integer",
    float: "a float",
    bool: "a boolean",
    list: "an array",
    dict: "a table",
}


def read_jobs_file(path: Path) -> tuple[list[Job], Store]:
    """Return the jobs and the store that they share. Raise `AutoMLError` if the file is invalid."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise AutoMLError(f"{path} cannot be read as TOML: {error}") from error
    _validate_table(document, TOP_LEVEL_KEYS, path.name)
    defaults = document.get("defaults", {})
    _validate_table(defaults, DEFAULTS_KEYS, "[defaults]")
    store_setting = defaults.pop("store", "default")
    entries = document.get("jobs")
    if not entries or not all(isinstance(entry, dict) for entry in entries):
        raise AutoMLError(f"{path.name} has no [[jobs]]; add an entry with a name and a dataset")
    base_directory = path.absolute().parent.resolve()
    jobs = [
        _parse_job(entry, number=number, defaults=defaults, base_directory=base_directory)
        for number, entry in enumerate(entries, start=1)
    ]
    name_counts = Counter(job.name.casefold() for job in jobs)  # some file systems are case-insensitive
    if duplicate_names := dict.fromkeys(job.name for job in jobs if name_counts[job.name.casefold()] > 1):
        raise AutoMLError(
            f"duplicate job names: {format_values(duplicate_names)}. Names must be unique, ignoring case."
        )
    return jobs, _parse_store(store_setting, base_directory)


def _parse_store(setting: str, base_directory: Path) -> Store:
    match setting.lower():
        case "default":
            return Store()
        case "none":
            return Store(None)
    return Store(base_directory / Path(setting).expanduser())


def _parse_job(entry: dict[str, Any], *, number: int, defaults: dict[str, Any], base_directory: Path) -> Job:
    location = f"job {number} ({entry['name']!r})" if "name" in entry else f"job {number}"
    if "store" in entry:
        raise AutoMLError(f"{location} has the key 'store'. All jobs share one store, so move it to [defaults].")
    _validate_table(entry, JOB_KEYS, location)
    settings = defaults | entry
    for key in ("name", "dataset"):
        if key not in settings:
            raise AutoMLError(f"{location} lacks the required key {key!r}")
    name = settings.pop("name")
    if not JOB_NAME_PATTERN.fullmatch(name) or name.casefold() == SUMMARY_FILENAME:
        raise AutoMLError(
            f"the name of {location} cannot be used for its output directory. "
            f"Use up to 100 letters and digits, with _ - + . or spaces between them, and not {SUMMARY_FILENAME!r}."
        )
    _validate_table(settings.get("limits", {}), LIMITS_KEYS, f"the limits of {location}")
    job = Job(name, settings, str(base_directory))
    try:  # each of these calls raises on an invalid value
        job.build_fit_arguments()
        job.compute_cache_key()
        as_task(settings.get("task"))
        check_fit_arguments(job.time_budget, settings.get("max_trials"), job.n_jobs, settings.get("seed", 0))
    except (ValueError, TypeError) as error:
        raise AutoMLError(f"{location}: {error}") from error
    return job


def _validate_table(table: dict[str, Any], key_types: KeyTypes, location: str) -> None:
    for key, value in table.items():
        if key not in key_types:
            raise AutoMLError(f"{location} has the unknown key {key!r}. {suggest_alternative(key, key_types)}")
        if type(value) not in key_types[key]:
            expected = " or ".join(TOML_TYPE_NAMES[value_type] for value_type in key_types[key])
            raise AutoMLError(f"{key} in {location} must be {expected}, not {value!r}")
