"""Contract tests for every tabular component, on every task."""

import pickle
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from random import Random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from threadpoolctl import threadpool_limits

from search_spaces import Float, Genome, SearchSpace, Stage
from search_spaces.mutation import MutationContext, mutate
from search_spaces.parts import Stopping
from search_spaces.pipeline import fit_pipeline
from search_spaces.space import load_builtin_components
from tests.serialization import encode_and_decode
from tests.tables import make_churn_table, make_linear_data, make_training_data

SEPARATELY_TESTED = ("ridge", "linear_svm", "tabicl")
SPACE = SearchSpace(
    component
    for component in load_builtin_components()
    if not component.reads and component.name not in SEPARATELY_TESTED
)
LEARNERS = SPACE.list_components(Stage.MODEL)
COMMON_DATASETS = ["binary", "multiclass", "multilabel", "regression", "multioutput", "mae", "poisson", "sparse"]
# Used for the components that apply to none of the common datasets.
SPECIAL_DATASETS = ["imbalanced", "outliers", "trend", "wide", "long"]
# Overrides that make the expensive learners fast.
FAST_ARGUMENTS = {
    "boosted_extra_trees": {"rate": 0.2, "leaves": 8},
    "boosted_linear_trees": {"rate": 0.2},
    "boosted_shallow_trees": {"rate": 0.3},
    "boosted_trees": {"rate": 0.2, "leaves": 8},
    "catboost": {"depth": 3, "rate": 0.3},
    "extra_trees": {"trees": 10},
    "local_kernel_ridge": {"cell_rows": 600, "rfm_iterations": 0},
    "neural_network": {"width": 32, "epochs": 5},
    "nystroem": {"landmarks": 100, "turns": 0},
    "tabm": {"members": 2, "width": 16, "depth": 1, "epochs": 5, "rate": 0.03},
}
MARKS = {
    "catboost": [pytest.mark.slow],
    "tabm": [pytest.mark.slow, pytest.mark.extra, pytest.mark.skipif(not find_spec("torch"), reason="needs torch")],
}


@pytest.fixture(autouse=True)
def limit_threads(request):
    """Run on one thread, as a worker does. A component's imports come first, so that their thread pools are limited."""
    if "component" in request.fixturenames:
        for module_name in request.getfixturevalue("component").imports:
            import_module(module_name)
    with threadpool_limits(1):
        yield


def parametrize_components(components):
    parameters = [
        pytest.param(component, id=component.name, marks=MARKS.get(component.name, ())) for component in components
    ]
    return pytest.mark.parametrize("component", parameters)


@cache
def get_dataset(name):
    match name:
        case "sparse":
            x, y = make_linear_data(400, 8)
            return make_training_data((sparse.csr_matrix(np.where(np.abs(x) > 0.5, x, 0)), y))
        case "wide":
            return make_training_data(make_linear_data(1000, 1001))
        case "long":
            return make_training_data(make_linear_data(8000))
        case "imbalanced":
            x, y = make_linear_data(600)
            return make_training_data((x, y > 1))
        case "outliers":
            x, y = make_linear_data(600)
            x[:3, 2] = 1000
            return make_training_data((x, y))
        case "trend":
            x, y = make_linear_data(600)
            return make_training_data((x, y + 3 * x[:, 3]), time=3)
    table = make_churn_table(400)
    has_churned = table.pop("churned") == "yes"
    noise = np.random.default_rng(0).normal(size=400)
    amount = np.exp(table["spend"] / 2000 + np.where(table["plan"] == "basic", 1, 0) + 0.25 * noise)
    targets = {
        "binary": has_churned,
        "multiclass": np.digitize(amount, amount.quantile([0.3, 0.7])),
        "multilabel": np.c_[has_churned, amount > amount.median()],
        "multioutput": np.c_[amount, 1e9 + amount + noise],
    }
    metric = name if name in ("mae", "poisson") else None
    return make_training_data((table, targets.get(name, amount)), metric)


def iter_applicable_datasets(component, names):
    return (data for data in map(get_dataset, names) if component.suits(data.problem))


