"""The optional dependencies of each modality."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from automl.errors import AutoMLError
from search_spaces import Modality

# The modules that decode the files.
REQUIRED_MODULES = {Modality.IMAGE: ("PIL",), Modality.AUDIO: ("av",), Modality.VIDEO: ("av",)}
ENCODER_MODULES = ("torch", "transformers")
# The modules that give better features.
RECOMMENDED_MODULES = dict.fromkeys(Modality, ENCODER_MODULES) | {Modality.SERIES: ("aeon",)}


def format_install_command(*modalities: Modality) -> str:
    """Return the instruction to install the extras of `modalities`."""
    return f'run `pip install ".[{",".join(modalities)}]"` in a clone of anchor-automl'


def check_extra(modality: Modality, notes: list[str]) -> None:
    """Raise if a required module of `modality` is missing. Add a note to `notes` if a recommended module is missing."""
    instruction = format_install_command(modality)
    if not all(map(find_spec, REQUIRED_MODULES.get(modality, ()))):
        raise AutoMLError(f"to read {modality} columns, {instruction}")
    if not all(map(find_spec, RECOMMENDED_MODULES[modality])):
        notes.append(f"{modality} columns use only basic feature extractors. For better ones, {instruction}")


@contextmanager
def explain_missing_extras(modalities: set[Modality]) -> Iterator[None]:
    """Convert a `ModuleNotFoundError` to an `AutoMLError` that names the extras to install for `modalities`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise AutoMLError(f"this model needs {error.name}: {format_install_command(*sorted(modalities))}") from error
