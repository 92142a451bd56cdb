"""Reading model file format 1, of release 0.1.0, whose fitted part is a pickle of that release's classes.

Everything here describes that release, and does not change when the current classes are renamed.
"""

import io
import pickle
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np

from search_spaces.core.lightgbm_import import lightgbm
from search_spaces.core.losses import Loss
from search_spaces.core.state import TYPES_BY_NAME
from search_spaces.models.mlp import Parameters
from search_spaces.models.trees import Tree, TreeArrays
from search_spaces.space import load_builtin_components
from search_spaces.table import Table

PICKLE_MEMBER = "fitted.pickle"
MLP_EMBEDDING_SCALE = 4  # the factor that release 0.1.0 applied to the stored frequencies and phases
# For each legacy class: its stored type, and a "key=attribute" pair for each key whose legacy attribute name differs.
STORED_TYPES = {
    "search_spaces.pipeline.Pipeline": ("pipeline", ""),
    "search_spaces.losses.Squared": ("squared_loss", ""),
    "search_spaces.losses.Pinball": ("pinball_loss", ""),
    "search_spaces.losses.Poisson": ("poisson_loss", ""),
    "search_spaces.losses.Logistic": ("logistic_loss", ""),
    "search_spaces.losses.Softmax": ("softmax_loss", ""),
    "search_spaces.adapters.Estimator": ("sklearn_estimator", "estimators=fitted"),
    "search_spaces.scaling.Standardise": ("standard_scaler", "center=centre scale=spread sparse_scale=largest"),
    "search_spaces.scaling.StandardiseTarget": ("target_scaler", "center=centre scale=spread"),
    "search_spaces.condensing.Condense": ("stacked_features", ""),
    "search_spaces.condensing.Join": ("embedding_join", ""),
    "search_spaces.distances.Geometry": ("distance_metric", "feature_weights=stretch"),
    "search_spaces.cleaning.blanks.FlagBlanks": ("missing_indicator", ""),
    "search_spaces.cleaning.blanks.Impute": ("imputer", "fill_values=fill"),
    "search_spaces.cleaning.outliers.Clip": ("clipper", ""),
    "search_spaces.cleaning.outliers.Squash": ("asinh_scaler", "center=centre scale=spread is_binary=flags"),
    "search_spaces.cleaning.outliers.Rank": ("quantile_transformer", ""),
    "search_spaces.cleaning.rare.MergeRare": ("rare_category_merger", "codes=recode"),
    "search_spaces.cleaning.screening.Screen": ("univariate_selector", ""),
    "search_spaces.cleaning.suspects.DoubtLabels": ("noisy_label_weighting", ""),
    "search_spaces.cleaning.targets.Reshape": ("target_transformer", "function=shape maximum=most"),
    "search_spaces.cleaning.targets.Rebalance": ("class_rebalancer", "is_binary=binary"),
    "search_spaces.features.aggregates.GroupMeans": ("group_means", "key_columns=keys center=centre offsets=offset"),
    "search_spaces.features.categories.Lookup": ("category_lookup", ""),
    "search_spaces.features.categories.OneHot": ("one_hot_encoder", "is_dense=dense positions=position"),
    "search_spaces.features.categories.Count": ("count_encoder", "counts=count"),
    "search_spaces.features.categories.Ordinal": ("ordinal_encoder", "counts=count"),
    "search_spaces.features.dates.DateParts": ("date_parts", ""),
    "search_spaces.features.importance.Select": (
        "importance_selector",
        "numeric_mask=numbers categorical_mask=categories sparse_mask=sparse",
    ),
    "search_spaces.features.numbers.Arithmetic": ("arithmetic_features", "left_columns=left right_columns=right"),
    "search_spaces.features.numbers.Splines": ("linear_splines", ""),
    "search_spaces.features.numbers.Project": ("pca", "center=centre"),
    "search_spaces.features.target_encoding.CategoryMeans": ("target_encoder", "known_keys=known is_joint=joint"),
    "search_spaces.features.target_encoding.PairMeans": (
        "pair_target_encoder",
        "bin_edges=edges known_keys=known is_joint=joint",
    ),
    "search_spaces.ensembling.averaging.Bag": ("bagging", ""),
    "search_spaces.ensembling.residuals.Residuals": ("residual_boosting", ""),
    "search_spaces.models.boosting.Boosting": ("lightgbm", ""),
    "search_spaces.models.oblivious.Oblivious": ("catboost", ""),
    "search_spaces.models.forest.Forest": ("extra_trees", ""),
    "search_spaces.models.kernels.KernelRidge": ("kernel_ridge", "metric=geometry bandwidth=width centers=points"),
    "search_spaces.models.kernels.Nystroem": ("nystroem", "metric=geometry bandwidth=width centers=points"),
    "search_spaces.models.kernels.Neighbours": (
        "nearest_neighbors",
        "metric=geometry centers=points target_sums=totals neighbor_count=neighbours",
    ),
    "search_spaces.models.linear.Linear": ("linear", "offset=start"),
    "search_spaces.models.margins.Margins": (
        "linear_svm",
        "coefficients=slopes dense_weight=others inverse_temperature=sharpness",
    ),
    "search_spaces.models.margins.Ridge": ("ridge", "coefficients=slopes"),
    "search_spaces.models.network.Network": ("mlp", "embedded_columns=embedded"),
    "search_spaces.models.tabm.TabM": ("tabm", "embedded_columns=embedded"),
    "search_spaces.readers.reading.Read": ("media_features", "encodings=pinned statistics=learned"),
    "search_spaces.readers.ngrams.Words": ("word_ngrams", ""),
    "search_spaces.readers.ngrams.Characters": ("character_ngrams", ""),
    "search_spaces.readers.ngrams.Weigh": ("tfidf", "encodings=pinned statistics=learned"),
    "search_spaces.readers.pretrained.Pooled": (
        "pooled_embeddings",
        "encodings=pinned statistics=learned selection=kept",
    ),
    "search_spaces.readers.weights.Weights": ("pretrained_weights", ""),
    "search_spaces.readers.sentences.Sentences": ("text_encoder", "parameter_count=parameters"),
    "search_spaces.readers.images.Appearance": ("hog_color_features", ""),
    "search_spaces.readers.images.Pictures": ("image_encoder", "parameter_count=parameters is_mirrored=mirrored"),
    "search_spaces.readers.sounds.Spectrum": ("mel_statistics", ""),
    "search_spaces.readers.sounds.Speech": ("whisper_encoder", "parameter_count=parameters"),
    "search_spaces.readers.videos.Movement": ("motion_features", ""),
    "search_spaces.readers.videos.Frames": (
        "video_encoder",
        "parameter_count=parameters is_mirrored=mirrored frame_count=moments",
    ),
    "search_spaces.readers.series.Values": ("series_values", "is_padded=padded"),
    "search_spaces.readers.series.Intervals": ("interval_quantiles", "is_padded=padded"),
    "search_spaces.readers.series.Convolutions": ("minirocket", "is_padded=padded parameters=fitted"),
    "search_spaces.readers.tuning.FineTuned": ("fine_tuned_encoder", "layer_count=layers center=centre scale=spread"),
    "automl.metrics.decision.Decision": ("decision_rule", "class_weights=boost"),
    "automl.model.conformal.Spread": ("residual_scale_model", ""),
    "automl.model.stacking.Stack": ("linear_stack", "coefficients=slopes intercepts=shifts"),
    "automl.model.selection.Blend": (
        "weighted_ensemble",
        "inverse_temperature=sharpness center=centre decision_rule=decision",
    ),
    "automl.model.ensemble.Ensemble": ("predictor", "ensemble=blend thread_count=threads residual_scale_model=spread"),
}
# The current name of each attribute that custom code in a pickle may use.
RELEASED_ATTRIBUTES = {
    (Table, "matrix"): "to_matrix",
    (Loss, "link"): "apply_inverse_link",
    (Loss, "unlink"): "apply_link",
    (Loss, "bounded"): "clip",
    (Loss, "classifies"): "is_classification",
}
# The defaults for the header keys that format 2 added. They reproduce the behavior of release 0.1.0.
SUMMARY_DEFAULTS = {"status": "finished", "interrupted": False, "class_fractions": [], "evolved_features": []}
RECIPE_DEFAULTS = {"inferred_roles": {}, "allow_training_rows": False}
COLUMN_DEFAULTS: dict[str, Any] = {
    "unit": None,
    "year_first": False,
    "max_year": None,
    "timezone": "",
    "ticks_per_second": 0,
    "knots": [],
    "rare_level_count": 0,
    "level_digests": [],
    "digest_salt": "",
    "is_closed": False,
    "allows_working_directory": True,
}


