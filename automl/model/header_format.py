"""A model's `ModelMetadata` as strict JSON with declared keys."""

import json
import math
from collections.abc import Callable
from typing import Any

from anchors import RunStatus, State, Trial
from automl.data.columns import Column, Kind
from automl.data.schema import Schema
from automl.data.target import Target
from automl.inspection.description import ModelMetadata
from automl.inspection.diagnostics import Diagnostics
from automl.search.summary import RefitConfig, Summary
from search_spaces import Genome, Task
from search_spaces.core.state import check_keys

FLOAT_TAG = "$float"  # {"$float": "inf"} encodes a float that strict JSON cannot represent


def _declare_keys(keys: str, **attributes: str) -> dict[str, str]:
    """Return a mapping from header key to attribute name. Each of the space-separated `keys` maps to itself."""
    return {key: key for key in keys.split()} | attributes


# The attribute for each key of each record. The keys are part of the file format, and the attributes are not.
ATTRIBUTES: dict[type, dict[str, str]] = {
    ModelMetadata: _declare_keys(
        "summary target schema weights trials importance", recipe="refit_config", findings="diagnostics"
    ),
    Summary: _declare_keys(
        "metric greater_is_better score margin baseline status interrupted rows class_fractions validation notes "
        "warnings seconds busy_seconds dataset run pruned evolved_features",
        lag="latency_seconds",
        lag_alone="is_single_row_latency",
    ),
    RefitConfig: _declare_keys("metric roles inferred_roles kinds seed allow_training_rows", folds="fold_count"),
    Target: _declare_keys("names task labels dtype", positive="positive_index", log="is_log_transformed"),
    Schema: _declare_keys("columns encoding", sparse="sparse_column_count"),
    Column: _declare_keys(
        "name kind unit day_first year_first max_year timezone ticks_per_second offset knots "
        "levels rare_level_count level_digests digest_salt is_closed allows_working_directory",
        decimal="decimal_separator",
        declared="is_format_fixed",
        blanks="missing_texts",
        form="media_format",
    ),
    Trial: _declare_keys(
        "number genome origin parent state seconds score fold_scores", cause="failure_cause", ended="end_seconds"
    ),
    Diagnostics: _declare_keys("curves", conformity="conformal_calibration", reference="drift_histograms"),
}


def encode_header(value: Any) -> Any:
    """Return a `ModelMetadata`, or any value within one, as strict JSON data."""
    if attributes := ATTRIBUTES.get(type(value)):
        return {key: encode_header(getattr(value, attribute)) for key, attribute in attributes.items()}
    match value:
        case Genome():
            return json.loads(value.to_json())
        case dict():
            return {key: encode_header(entry) for key, entry in value.items()}
        case list() | tuple():
            return [entry if type(entry) is str else encode_header(entry) for entry in value]
        case float() if not math.isfinite(value):
            return {FLOAT_TAG: str(value)}
    return value


def parse_header(text: bytes) -> dict[str, Any]:
    """Return the JSON data in `text`, with its infinities and NaNs as floats."""

    def parse_object(fields: dict[str, Any]) -> Any:
        is_float = len(fields) == 1 and fields.get(FLOAT_TAG) in ("inf", "-inf", "nan")
        return float(fields[FLOAT_TAG]) if is_float else fields

    return json.loads(text, object_hook=parse_object)


def decode_header(fields: dict[str, Any]) -> ModelMetadata:
    """Return the metadata in a parsed header. Raise `ValueError` if a key is missing or unknown."""

    def decode_column(column: dict[str, Any]) -> Column:
        return _decode_record(Column, column, kind=Kind, knots=lambda knots: tuple(map(tuple, knots)))

    def decode_trial(trial: dict[str, Any]) -> Trial:
        return _decode_record(Trial, trial, genome=lambda stages: Genome.from_json(json.dumps(stages)), state=State)

    return _decode_record(
        ModelMetadata,
        fields,
        summary=lambda summary: _decode_record(Summary, summary, status=RunStatus),
        recipe=lambda recipe: _decode_record(RefitConfig, recipe),
        target=lambda target: _decode_record(Target, target, task=Task),
        schema=lambda schema: _decode_record(
            Schema, schema, columns=lambda columns: tuple(map(decode_column, columns))
        ),
        weights=lambda weights: {int(number): weight for number, weight in weights.items()},
        trials=lambda trials: tuple(map(decode_trial, trials)),
        findings=lambda findings: _decode_record(Diagnostics, findings, reference=list),
    )


def _decode_record[Record](
    record_class: type[Record], fields: dict[str, Any], **decoders: Callable[..., Any]
) -> Record:
    attributes = ATTRIBUTES[record_class]
    check_keys(fields, attributes, f"the header's {record_class.__name__.lower()}")
    values = {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}
    values |= {key: decode(values[key]) for key, decode in decoders.items()}
    return record_class(**{attributes[key]: value for key, value in values.items()})
