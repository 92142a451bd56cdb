"""The model file: a zip archive of a JSON header, a JSON tree of the predictor, and its arrays and boosters."""

import io
import json
import platform
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from automl.ensemble.predictor import Predictor
from automl.errors import AutoMLWarning, ModelFileError, warn
from automl.inspection.description import ModelMetadata
from automl.model import legacy_format
from automl.model.header_format import decode_header, encode_header, parse_header
from automl.model.predictor_format import CUSTOM_DIRECTORY, PredictorReader, PredictorWriter
from automl.writing.guards import open_output

FORMAT_VERSION = 2
HEADER_MEMBER = "header.json"
PREDICTOR_MEMBER = "predictor.json"
LIBRARIES = ("anchor-automl", "catboost", "lightgbm", "numpy", "scikit-learn", "scipy")


def write_model(path: Path, description: ModelMetadata, predictor: Predictor) -> None:
    header = {"format": FORMAT_VERSION, "versions": _get_versions()} | encode_header(description)
    content = io.BytesIO()  # the zip writer seeks, which a FIFO or a device does not allow
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(HEADER_MEMBER, json.dumps(header, indent=1, allow_nan=False), zipfile.ZIP_DEFLATED)
        tree = PredictorWriter(archive).encode(predictor)
        archive.writestr(PREDICTOR_MEMBER, json.dumps(tree, allow_nan=False), zipfile.ZIP_DEFLATED)
    try:
        with open_output(path) as file:
            file.write(content.getvalue())
    except OSError as error:
        raise ModelFileError(f"{path} cannot be written: {error.strerror}") from error


def read_model(path: Path, trusted: bool, header_only: bool) -> tuple[ModelMetadata, Predictor | None]:
    """Return the metadata in a model file and, unless `header_only`, its validated predictor."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise ModelFileError(f"{path} cannot be read: {error.strerror}") from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            header = parse_header(archive.read(HEADER_MEMBER))
            file_format = header.pop("format")
            versions = header.pop("versions")
            if file_format > FORMAT_VERSION:
                raise ModelFileError(f"{path} is from a newer release (format {file_format}); upgrade anchor-automl")
            description = decode_header(legacy_format.migrate_header(header) if file_format == 1 else header)
            if header_only:
                return description, None
            return description, _read_predictor(
                archive, path, description, file_format=file_format, versions=versions, trusted=trusted
            )
    except ModelFileError, AutoMLWarning:  # the warning filter may be set to raise
        raise
    except Exception as error:  # zipfile and each of its decompressors raise their own exception types
        raise ModelFileError(f"{path} is not a model file, or is damaged ({error})") from error


def _read_predictor(
    archive: zipfile.ZipFile,
    path: Path,
    description: ModelMetadata,
    *,
    file_format: int,
    versions: dict[str, str],
    trusted: bool,
) -> Predictor:
    has_custom_components = any(name.startswith(f"{CUSTOM_DIRECTORY}/") for name in archive.namelist())
    if has_custom_components and not trusted:
        raise ModelFileError(
            f"{path} contains custom components as pickles, and loading those runs code from the file. "
            f"If you trust its source, pass trusted=True (--trusted)."
        )
    try:
        if file_format == 1:
            content = archive.read(legacy_format.PICKLE_MEMBER)
            has_custom_components = legacy_format.has_custom_components(content)
            predictor = legacy_format.load_predictor(content)
        else:
            predictor = PredictorReader(archive, trusted).decode(json.loads(archive.read(PREDICTOR_MEMBER)))
        if has_custom_components:  # a format 2 file can also hold the pickles of a format 1 model that was saved again
            legacy_format.restore_released_attributes()
        _check_predictor(predictor, description, has_custom_components)
    except Exception as error:  # a corrupt tree or pickle can raise anything
        changes = _describe_version_changes(versions)
        version_note = f" It was saved with {changes}." if changes else ""
        raise ModelFileError(
            f"{path} cannot predict ({error!r}).{version_note} To fit it again, "
            f"call automl.load(path, header_only=True).refit(dataset), or run automl refit."
        ) from error
    if has_custom_components and (changes := _describe_version_changes(versions)):
        warn(f"{path} was saved with {changes}, which may change what its custom components predict")
    return predictor


def _check_predictor(predictor: Any, description: ModelMetadata, has_custom_components: bool) -> None:
    """Check that `predictor` matches the header. If it has no media or custom components, also predict one row."""
    if not isinstance(predictor, Predictor) or predictor.pipelines.keys() != description.weights.keys():
        raise ValueError("its ensemble members do not match the header")
    if not has_custom_components and (row := description.schema.build_missing_row()):
        predictor.predict(row)


def _get_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def _describe_version_changes(saved_versions: dict[str, str]) -> str:
    """Return the libraries whose minor version differs from the installed one, as text."""
    installed_versions = _get_versions()
    return ", ".join(
        f"{name} {saved_version} (now {installed_versions.get(name)})"
        for name, saved_version in saved_versions.items()
        if saved_version.split(".")[:2] != installed_versions.get(name, "").split(".")[:2]
    )
