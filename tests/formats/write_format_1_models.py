"""Write the models of `0.1.0/models`, which together contain every class that release 0.1.0 can pickle.

It needs that release's code, and writes to the working directory:

    python write_format_1_models.py           # with all extras
    python write_format_1_models.py forest    # once with scikit-learn 1.9, and once with 1.10
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from automl.options import Options
from sklearn.ensemble import RandomForestRegressor

import automl
from automl.fitting import launch
from search_spaces import Genome, Needs, SearchSpace, Stage, component
from search_spaces.parts import Learner, Step
from tests import media
from tests.programs import DESCENT
from tests.tables import customers

SPACE = SearchSpace()
PREDICTED_ROW_COUNT = 12
SMALL_ARGUMENTS = {
    "boosted_trees": {"rate": 0.2, "leaves": 4},
    "boosted_linear_trees": {"rate": 0.2, "leaves": 3},
    "catboost": {"rate": 0.3, "depth": 3},
    "extra_trees": {"trees": 30, "min_rows": 20},
    "neural_network": {"width": 32, "depth": 1, "waves": 2},
    "tabm": {"members": 4, "width": 64, "depth": 1, "epochs": 10},
    "nystroem": {"landmarks": 100},
    "tuned_minilm": {"layers": 1, "epochs": 2},
}


def build_genome(*names, space=SPACE, **arguments):
    genes = {stage: [] for stage in Stage}
    for name in names:
        genes[space[name].stage].append(space[name].gene(**SMALL_ARGUMENTS.get(name, {}) | arguments.get(name, {})))
    [model] = genes[Stage.MODEL]
    [ensembling] = genes[Stage.ENSEMBLING] or [space["refit"].default]
    return space.adapt(Genome(tuple(genes[Stage.CLEANING]), tuple(genes[Stage.FEATURES]), model, ensembling))


def fit_genomes(dataset, genomes, metric=None, space=SPACE):
    options = Options(metric=metric, cv=2, space=space, fixed=dict.fromkeys(genomes, 1 / len(genomes)))
    return launch(dataset, options, None, len(genomes), n_jobs=1)


def write_model(name, model, rows):
    """Write the model, the first `PREDICTED_ROW_COUNT` of `rows`, and its predictions for them."""
    model.save(f"{name}.automl")
    rows[:PREDICTED_ROW_COUNT].to_parquet(f"{name}.rows.parquet", index=False)
    outputs = {"interval": 0.8} if model.task == "regression" else {"proba": True, "sets": 0.8}
    predictions = automl.load(f"{name}.automl").predict_frame(f"{name}.rows.parquet", **outputs)
    predictions.to_csv(f"{name}.predictions.csv", index=False)


def make_table():
    """Return features of every type, and a skewed target that depends on them."""
    table = customers(320)
    noise = np.random.default_rng(0).normal(size=len(table))
    return table.drop(columns="churned"), np.exp(table["spend"] / 2000 + (table["plan"] == "basic") + 0.2 * noise)


def write_table_models():
    table, target = make_table()
    cleaning = ["screen_columns", "flag_blanks", "impute", "clip_outliers", "merge_rare", "doubt_labels"]
    features = ["date_parts", "select_columns", "principal_components", "group_means", "category_crosses"]
    features += ["arithmetic", "count_encoding", "splines", "target_encoding"]
    regression = [
        build_genome(*cleaning, "rescale", "one_hot", "linear"),
        build_genome(*features, "ordinal_encoding", "boosted_trees", "bagging"),
        build_genome("transform_target", "boosted_linear_trees", "residual_boosting"),
        build_genome("transform_target", "catboost", "fold_average"),
        build_genome("rescale", "kernel_ridge", rescale={"shape": "normal"}),
        *map(build_genome, ["nystroem", "nearest_neighbours", "neural_network", "tabm"]),
    ]
    write_model("regression", fit_genomes(automl.Dataset((table, target)), regression), table)
    quantile = [build_genome("boosted_trees"), build_genome("linear")]
    write_model("quantile", fit_genomes(automl.Dataset((table, target)), quantile, "pinball_0.9"), table)
    learners = [build_genome("rebalance", name) for name in ("boosted_trees", "catboost", "kernel_ridge", "linear")]
    grades = np.array(["low", "middle", "high"])[np.digitize(target, target.quantile([0.7, 0.9]))]
    write_model("multiclass", fit_genomes(automl.Dataset((table, grades)), learners, "f1_macro"), table)
    write_model("binary", fit_genomes(automl.Dataset((table, grades != "low")), learners, "f1"), table)
    labels = pd.DataFrame({"large": target > target.median(), "old": table["age"] > 50})
    write_model("multilabel", fit_genomes(automl.Dataset((table, labels)), quantile), table)
    long_table = customers(500).drop(columns="churned")
    unequal_genomes = [
        build_genome("linear"),
        build_genome("nearest_neighbours"),
    ]  # a stack corrects their equal weights
    noisy_sum = long_table["spend"] / 800 + long_table["visits"] / 2 + np.random.default_rng(0).normal(0, 0.3, 500)
    write_model("stacked", fit_genomes(automl.Dataset((long_table, noisy_sum)), unequal_genomes), long_table)


def write_forest_model():
    table, target = make_table()
    grades = np.digitize(target, target.quantile([0.3, 0.7]))
    genomes = [build_genome("extra_trees"), build_genome("one_hot", "extra_trees", "residual_boosting")]
    release = "_".join(sklearn.__version__.split(".")[:2])
    write_model(f"forest_sklearn_{release}", fit_genomes(automl.Dataset((table, grades)), genomes), table)


def write_media_models():
    labels = media.labels(24)

    def write_media_model(name, cells, genomes, edit_model=None):
        table = pd.DataFrame({"item": cells})
        model = fit_genomes(automl.Dataset((table, labels)), genomes)
        if edit_model:
            edit_model(model)
        write_model(name, model, table)

    def zero_tuned_matrices(model):
        """Make 7 MB of weights compressible. The biases and the head still affect the predictions."""
        [[pipeline]] = model.fitted().pipelines.values()
        for parameter in pipeline.learner.parameters[:-1]:
            parameter[...] = parameter if parameter.ndim == 1 else 0

    texts = media.reviews(24)
    ngrams = [build_genome("word_ngrams", "character_ngrams", name) for name in ("linear_svm", "boosted_trees")]
    write_media_model("text", texts, ngrams)
    write_media_model("text_encoder", texts, [build_genome("minilm", "ridge")])
    write_media_model("text_tuned", texts, [build_genome("tuned_minilm")], zero_tuned_matrices)
    series = [build_genome(name, "ridge") for name in ("interval_quantiles", "series_values", "random_convolutions")]
    write_media_model("series", [wave.tolist() for wave in media.waves(24)], series)
    for modality, basic_extractor, encoder in (
        ("image", "edges_and_colours", "dinov2_small"),
        ("audio", "mel_statistics", "whisper_base"),
        ("video", "motion_statistics", "dinov2_small_frames"),
    ):
        paths = media.files(Path(modality), modality, 24)["file"]
        write_media_model(modality, paths, [build_genome(basic_extractor, name) for name in ("ridge", "boosted_trees")])
        write_media_model(f"{modality}_encoder", paths, [build_genome(encoder, "ridge")])
        for path in paths[PREDICTED_ROW_COUNT:]:
            Path(path).unlink()


def write_custom_model():
    from search_spaces.programs.estimators import DiscoveredRegressor

    class RowSum(Step):
        def transform(self, table):
            return table.with_numbers(table.numbers, np.nansum(table.numbers, axis=1, keepdims=True))

    class Constant(Learner):
        def fit(self, train, stopping):
            self.loss = train.loss
            self.value = train.constant()

        def predict(self, table):
            return self.loss.link(self.value.repeat(len(table), axis=0))

    @component(Stage.FEATURES)
    def row_sum(problem):
        return RowSum()

    @component(Stage.MODEL)
    def constant(problem):
        return Constant()

    @component(Stage.MODEL, needs=Needs(numeric=True))
    def random_forest(problem):
        return RandomForestRegressor(3, max_depth=3, random_state=0)

    space = SPACE.plus(row_sum, constant, random_forest, DiscoveredRegressor(DESCENT).component())
    names = ("constant", "random_forest", "discovered", "extra_trees")
    genomes = [build_genome("row_sum", name, space=space) for name in names]
    table, target = make_table()
    write_model("custom", fit_genomes(automl.Dataset((table, target)), genomes, space=space), table)


if __name__ == "__main__":
    if sys.argv[1:] == ["forest"]:
        write_forest_model()
    else:
        write_table_models()
        write_custom_model()
        write_media_models()
