import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import automl
from search_spaces import Genome, SearchSpace, Stage, component
from search_spaces.core.adapters import SklearnLearner
from search_spaces.parts import Stopping
from tests.tables import fit_small_model, make_linear_data, make_training_data


def fit_and_predict(estimator, sample):
    learner = SklearnLearner(estimator)
    learner.fit(sample, Stopping())
    return learner.predict(sample.table)


def predict_with_forest(random_state):
    x, y = make_linear_data()
    estimator = make_pipeline(RandomForestClassifier(3, random_state=random_state))
    return fit_and_predict(estimator, make_training_data((x, y > 0)).sample).tolist()


def test_estimator_without_sample_weight_is_fitted_on_rows_resampled_by_weight():
    x, _ = make_linear_data(1000)
    is_positive = np.arange(1000) < 100
    sample = make_training_data((x, is_positive), weights=np.where(is_positive, 9, 1)).sample
    assert fit_and_predict(make_pipeline(DummyClassifier()), sample) == pytest.approx(0.5, abs=0.002)


def test_unset_random_state_is_seeded():
    assert predict_with_forest(random_state=None) == predict_with_forest(random_state=None)


def test_explicit_random_state_is_preserved():
    assert predict_with_forest(random_state=5) != predict_with_forest(random_state=None)


@pytest.mark.parametrize(("stage", "column_count"), [(Stage.FEATURES, 4 + 14), (Stage.CLEANING, 14)])
def test_feature_transformer_appends_columns_and_cleaning_transformer_replaces_them(stage, column_count, tmp_path):
    @component(stage)
    def polynomial(problem):
        return PolynomialFeatures(include_bias=False)

    x, _ = make_linear_data(400)
    y = x[:, 0] * x[:, 1]
    x[::50, 3] = np.nan
    space = SearchSpace().plus(polynomial)
    genome = Genome((), (), space["linear"].default, space["refit"].default).with_genes(stage, [polynomial.default])
    model = fit_small_model((x, y), max_trials=1, space=space.plus(genome), cv=2, n_jobs=1)
    [[pipeline]] = model.get_predictor().pipelines.values()
    assert len(pipeline.learner.coefficients) == column_count + 1
    model.save(tmp_path / "model.automl")
    assert automl.load(tmp_path / "model.automl", trusted=True).predict(x) == pytest.approx(y, abs=0.3)
