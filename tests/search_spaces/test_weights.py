"""Incomplete copies of a real model, in a temporary Hugging Face cache."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from huggingface_hub import constants

from search_spaces.readers.sentences import minilm
from search_spaces.readers.weights import Weights

pytestmark = pytest.mark.extra

[ENCODER] = minilm.build(minilm.default, None).encoders
TEXTS = ["a wonderful film", "a dreadful meal"]


@pytest.fixture(scope="module")
def expected_features():
    return encode_texts(ENCODER)


@pytest.fixture
def incomplete_snapshot(tmp_path, monkeypatch):
    """Return the snapshot directory in a cache that has the weights and configuration, but no vocabulary."""
    original_snapshot = ENCODER.directory
    original_repository = original_snapshot.parents[1]
    repository = shutil.copytree(original_repository, tmp_path / original_repository.name, ignore=lambda *_: ["blobs"])
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    snapshot = repository / "snapshots" / original_snapshot.name
    for filename in ("tokenizer.json", "vocab.txt"):
        (snapshot / filename).unlink()
    return snapshot


def encode_texts(encoder):
    return encoder.pin(TEXTS)(TEXTS)


def delete_file_listing(snapshot):
    shutil.rmtree(snapshot.parents[1] / "trees")


@pytest.mark.slow
@pytest.mark.parametrize("has_file_listing", [True, False])
def test_missing_files_are_downloaded(expected_features, incomplete_snapshot, has_file_listing):
    if not has_file_listing:
        delete_file_listing(incomplete_snapshot)
    assert ENCODER.get_pending_download() == ENCODER.weights.source
    np.testing.assert_array_equal(encode_texts(ENCODER), expected_features)
    assert (incomplete_snapshot / "vocab.txt").is_file()
    assert ENCODER.get_pending_download() is None


def test_incomplete_snapshot_raises_when_offline(incomplete_snapshot, monkeypatch):
    delete_file_listing(incomplete_snapshot)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(OSError, match=r"is incomplete.*lacks tokenizer\.json or vocab\.txt"):
        encode_texts(ENCODER)


def test_incomplete_local_directory_raises(incomplete_snapshot):
    with pytest.raises(OSError, match=r"is incomplete.*lacks tokenizer\.json"):
        encode_texts(replace(ENCODER, weights=Weights.from_source(incomplete_snapshot)))


def test_local_directory_without_weights_raises(tmp_path):
    with pytest.raises(ValueError, match=r"source=.* has no model\.safetensors"):
        Weights.from_source(tmp_path)
