"""Exceptions, warnings and the formatting of their messages. A message names the parameter, its value and the fix."""

import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches

MAX_LISTED_CHOICES = 30

_collected_warnings: ContextVar[list[str]] = ContextVar("collected_warnings")
_warning_filters_lock = threading.RLock()


class AutoMLError(ValueError):
    """The base class of the errors that the user can fix."""


class DataError(AutoMLError):
    """The data is invalid, or does not match the model."""


class ModelFileError(AutoMLError):
    """A model file cannot be read or written."""


class SearchError(AutoMLError):
    """No pipeline could be fitted."""


class ClusterError(AutoMLError):
    """The Dask cluster is unreachable, or cannot run the tasks."""


class AutoMLWarning(UserWarning):
    """A problem that does not stop the operation."""


def warn(message: str) -> None:
    """Issue an `AutoMLWarning` that is attributed to the first caller outside this package."""
    _collected_warnings.get([]).append(message)
    frame = sys._getframe()
    stack_level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "automl":
        frame = frame.f_back
        stack_level += 1
    warnings.warn(message, AutoMLWarning, stacklevel=stack_level)


@contextmanager
def collect_warnings() -> Iterator[None]:
    """Record the messages that are passed to `warn` within this context."""
    token = _collected_warnings.set([])
    try:
        yield
    finally:
        _collected_warnings.reset(token)


def get_collected_warnings() -> tuple[str, ...]:
    """Return the distinct messages that the enclosing `collect_warnings` has recorded."""
    return tuple(dict.fromkeys(_collected_warnings.get([])))


@contextmanager
def ignore_warnings() -> Iterator[None]:
    """Ignore all warnings. Without the lock, overlapping threads would restore each other's filters."""
    with _warning_filters_lock, warnings.catch_warnings(action="ignore"):
        yield


def format_values(values: Iterable[object], max_count: int = 12) -> str:
    """Return the reprs of up to `max_count` values, followed by the number of omitted ones."""
    reprs = [repr(value) for value in values]
    formatted_values = ", ".join(reprs[:max_count])
    return f"{formatted_values} and {len(reprs) - max_count:,} more" if len(reprs) > max_count else formatted_values


def suggest_alternative(invalid_value: object, choices: Iterable[object]) -> str:
    """Return a sentence that names the choice closest to `invalid_value`, or lists `choices` if none is close."""
    choices_by_text = {str(choice).casefold(): choice for choice in choices}
    if matches := get_close_matches(str(invalid_value).casefold(), choices_by_text, n=1):
        return f"Did you mean {choices_by_text[matches[0]]!r}?"
    return f"The choices are {format_values(choices_by_text.values(), MAX_LISTED_CHOICES)}."
