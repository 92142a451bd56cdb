"""The on-disk cache of pretrained encoders' features."""

import numpy as np
import pytest

import automl
from automl.media import cache
from automl.media.cache import FeatureCache

FEATURES = np.ones((10, 1000), np.float16)


def test_oldest_features_are_evicted_above_the_size_limit(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 200_000)
    feature_cache = FeatureCache()
    for batch_index in range(30):
        feature_cache.write_features("encoder", [f"{batch_index} {index}" for index in range(10)], FEATURES)
    assert feature_cache.path.stat().st_size < 400_000
    assert list(feature_cache.read_features("encoder", ["0 0", "29 9"])) == [1]


def test_features_are_keyed_by_encoder_identity():
    FeatureCache().write_features("encoder", ["a text"], FEATURES[:1])
    assert FeatureCache().read_features("encoder", ["a text"])
    assert not FeatureCache().read_features("another revision", ["a text"])


def test_replacing_a_file_invalidates_its_features(tmp_path):
    path = tmp_path / "a.png"
    path.write_bytes(b"original")
    FeatureCache().write_features("encoder", [path], FEATURES[:1])
    assert FeatureCache().read_features("encoder", [path])
    (tmp_path / "b.png").write_bytes(b"replacement")
    (tmp_path / "b.png").replace(path)
    assert not FeatureCache().read_features("encoder", [path])


def test_corrupt_cache_warns_and_returns_no_features():
    feature_cache = FeatureCache()
    feature_cache.write_features("encoder", ["a text"], FEATURES[:1])
    feature_cache.path.write_bytes(b"not a database" * 100)
    with pytest.warns(automl.AutoMLWarning, match="continues without it"):
        assert not feature_cache.read_features("encoder", ["a text"])


def test_environment_variable_disables_the_cache(monkeypatch):
    monkeypatch.setenv("AUTOML_CACHE", "off")
    assert FeatureCache().path is None


def test_obsolete_cache_file_is_deleted_without_being_read():
    feature_cache = FeatureCache()
    feature_cache.write_features("encoder", ["a text"], FEATURES[:1])
    obsolete_path = feature_cache.path.rename(feature_cache.path.with_name("features-1.db"))
    assert not FeatureCache().read_features("encoder", ["a text"])
    assert not obsolete_path.exists()