def make_genome(component):
    """Return the genome of a linear model in which `component` is the only gene of its stage."""
    genome = Genome(cleaning=(), features=(), model=SPACE["linear"].default, ensembling=SPACE["refit"].default)
    return genome.with_genes(component.stage, [component.gene(**FAST_ARGUMENTS.get(component.name, {}))])


def fit_first_fold(genome, data, **stopping_arguments):
    """Return a pipeline fitted on read-only arrays, and its validation rows."""
    train_indices, validation_indices = data.folds.splits[0]
    train = data.sample[train_indices]
    validation = data.sample[validation_indices]
    for sample in (train, validation):
        for array in (sample.table.numbers, sample.table.categories, sample.table.dates, sample.y, sample.weights):
            array.flags.writeable = False
    stopping = Stopping(**{"watch": validation} | stopping_arguments)
    return fit_pipeline(genome, SPACE, data.problem, train, stopping), validation


def assert_pipeline_contract(pipeline, validation):
    """Assert that predictions are finite, independent of the batch, and unchanged by serialization."""
    table = validation.table
    predictions = pipeline.predict(table)
    assert predictions.shape == validation.y.shape
    assert np.isfinite(predictions).all()

    single_row_predictions = np.vstack([pipeline.predict(table[index : index + 1]) for index in range(3)])
    np.testing.assert_allclose(single_row_predictions, predictions[:3], rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(pipeline)).predict(table), predictions, rtol=1e-9)
    np.testing.assert_array_equal(encode_and_decode(pipeline).predict(table), predictions)

    extreme_values = table.numbers + np.float32(1e30)
    extreme_values[1::2] = np.nan
    extreme_table = replace(
        table,
        numbers=extreme_values,
        categories=np.full_like(table.categories, -1),
        dates=np.full_like(table.dates, np.nan),
    )
    assert np.isfinite(pipeline.predict(extreme_table)).all()


@parametrize_components(SPACE.components.values())
def test_component_meets_contract_and_beats_baseline(component):
    datasets = list(iter_applicable_datasets(component, COMMON_DATASETS))
    for data in datasets or [next(iter_applicable_datasets(component, SPECIAL_DATASETS))]:
        pipeline, validation = fit_first_fold(make_genome(component), data)
        assert_pipeline_contract(pipeline, validation)
        baseline = validation.compute_baseline().repeat(len(validation), axis=0)
        baseline_loss = validation.loss.compute_row_losses(validation.y, baseline).mean()
        loss = validation.loss.compute_row_losses(validation.y, pipeline.predict(validation.table)).mean()
        assert loss < 0.85 * baseline_loss


@parametrize_components(SPACE.components.values())
def test_component_is_deterministic(component):
    data = next(iter_applicable_datasets(component, ["multiclass", *COMMON_DATASETS, *SPECIAL_DATASETS]))
    first_pipeline, validation = fit_first_fold(make_genome(component), data)
    second_pipeline, _ = fit_first_fold(make_genome(component), data)
    np.testing.assert_array_equal(first_pipeline.predict(validation.table), second_pipeline.predict(validation.table))


@parametrize_components(LEARNERS)
def test_learner_fits_without_validation_data(component):
    assert_pipeline_contract(*fit_first_fold(make_genome(component), get_dataset("multiclass"), watch=None, rounds=5))


@parametrize_components(LEARNERS)
def test_learner_fits_after_deadline(component):
    assert_pipeline_contract(*fit_first_fold(make_genome(component), get_dataset("multiclass"), deadline=0))


@parametrize_components(LEARNERS)
def test_learner_uses_row_weights(component):
    x, y = make_linear_data(600)
    is_correct = np.arange(600) % 2 == 0
    data = make_training_data((x, np.where(is_correct, y, -y)), weights=np.where(is_correct, 1, 0.01))
    pipeline, validation = fit_first_fold(make_genome(component), data)
    expected = validation.table.numbers[:, :2].sum(axis=1)
    assert np.corrcoef(pipeline.predict(validation.table)[:, 0], expected)[0, 1] > 0.8