def migrate_header(header: dict[str, Any]) -> dict[str, Any]:
    """Return a format 1 header with the keys of format 2."""
    findings, schema = header["findings"], header["schema"]
    return header | {
        "summary": SUMMARY_DEFAULTS | {"margin": findings["margin"]} | header["summary"],
        "recipe": RECIPE_DEFAULTS | header["recipe"],
        "schema": {"encoding": None} | schema | {"columns": [COLUMN_DEFAULTS | column for column in schema["columns"]]},
        "findings": {key: findings[key] for key in ("curves", "conformity", "reference")},
    }


def has_custom_components(content: bytes) -> bool:
    """Return whether a format 1 pickle contains user-defined code or a scikit-learn estimator."""
    return b"cloudpickle" in content or b"search_spaces.adapters" in content


def load_predictor(content: bytes) -> Any:
    """Return the predictor in a format 1 pickle, as objects of the current classes."""
    load_builtin_components()  # importing the components declares the stored types
    return _MigratingUnpickler(content).load()


def restore_released_attributes() -> None:
    """Add the legacy attributes that a custom component from release 0.1.0 may read when it predicts."""
    for (python_class, legacy_name), name in RELEASED_ATTRIBUTES.items():
        setattr(python_class, legacy_name, property(attrgetter(name)))


