from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, Phase, settings

pytest.register_assert_rewrite("tests.tasks")

# These test modules cannot be imported without the `discover` extra.
collect_ignore = [] if find_spec("numba") else ["automl/discovery", "search_spaces/test_programs.py"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def isolate_shared_fixtures(tmp_path_factory):
    """Give module-scoped fixtures a temporary store and cache, since they run before the per-test fixtures."""
    directory = tmp_path_factory.mktemp("session")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("AUTOML_STORE", str(directory / "anchors.db"))
        monkeypatch.setenv("AUTOML_CACHE", str(directory / "cache"))
        yield


@pytest.fixture(autouse=True)
def default_store(tmp_path, monkeypatch):
    """Give each test its own default anchor store, and return its path."""
    path = tmp_path / "default" / "anchors.db"
    monkeypatch.setenv("AUTOML_STORE", str(path))
    return path


@pytest.fixture(autouse=True)
def feature_cache(tmp_path, monkeypatch):
    """Give each test its own feature cache, and return its directory."""
    directory = tmp_path / "cache"
    monkeypatch.setenv("AUTOML_CACHE", str(directory))
    return directory