@pytest.mark.slow
@settings(max_examples=30)
@given(st.sampled_from(COMMON_DATASETS), st.integers(0, 10**6), st.integers(1, 25))
def test_any_mutation_sequence_gives_valid_pipeline(dataset_name, seed, mutation_count):
    data = get_dataset(dataset_name)
    rng = Random(seed)
    components = [component for component in load_builtin_components() if component.name != "tabm"]
    space = SearchSpace(components).select_applicable(data.problem)
    genome = rng.choice(space.list_default_genomes())
    for _ in range(mutation_count):
        genome, _ = mutate(genome, MutationContext(space, rng))
        assert space.adapt(genome) == genome == Genome.from_json(genome.to_json())
    assert_pipeline_contract(*fit_first_fold(genome, data, rounds=5))


def test_pipelines_share_outputs_of_common_steps():
    data = get_dataset("binary")
    rng = Random(0)
    space = SPACE.only("linear").select_applicable(data.problem)
    [parent] = space.list_default_genomes()
    step_outputs = {}
    step_count = 0
    for _ in range(20):
        child, _ = mutate(parent, MutationContext(space, rng))
        pipeline, validation = fit_first_fold(child, data)
        expected = pipeline.predict(validation.table)
        np.testing.assert_array_equal(pipeline.predict(validation.table, step_outputs), expected)
        step_count += len(pipeline.steps)
    assert len(step_outputs) < step_count / 2


def test_rebalance_keeps_probabilities_calibrated():
    pipeline, validation = fit_first_fold(make_genome(SPACE["rebalance"]), get_dataset("imbalanced"))
    assert pipeline.predict(validation.table).mean() == pytest.approx(validation.y.mean(), abs=0.03)


@pytest.mark.parametrize("step_name", ["target_encoding", "category_crosses"])
@pytest.mark.parametrize("role", ["none", "groups", "time"])
def test_target_encoding_does_not_leak_labels(step_name, role):
    table = make_churn_table()[["plan", "city"]]
    indices = np.arange(300)
    y = np.random.default_rng(0).normal(size=300)
    roles, is_hidden_from_row_150 = {
        "none": ({}, indices == 150),
        "groups": ({"groups": indices // 10}, indices // 10 == 15),
        "time": ({"time": indices}, indices >= 150),
    }[role]

    def encode_features(labels):
        data = make_training_data((table, labels), **roles)
        component = SPACE[step_name]
        return component.build(component.default, data.problem).fit(data.sample).table.numbers

    original_features = encode_features(y)
    changed_features = encode_features(np.where(is_hidden_from_row_150, y + 100, y))
    np.testing.assert_array_equal(original_features[150], changed_features[150])
    assert original_features[150].any()
    assert not np.allclose(original_features, changed_features)


@pytest.fixture(scope="module")
def wide_mixed_data():
    rng = np.random.default_rng(0)
    categorical_columns = pd.DataFrame(rng.choice(list("abcd"), (60, 50))).add_prefix("category_")
    numeric_columns = pd.DataFrame(rng.normal(size=(60, 1500)))
    return make_training_data(make_churn_table(60).join([categorical_columns, numeric_columns]), target="churned")


@parametrize_components(SPACE.list_components(Stage.FEATURES))
def test_feature_step_adds_bounded_column_count_to_wide_table(component, wide_mixed_data):
    max_arguments = {name: domain.high for name, domain in component.domains.items() if isinstance(domain, Float)}
    step = component.build(component.gene(**max_arguments), wide_mixed_data.problem)
    assert step.fit(wide_mixed_data.sample).table.numbers.shape[1] < wide_mixed_data.problem.numbers + 500


def test_clip_outliers_applies_only_to_data_with_outliers():
    assert SPACE["clip_outliers"].suits(get_dataset("outliers").problem)
    assert not SPACE["clip_outliers"].suits(get_dataset("imbalanced").problem)


def test_mutation_does_not_pair_rescaling_with_tree_learners():
    rng = Random(0)
    children = [
        mutate(genome, MutationContext(SPACE, rng))[0] for genome in SPACE.list_default_genomes() for _ in range(200)
    ]
    rescaled_learners = {child.model.name for child in children if "rescale" in str(child)}
    assert "linear" in rescaled_learners
    assert not rescaled_learners & {"boosted_trees", "catboost"}
