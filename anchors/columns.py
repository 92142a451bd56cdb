"""The mapping between the fields of the records and the columns of the database."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from anchors.records import MetaFeatures, MutationEffect, Run, Trial

# The column name for each field that is named differently. Only the column names are part of the file format.
COLUMNS_BY_FIELD = {
    "row_count": "rows",
    "column_count": "columns",
    "output_count": "outputs",
    "categorical_fraction": "category_share",
    "max_cardinality": "most_levels",
    "missing_fraction": "blank_share",
    "linear_landmark": "linear_fit",
    "neighbor_landmark": "neighbour_fit",
    "metafeatures": "dataset",
    "fold_count": "folds",
    "excluded_components": "unsuited",
    "feature_name": "trait",
    "gain_confidence": "gain_sureness",
    "log_cost": "cost",
    "cost_confidence": "cost_sureness",
    "failure_probability": "failure",
    "failure_cause": "cause",
    "end_seconds": "ended",
}


def get_column(field_name: str) -> str:
    return COLUMNS_BY_FIELD.get(field_name, field_name)


def to_row(record: MetaFeatures | MutationEffect | Run | Trial, **overrides: Any) -> dict[str, Any]:
    """Return the values of `record` by column. `overrides` adds or replaces columns."""
    return {get_column(name): value for name, value in vars(record).items()} | overrides


def parse_metafeatures(row: Mapping[str, Any]) -> MetaFeatures:
    """Return the record for a `row` of the table `datasets`."""
    return MetaFeatures(**{field.name: row[get_column(field.name)] for field in fields(MetaFeatures)})
