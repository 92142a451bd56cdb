"""Reading new labeled rows with a model's schema, in order to score the model on them."""

from dataclasses import replace
from typing import Any

import pandas as pd

from automl.data.categories import normalize_category
from automl.data.dataset import Dataset
from automl.data.parsing import parse_dataset
from automl.data.target import Target
from automl.errors import DataError
from automl.inspection.description import ModelMetadata
from automl.io.cells import format_cell
from automl.metrics.resolution import resolve_metric
from automl.metrics.scorer import Scorer
from search_spaces import Task
from search_spaces.table import Table

DEFAULT_METRICS = {
    Task.BINARY: ("roc_auc", "log_loss", "accuracy", "f1"),
    Task.MULTICLASS: ("log_loss", "accuracy", "f1_macro"),
    Task.MULTILABEL: ("log_loss", "f1_micro", "f1_macro"),
    Task.REGRESSION: ("rmse", "mae", "r2"),
}


def load_test_data(description: ModelMetadata, dataset: Any, metrics: list[Any]) -> tuple[Table, list[Scorer]]:
    """Return the encoded rows and a scorer for each metric. The training data's weight column is used if present."""
    target = description.target
    refit_config = description.refit_config
    dataset = dataset if isinstance(dataset, Dataset) else Dataset(dataset)
    target_kinds = {name: kind for name, kind in refit_config.kinds.items() if name in target.names}
    dataset = replace(
        dataset,
        target=dataset.target or list(target.names),
        kinds=None if isinstance(dataset.data, tuple) else target_kinds,
    )
    is_classification = target.task is not Task.REGRESSION
    read_options = description.schema.get_read_options()
    parsed = parse_dataset(dataset, [], is_classification, read_options)
    weight_column = refit_config.roles.get("weights")
    if dataset.weights is None and weight_column and parsed.raw_table.find_column(weight_column):
        parsed = parse_dataset(replace(dataset, weights=weight_column), [], is_classification, read_options)

    labels = parsed.labels[list(target.names)] if set(parsed.labels) == set(target.names) else parsed.labels
    labels = _match_classes(labels, target) if is_classification else _convert_to_floats(labels)
    # The predictions are on the model's target scale, regardless of the scale that each metric implies.
    resolved_metrics = [
        replace(resolve_metric(metric, replace(target, is_log_transformed=False), labels), target=target)
        for metric in metrics
    ]
    table = description.schema.encode(parsed.raw_table)
    return table, [Scorer(metric, target.encode(labels), parsed.weights) for metric in resolved_metrics]


def _match_classes(labels: pd.DataFrame, target: Target) -> pd.DataFrame:
    """Replace each label with the matching training class, since a file may change its type or case."""
    classes_by_text = {normalize_category(format_cell(label)): label for label in target.labels}
    classes_by_text |= {str(format_cell(label)): label for label in target.labels}

    def match_class(label: Any) -> Any:
        text = format_cell(label)
        return classes_by_text.get(text, classes_by_text.get(normalize_category(text), label))

    return labels.map(match_class)


def _convert_to_floats(labels: pd.DataFrame) -> pd.DataFrame:
    try:
        return labels.astype(float)
    except (ValueError, TypeError) as error:
        raise DataError(f"the target of a regression must contain numbers: {error}") from error
