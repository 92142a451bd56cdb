"""Reconstructing the settings of a model's original fit, in order to fit its pipelines on new data."""

from dataclasses import replace
from typing import Any

from automl.data.dataset import Dataset
from automl.errors import DataError
from automl.inspection.description import ModelMetadata
from automl.limits import Limits
from automl.search.options import Options
from search_spaces import SearchSpace


def build_refit_options(description: ModelMetadata, metric: Any, space: SearchSpace | None) -> Options:
    refit_config = description.refit_config
    return Options(
        metric=metric,
        task=description.target.task,
        space=space,
        seed=refit_config.seed,
        schema=description.schema,
        inferred_roles=refit_config.inferred_roles,
        limits=Limits(allow_training_rows=refit_config.allow_training_rows),
    )


def apply_training_roles(description: ModelMetadata, dataset: Dataset) -> Dataset:
    """Return `dataset` with the training data's target, roles and column kinds as defaults."""
    refit_config = description.refit_config
    for role, column in refit_config.roles.items():
        if column is None and getattr(dataset, role) is None:
            raise DataError(f"this model was fitted with {role}: pass them as automl.Dataset(data, {role}=...)")
    defaults: dict[str, Any] = {
        "target": list(description.target.names),
        "positive": _get_positive_class(description),
        **refit_config.roles,
    }
    dataset = replace(dataset, kinds=refit_config.kinds | dict(dataset.kinds or {}))
    return replace(dataset, **{name: value for name, value in defaults.items() if getattr(dataset, name) is None})


def build_estimator_dataset_fields(description: ModelMetadata) -> dict[str, Any]:
    """Return the training `Dataset` fields that cannot be passed to a scikit-learn estimator's `fit`."""
    refit_config = description.refit_config
    return {
        "kinds": {column.name: refit_config.kinds[column.name] for column in description.schema.used_columns},
        "positive": _get_positive_class(description),
        "time": refit_config.roles.get("time"),
    }


def _get_positive_class(description: ModelMetadata) -> Any:
    target = description.target
    return target.labels[target.positive_index] if len(target.labels) == 2 else None
