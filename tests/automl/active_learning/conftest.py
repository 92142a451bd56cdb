import pytest

from automl.active_learning import committee
from automl.active_learning.features import PoolFeatures


@pytest.fixture(autouse=True)
def use_fast_committee(monkeypatch):
    """Limit the committee's search to two fast learners. Module-scoped fixtures still run the full search."""
    get_full_space = PoolFeatures.space.func
    fast_space = property(lambda features: get_full_space(features).only("linear", "kernel_ridge"))
    monkeypatch.setattr(PoolFeatures, "space", fast_space)
    monkeypatch.setattr(committee, "TRIAL_COUNT", 3)