class _Record:
    """A placeholder for an object of another library, whose pickled form changes between its releases."""

    def __init__(self, *arguments: Any) -> None: ...

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.state = state

    def __getstate__(self) -> dict[str, Any]:
        return self.state


class _MigratingUnpickler(pickle.Unpickler):
    def __init__(self, content: bytes) -> None:
        super().__init__(io.BytesIO(content))
        self.needs_sklearn = has_custom_components(content)

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" in STORED_TYPES:
            return _build_migrating_class(f"{module}.{name}")
        if module.startswith("aeon.") or (module == "sklearn.tree._tree" and not self.needs_sklearn):
            return _Record
        return super().find_class(module, name)


@cache
def _build_migrating_class(legacy_name: str) -> type:
    """Return a class whose instances change to the current class when they receive their pickled attributes."""
    type_name, renamed_keys = STORED_TYPES[legacy_name]
    stored_type = TYPES_BY_NAME[type_name]
    legacy_attributes = {key: key for key in stored_type.attributes} | dict(
        pair.split("=") for pair in renamed_keys.split()
    )

    def set_state(instance: Any, attributes: dict[str, Any]) -> None:
        if type(instance) is migrating_class:
            object.__setattr__(instance, "__class__", stored_type.python_class)
        else:  # a user-defined subclass, which may have more attributes
            vars(instance).update(attributes)
        state = {key: attributes[attribute] for key, attribute in legacy_attributes.items()}
        stored_type.set_state(instance, state | _convert_state(type_name, state, attributes))

    def create_instance(python_class: type) -> Any:
        # Pickle gives no state to an object without attributes.
        is_stateless = python_class is migrating_class and not legacy_attributes
        return object.__new__(stored_type.python_class if is_stateless else python_class)

    methods = {"__new__": create_instance, "__setstate__": set_state}
    migrating_class = type(stored_type.python_class.__name__, (stored_type.python_class,), methods)
    return migrating_class


def _convert_state(type_name: str, state: dict[str, Any], attributes: dict[str, Any]) -> dict[str, Any]:
    """Convert the entries of `state` whose representation changed in format 2, given all pickled `attributes`."""
    match type_name:
        case "lightgbm":
            return {"boosters": [lightgbm.Booster(model_str=text) for text in state["boosters"]]}
        case "extra_trees":
            return {"trees": TreeArrays([_convert_tree(tree.__getstate__()) for tree in state["trees"]])}
        case "mlp":
            return {"parameters": _convert_mlp_parameters(state["parameters"], attributes["shapes"])}
        case "minirocket" if state["parameters"]:
            return {"parameters": _MigratingUnpickler(state["parameters"]).load().state["parameters"]}
    return {}


def _convert_mlp_parameters(flat_array: np.ndarray, layer_shapes: list[tuple[int, int]]) -> Parameters:
    """Split the array into layers, whose last row is the bias. The first layer is one sine per embedded column."""
    ends = np.cumsum([(fan_in + 1) * fan_out for fan_in, fan_out in layer_shapes])
    embedding, *layers = (
        block.reshape(fan_in + 1, fan_out)
        for block, (fan_in, fan_out) in zip(np.split(flat_array, ends[:-1]), layer_shapes, strict=True)
    )
    frequencies, phases = MLP_EMBEDDING_SCALE * embedding[:, :, None, None]
    return Parameters(
        weights=[layer[:-1] for layer in layers],
        biases=[layer[-1] for layer in layers],
        input_scales=np.empty(0, np.float32),
        frequencies=frequencies,
        phases=phases,
        projections=np.ones_like(frequencies),
    )


def _convert_tree(state: dict[str, np.ndarray]) -> Tree:
    nodes = state["nodes"]
    return Tree(nodes["feature"], nodes["threshold"], nodes["left_child"], nodes["right_child"], state["values"])
