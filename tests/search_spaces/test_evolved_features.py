from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import automl
from search_spaces import SearchSpace
from search_spaces.features.evolved import evolved_features
from search_spaces.features.expression_search import FeatureSearch
from search_spaces.features.expressions import (
    MIN_GROUP_ROWS,
    ExpressionEvaluator,
    ExpressionState,
    GroupStatistic,
    KeyColumn,
    Operation,
    format_expression,
)
from search_spaces.parts import Stopping
from search_spaces.pipeline import fit_pipeline
from search_spaces.table import Table
from tests.serialization import encode_and_decode
from tests.tables import fit_small_model, make_training_data

SPACE = SearchSpace()


def make_ratio_table(row_count=1500):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.lognormal(size=(row_count, 5)), columns=["age", "debt", "tenure", "<income>", "visits"])
    return table.assign(risk=np.sin(2 * np.log(table["debt"] / table["<income>"])) + rng.normal(0, 0.1, row_count))


def make_interaction_table(row_count=3000):
    """Return a target that depends only on the pair of `store` and `product`."""
    rng = np.random.default_rng(0)
    stores, products, regions = rng.integers(15, size=(3, row_count))
    table = pd.DataFrame({"store": stores, "product": products, "region": regions}).map("code {}".format)
    return table.assign(sales=rng.normal(size=(15, 15))[stores, products] + rng.normal(0, 0.3, row_count))


def make_table(*columns):
    numbers = np.array(columns, np.float32).T
    return Table(numbers, np.empty((len(numbers), 0), np.int32), np.empty((len(numbers), 0)))


def fit_step(data):
    step = evolved_features.build(evolved_features.default, data.problem)
    return step, step.fit(data.sample)


def compute_validation_error(data, *feature_genes):
    train_indices, validation_indices = data.folds.splits[0]
    validation = data.sample[validation_indices]
    [genome] = SPACE.only("boosted_shallow_trees").list_default_genomes()
    genome = replace(genome, cleaning=(), features=feature_genes, model=genome.model.with_arguments(depth=1))
    pipeline = fit_pipeline(genome, SPACE, data.problem, data.sample[train_indices], Stopping(validation))
    return np.sqrt(np.mean(np.square(pipeline.predict(validation.table) - validation.y)))


@pytest.mark.parametrize(("table", "target"), [(make_ratio_table(), "risk"), (make_interaction_table(), "sales")])
def test_evolved_features_reduce_the_error_of_an_additive_model(table, target):
    data = make_training_data(table, target=target)
    assert compute_validation_error(data, evolved_features.default) < 0.75 * compute_validation_error(data)


def test_fittest_key_is_the_interacting_pair():
    step, _ = fit_step(make_training_data(make_interaction_table(), target="sales"))
    assert step.features[0] == (KeyColumn(0), KeyColumn(1))


def test_no_key_is_evolved_if_rows_belong_to_entities():
    table = make_interaction_table()
    step, _ = fit_step(make_training_data(table, target="sales", groups=np.arange(len(table)) // 3))
    assert not step.features


def test_group_statistics_are_not_evolved_with_time_order():
    rng = np.random.default_rng(0)
    stores = rng.integers(200, size=3000)
    prices = 10 * rng.normal(size=200)[stores] + rng.normal(size=3000)
    table = pd.DataFrame({"store": stores, "price": prices})
    sales = prices - table.groupby("store")["price"].transform("mean")
    unordered_step, _ = fit_step(make_training_data((table, sales), cv=5))
    ordered_step, _ = fit_step(make_training_data((table, sales), time=np.arange(3000)))
    assert unordered_step.state.statistics
    assert not ordered_step.state.statistics


def test_few_features_survive_on_a_random_target():
    survivor_counts = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        data = make_training_data((rng.normal(size=(1000, 8)).round(1), rng.random(1000) < 0.3))
        survivor_counts.append(len(FeatureSearch(data.sample, MIN_GROUP_ROWS).run(stage_count=3)))
    assert np.mean(survivor_counts) <= 1


def test_search_is_reused_for_the_same_fold():
    data = make_training_data(make_ratio_table(400), target="risk")
    first_step, _ = fit_step(data)
    second_step, _ = fit_step(data)
    assert first_step.features[0] is second_step.features[0]


@pytest.mark.parametrize("allow_training_rows", [False, True])
def test_keys_of_few_rows_are_stored_only_if_training_rows_are_allowed(allow_training_rows):
    data = make_training_data(make_interaction_table(900), target="sales")
    step, _ = fit_step(replace(data, problem=replace(data.problem, allow_training_rows=allow_training_rows)))
    keys = step.compute_keys(data.sample.table)[0]
    min_row_count = min(np.count_nonzero(keys == key) for key in step.known_keys[0])
    assert min_row_count == (1 if allow_training_rows else MIN_GROUP_ROWS)


def test_fitted_step_transforms_the_same_after_serialization():
    data = make_training_data(make_interaction_table().join(make_ratio_table(3000)), target="sales")
    step, _ = fit_step(data)
    table = data.sample.table
    np.testing.assert_array_equal(encode_and_decode(step).transform(table).numbers, step.transform(table).numbers)


def test_group_statistics_use_training_rows_and_ignore_small_groups():
    state = ExpressionState()
    expressions = [GroupStatistic((KeyColumn(0),)), GroupStatistic((KeyColumn(0),), column=1)]
    ExpressionEvaluator(make_table([1, 1, 1, 2], [2, 4, 6, 12]), state).evaluate_all(expressions)
    values = ExpressionEvaluator(make_table([1, 2, 3], [100, 100, 100]), state).evaluate_all(expressions)
    np.testing.assert_array_equal(values, [[3, 4.5], [2, 6], [2, 6]])


@settings(max_examples=30)
@given(st.lists(st.tuples(st.floats(width=32), st.floats(width=32)), min_size=1), st.sampled_from("+*/"))
def test_operation_is_finite_or_missing(rows, operator):
    evaluator = ExpressionEvaluator(make_table(*zip(*rows, strict=True)), ExpressionState())
    assert not np.isinf(evaluator.evaluate_all([Operation(operator, 0, 1)])).any()


def test_expression_is_formatted_with_column_names():
    deviation = Operation("+", 0, GroupStatistic((KeyColumn(2),), column=0), coefficient=-1.0)
    expression = Operation("+", Operation("/", deviation, 1), GroupStatistic((KeyColumn(2),)), coefficient=0.5)
    expected = "((price - mean(price by city)) / area) + 0.5 * count(by city)"
    assert format_expression(expression, ["price", "area", "city"]) == expected


@pytest.mark.slow
def test_summary_and_report_show_the_features_with_column_names(tmp_path):
    model = fit_small_model(make_ratio_table(), target="risk", only=["boosted_shallow_trees"], max_trials=1, cv=2)
    model.save(tmp_path / "model.automl")
    summary = str(automl.load(tmp_path / "model.automl"))
    fittest_formula = summary.partition("Features: evolved ")[2].partition(";")[0]
    assert "debt" in fittest_formula
    assert "<income>" in fittest_formula
    model.report(tmp_path / "report.html")
    _, section = (tmp_path / "report.html").read_text().split("<h2>Evolved features</h2>")
    assert "&lt;income&gt;" in section
    assert "<income>" not in section
