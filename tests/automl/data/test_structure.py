"""Duplicates, entities and time order are inferred if and only if the table has them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import automl
from search_spaces.core.splits import subsample_rows
from tests.tables import fit_small_model, make_churn_table, make_linear_data, make_training_data


def make_continuous_table(row_count=400, seed=0):
    x, y = make_linear_data(row_count, seed=seed)
    return pd.DataFrame(x).add_prefix("x").assign(target=y + np.random.default_rng(seed).logistic(size=row_count) > 0)


def make_visits(patient_count=100, visit_count=6, seed=0):
    """Return a table whose target depends on the patient, and the patient of each row."""
    rng = np.random.default_rng(seed)
    patients = np.arange(patient_count).repeat(visit_count)
    target = rng.normal(size=patient_count)[patients] + rng.normal(0, 0.3, len(patients))
    return make_continuous_table(len(patients), seed).assign(target=target), patients


def is_each_key_in_one_fold(training_data, keys):
    keys = np.asarray(keys)
    key_block_pairs = set(zip(keys[training_data.folds.validation_indices], training_data.blocks, strict=True))
    is_in_one_block = len(key_block_pairs) == len(set(keys))
    return is_in_one_block and not any(
        set(keys[train]) & set(keys[validation]) for train, validation in training_data.folds.splits
    )


def has_no_structure(training_data):
    return training_data.sample.groups is None and training_data.sample.time is None


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("feature_type", ["numeric", "mixed", "sparse", "numbered", "text"])
def test_duplicates_stay_in_one_fold_and_are_merged_for_training(seed, feature_type):
    rng = np.random.default_rng(seed)
    original_indices = rng.permutation(np.arange(300).repeat(rng.integers(1, 4, 300)))
    table = make_continuous_table(300, seed)
    features = {
        "numeric": table.drop(columns="target").iloc[original_indices],
        "mixed": make_churn_table(300, seed).drop(columns="churned").iloc[original_indices],
        "sparse": sparse.random(300, 200, density=0.05, format="csr", rng=rng)[original_indices],
        "numbered": table.drop(columns="target")
        .iloc[original_indices]
        .assign(number=rng.permutation(len(original_indices))),
        "text": [
            f"this is the whole text of message number {original_index} here" for original_index in original_indices
        ],
    }[feature_type]
    training_data = make_training_data((features, table["target"].to_numpy()[original_indices]))
    assert is_each_key_in_one_fold(training_data, original_indices)
    assert f"{len(original_indices) - 300} rows duplicate another row" in " ".join(training_data.notes)
    merged_sample = subsample_rows(training_data.sample, np.arange(len(original_indices)), None)
    assert sorted(merged_sample.weights * len(original_indices) / 300) == pytest.approx(
        sorted(np.bincount(original_indices))
    )


def test_oversampled_rare_class_is_detected_in_a_large_table():
    table = make_continuous_table(60_000).assign(target=np.arange(60_000) < 30)
    original_indices = np.r_[np.arange(60_000), np.arange(30).repeat(5)]
    groups = make_training_data(table.iloc[original_indices]).sample.groups
    assert groups.tolist() == original_indices.tolist()


@pytest.mark.filterwarnings("ignore:.*almost perfectly")
@pytest.mark.parametrize("row_count", [300, 20_000])
@pytest.mark.parametrize("cardinalities", [(30,), (2, 3, 4), (60, 5, 2), (2,) * 12, (1000, 50)])
def test_chance_repeats_in_low_cardinality_columns_are_not_duplicates(row_count, cardinalities):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {f"x{index}": rng.integers(count, size=row_count) for index, count in enumerate(cardinalities)}
    )
    assert has_no_structure(make_training_data(table.assign(target=table["x0"] % 2)))
    derived_table = table.assign(double=2 * table["x0"], square=table["x0"] ** 2)
    assert has_no_structure(make_training_data(derived_table.assign(target=rng.random(row_count) < 0.3)))


def test_identifier_of_the_duplicated_rows_is_ignored():
    table = make_continuous_table().assign(code=[f"C{index}" for index in range(400)])
    model = fit_small_model(pd.concat([table, table]), max_trials=1, only=["linear"], n_jobs=1)
    assert model.kinds["code"] == "ignore"
    assert len(model.predict(table.assign(code="new" + table["code"]))) == 400


@pytest.mark.parametrize(
    ("name", "format_id", "patient_count", "kind"),
    [
        ("patient_id", "P{:04d}".format, 100, "ignore"),
        ("subject", int, 8, "ignore"),
        ("DeviceID", lambda patient: patient * 7919 % 1000, 30, "ignore"),
        ("mouse", "M{}".format, 30, "ignore"),
        ("mrn", lambda patient: 1000 + 37 * patient + patient % 5, 100, "number"),
        ("x9", int, 100, "number"),
        ("height", lambda patient: 170 + 10 * np.sin(2.0 * patient), 100, "number"),
    ],
)
def test_groups_are_inferred_from_consecutive_repeated_values(name, format_id, patient_count, kind):
    table, patients = make_visits(patient_count)
    training_data = make_training_data(table.assign(**{name: [format_id(patient) for patient in patients.tolist()]}))
    assert training_data.inferred_roles == {"groups": name}
    assert is_each_key_in_one_fold(training_data, patients)
    assert training_data.schema.columns[-1].kind == kind
    assert f"{name!r} was inferred as the groups" in " ".join(training_data.notes)


def test_id_groups_the_rows_even_if_ignored_incomplete_or_duplicated():
    table, patients = make_visits()
    table["patient"] = patients
    assert is_each_key_in_one_fold(make_training_data(table, kinds={"patient": "ignore"}), patients)
    assert is_each_key_in_one_fold(make_training_data(pd.concat([table, table])), np.tile(patients, 2))
    has_id = np.arange(600) % 11 > 0
    groups = make_training_data(table.assign(patient=table["patient"].where(has_id))).sample.groups
    assert len(set(groups)) == 100 + np.count_nonzero(~has_id)


def test_shuffled_ids_and_sort_keys_stay_features():
    table, patients = make_visits()
    rng = np.random.default_rng(1)
    assert has_no_structure(make_training_data(table.assign(user_id=patients).sample(frac=1, random_state=0)))
    table = make_continuous_table(2000).assign(age=rng.integers(15, 95, 2000), price=rng.gamma(2, 5, 2000).round(1))
    table["month"] = rng.integers(1, 13, 2000)
    table["debt"] = rng.integers(-2000, 500, 2000).clip(min=0)
    table["state"] = rng.choice([f"state {index}" for index in range(50)], 2000)
    table["target"] = table["age"] + table["price"] + table["state"].str[6:].astype(int) + rng.normal(size=2000)
    for column in ("age", "price", "month", "debt", "state", "target"):
        assert has_no_structure(make_training_data(table.sort_values(column)))


DATES = pd.date_range("2021-01-01", periods=400)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("sold", DATES),
        ("sold", DATES[::-1]),
        ("sold", DATES + pd.to_timedelta(np.random.default_rng(0).integers(0, 6, 400), unit="D")),
        ("sold", DATES.to_period("M").to_timestamp()),
        ("sold", DATES.strftime("%Y%m%d").astype(int)),
        ("timestamp", DATES.as_unit("s").astype("int64")),
        ("Year", 1980 + np.arange(400) // 10),
        ("sold", np.tile(DATES[:100], 4)),
        ("time", np.arange(400)),
        ("fiscal_year", np.tile(1980 + np.arange(40), 10)),
    ],
    ids=[
        "ascending",
        "descending",
        "late arrivals",
        "monthly",
        "compact",
        "unix",
        "year",
        "panel",
        "counter",
        "yearly panel",
    ],
)
def test_rows_in_time_order_are_validated_on_later_rows(name, values):
    training_data = make_training_data(make_continuous_table().assign(**{name: values}))
    values = np.asarray(values)
    assert training_data.inferred_roles == {"time": name}
    assert all(values[train].max() < values[validation].min() for train, validation in training_data.folds.splits)
    assert f"{name!r} was inferred as the time" in " ".join(training_data.notes)


def test_missing_dates_do_not_prevent_validation_by_time():
    training_data = make_training_data(make_continuous_table().assign(sold=DATES.where(np.arange(400) % 9 > 0)))
    assert all(train.max() < validation.min() for train, validation in training_data.folds.splits)


def test_time_is_not_inferred_if_dates_are_shuffled_or_a_class_occurs_only_early():
    table = make_continuous_table().assign(sold=DATES)
    assert has_no_structure(make_training_data(table.sample(frac=1, random_state=0)))
    assert has_no_structure(make_training_data(table.assign(target=(np.arange(400) < 100) & table["target"])))


@pytest.mark.parametrize("arguments", [{"cv": 5}, {"groups": np.arange(800)}, {"time": np.arange(800) % 50}])
def test_explicit_split_overrides_the_inferred_one(arguments):
    table = make_continuous_table().assign(sold=DATES)
    assert "To override this" in make_training_data(pd.concat([table, table])).notes[0]
    training_data = make_training_data(pd.concat([table, table]), **arguments)
    assert (training_data.inferred_roles, training_data.notes, training_data.sample.merged_weights) == ({}, (), None)


@pytest.mark.parametrize("metric", ["rmse", "mae", "poisson"])
def test_first_pipeline_extrapolates_a_trend_without_a_leakage_warning(metric):
    x, noise = make_linear_data(400)[0][:, :2].T
    table = pd.DataFrame({"sold": DATES, "x": x, "target": 100 + 0.5 * np.arange(400) + 2 * x + noise})
    model = fit_small_model(automl.Dataset(table[:300], time="sold"), metric, max_trials=1, n_jobs=1)
    assert model.evaluate(table[300:], "rmse")["rmse"] < 2.5
    assert model.summary.warnings == ()


def test_refit_of_a_loaded_model_keeps_the_inferred_groups_on_shuffled_rows(tmp_path):
    table, patients = make_visits()
    table["patient_id"] = patients
    fit_small_model(table, max_trials=1, only=["linear"], n_jobs=1).save(tmp_path / "model.automl")
    refitted_model = automl.load(tmp_path / "model.automl").refit(table.sample(frac=1, random_state=0), n_jobs=1)
    assert refitted_model.summary.validation == "5 folds by group"
    assert refitted_model.kinds["patient_id"] == "ignore"
    with pytest.raises(automl.DataError, match="lacks the column 'patient_id'"):
        refitted_model.refit(table.drop(columns="patient_id"))
    pipeline = refitted_model.best_pipeline().fit(table.drop(columns="target"), table["target"])
    assert pipeline.model_.summary.validation == "5 folds by group"


def test_time_and_groups_are_inferred_from_the_index_or_calendar_columns():
    table = make_continuous_table()
    visits, patients = make_visits()
    assert make_training_data(table.set_axis(DATES)).inferred_roles == {"time": "index"}
    calendar_data = make_training_data(table.assign(year=DATES.year, month=DATES.month, day=DATES.day))
    assert calendar_data.sample.time.tolist() == list(range(400))
    assert is_each_key_in_one_fold(make_training_data(visits.set_axis(pd.Index(patients, name="patient"))), patients)


def test_id_in_two_concatenated_exports_groups_the_rows():
    first_export, patients = make_visits()
    second_export, _ = make_visits(seed=1)
    table = pd.concat([first_export, second_export]).assign(patient_id=np.tile(patients, 2))
    assert is_each_key_in_one_fold(make_training_data(table), table["patient_id"])


@pytest.mark.parametrize(
    "draw_joined_column", [lambda rng: rng.choice(list("abcdefg"), 1200), lambda rng: rng.random(1200)]
)
def test_duplicates_that_differ_in_a_joined_column_share_a_fold_but_are_not_merged(draw_joined_column):
    rng = np.random.default_rng(0)
    original_indices = rng.permutation(np.arange(400).repeat(3))
    table = make_continuous_table().iloc[original_indices].assign(joined=draw_joined_column(rng))
    training_data = make_training_data(table)
    assert is_each_key_in_one_fold(training_data, original_indices)
    assert np.count_nonzero(training_data.sample.merged_weights) == len(table.drop_duplicates())


def test_oversampled_positives_are_duplicates():
    original_indices = np.r_[np.arange(400), np.arange(4).repeat(98)]
    table = make_continuous_table().assign(target=np.arange(400) < 4)
    assert make_training_data(table.iloc[original_indices]).sample.groups.tolist() == original_indices.tolist()


@pytest.mark.filterwarnings("ignore:.*almost perfectly")
def test_split_is_not_inferred_if_it_would_validate_on_unseen_classes():
    table = make_continuous_table()
    assert has_no_structure(make_training_data(table.assign(recorded=DATES, target=np.arange(400) // 67)))
    assert has_no_structure(make_training_data(table.assign(item_id=np.arange(400) // 25, target=np.arange(400) // 25)))


def test_table_sorted_by_birth_date_or_city_has_no_structure():
    table, cities = make_visits()
    assert has_no_structure(make_training_data(table.assign(city=[f"city {city}" for city in cities])))
    assert has_no_structure(make_training_data(make_continuous_table().assign(date_of_birth=DATES)))
