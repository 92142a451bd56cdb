"""The contract of feature extractors, tested with real files and the smallest pretrained encoders."""

import pickle
from dataclasses import replace
from functools import cache
from random import Random

import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model
from threadpoolctl import threadpool_limits

from search_spaces import SearchSpace, Stage
from search_spaces.core.media import UnreadableError
from search_spaces.models import ridge
from search_spaces.mutation import MutationContext, mutate
from search_spaces.parts import Stopping
from search_spaces.pipeline import fit_pipeline
from search_spaces.readers import images, ngrams, sounds, videos
from search_spaces.readers.pretrained import PooledEmbeddings
from search_spaces.readers.weights import Weights
from tests import media
from tests.serialization import encode_and_decode
from tests.tables import SLOW_LEARNERS, make_linear_data, make_training_data

SPACE = SearchSpace()
SMALLEST_PRETRAINED_NAMES = ["minilm", "dinov2_small", "whisper_base", "dinov2_small_frames"]
BASE_INSTALL_NAMES = ["word_ngrams", "character_ngrams", "interval_quantiles", "series_values"]
NON_PRETRAINED_NAMES = [
    component.name
    for component in SPACE.list_components(Stage.FEATURES)
    if component.reads and not isinstance(component.build(component.default, None), PooledEmbeddings)
]
EXTRACTOR_NAMES = [
    pytest.param(name, marks=[] if name in BASE_INSTALL_NAMES else [pytest.mark.slow, pytest.mark.extra])
    for name in NON_PRETRAINED_NAMES + SMALLEST_PRETRAINED_NAMES
]


@pytest.fixture(scope="module")
def make_media_data(tmp_path_factory):
    """Return a cached function that creates training data with one media column."""

    @cache
    def make_data(modality, task="binary"):
        if modality in ("text", "series"):
            items = media.make_reviews() if modality == "text" else media.make_sine_series()
        else:
            items = media.write_files(tmp_path_factory.mktemp(modality), modality, 24)["file"]
        table = pd.DataFrame({"item": pd.Series(items)})
        labels = media.make_labels(len(table))
        noise = np.random.default_rng(0).normal(0, 0.1, len(table))
        if task == "mixed":
            table = table.assign(noise=noise, category=list("aabb") * (len(table) // 4))
        targets = {
            "regression": labels + noise,
            "multilabel": np.column_stack([labels, 1 - labels]),
            "multiclass": np.concatenate([labels[:6] + 2, labels[6:]]),
        }
        return make_training_data((table, targets.get(task, labels)))

    return make_data


def get_default_encoder(extractor_name):
    extractor = SPACE[extractor_name]
    [encoder] = extractor.build(extractor.default, None).encoders
    return encoder


def get_default_genome(learner_name, data):
    genomes = SPACE.select_applicable(data.problem).list_default_genomes()
    return next(genome for genome in genomes if genome.model.name == learner_name)


def fit_first_fold(genome, data, rounds=None):
    """Return the fitted pipeline and the fold's validation rows."""
    train, validation = (data.sample[indices] for indices in data.folds.splits[0])
    with threadpool_limits(1):  # workers also use one thread
        return fit_pipeline(genome, SPACE, data.problem, train, Stopping(validation, rounds=rounds)), validation


def assert_pipeline_contract(pipeline, validation, max_loss_ratio=0.6):
    """Assert that the pipeline beats the baseline, predicts single rows after loading, and accepts missing items."""
    predictions = pipeline.predict(validation.table)
    baseline = validation.compute_baseline().repeat(len(validation), axis=0)
    loss = validation.loss.compute_row_losses(validation.y, predictions).mean()
    baseline_loss = validation.loss.compute_row_losses(validation.y, baseline).mean()
    assert loss < max_loss_ratio * baseline_loss

    loaded_pipeline = encode_and_decode(pickle.loads(pickle.dumps(pipeline)))
    single_row_predictions = [loaded_pipeline.predict(validation.table[index : index + 1]) for index in range(3)]
    np.testing.assert_allclose(np.vstack(single_row_predictions), predictions[:3], atol=0.02)

    [column] = validation.table.media
    missing_value = "" if column.modality == "text" else None
    empty_column = replace(column, items=np.full(len(column.items), missing_value, object))
    assert np.isfinite(pipeline.predict(replace(validation.table, media=(empty_column,))[:2])).all()


@pytest.mark.parametrize("name", EXTRACTOR_NAMES)
def test_extractor_meets_pipeline_contract(make_media_data, name):
    data = make_media_data(SPACE[name].reads.modality)
    genomes = SPACE.select_applicable(data.problem).iter_media_genomes()
    genome = next(genome for genome in genomes if genome.features[-1].name == name)
    assert_pipeline_contract(*fit_first_fold(genome, data))


@pytest.mark.slow
@pytest.mark.parametrize("task", ["mixed", "regression", "multilabel", "multiclass"])
@pytest.mark.parametrize("modality", ["text", "series"], ids=["sparse", "dense"])
def test_applicable_learners_fit_extracted_features(make_media_data, modality, task):
    data = make_media_data(modality, task)
    for genome in SPACE.select_applicable(data.problem).list_default_genomes():
        name = genome.model.name
        if SPACE[name].reads or (name in SLOW_LEARNERS and task != "mixed"):
            continue
        max_loss_ratio = 1.01 if "trees" in name or task == "multiclass" else 0.9
        assert_pipeline_contract(*fit_first_fold(genome, data), max_loss_ratio)


@pytest.mark.slow
@pytest.mark.extra
def test_fine_tuning_updates_only_its_copy_of_the_network(make_media_data):
    data = make_media_data("text")
    genome = get_default_genome("tuned_minilm", data)
    encoder = data.sample.table.media[0].pin(get_default_encoder("minilm"))
    original_features = encoder(["a fine day"])
    pipeline, validation = fit_first_fold(replace(genome, model=genome.model.with_arguments(layers=1)), data, rounds=1)
    assert_pipeline_contract(pipeline, validation)
    np.testing.assert_array_equal(encoder(["a fine day"]), original_features)
    frozen_parameter = next(encoder.network.encoder.layer[-1].parameters()).float().numpy()
    assert 0 < np.abs(pipeline.learner.parameters[0] - frozen_parameter).max() < 0.05


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("minilm", "Sentences(weights={}, parameters=11000000.0)"),
        ("dinov2_small", "Pictures(weights={}, parameters=21000000.0, size=112, mirrored=False)"),
        ("whisper_base", "Speech(weights={}, parameters=20000000.0)"),
        ("dinov2_small_frames", "Frames(weights={}, parameters=21000000.0, size=112, mirrored=False, moments=4)"),
    ],
)
def test_encoder_identity_matches_existing_feature_caches(name, expected):
    encoder = replace(get_default_encoder(name), weights=Weights("owner/model", "abc", "float32"))
    assert encoder.identity == expected.format("Weights(source='owner/model', revision='abc', precision='float32')")


def test_mutation_keeps_an_extractor_if_data_has_only_media(make_media_data):
    space = SPACE.select_applicable(make_media_data("text").problem)
    rng = Random(0)
    genome = space.list_default_genomes()[0]
    for _ in range(300):
        genome, _ = mutate(genome, MutationContext(space, rng))
        assert any(space[gene.name].reads for _, gene in genome)


@pytest.mark.extra
def test_mutation_removes_extractors_from_fine_tuning_genomes(make_media_data):
    space = SPACE.select_applicable(make_media_data("text").problem)
    rng = Random(0)
    children = [
        mutate(genome, MutationContext(space, rng))[0] for genome in space.list_default_genomes() for _ in range(50)
    ]
    fine_tuning_children = [child for child in children if space[child.model.name].reads]
    assert fine_tuning_children
    assert not any(space[gene.name].reads for child in fine_tuning_children for gene in child.features)


def test_stacked_features_do_not_leak_training_labels():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"text": media.make_reviews(400), "noise": rng.normal(size=400)})
    data = make_training_data((table, rng.random(400) < 0.5))
    prepared_data = []

    def record_prepared_data(key, prepare):
        prepared_data.append(prepare())
        return prepared_data[-1]

    genome = get_default_genome("boosted_trees", data)
    fit_pipeline(genome, SPACE, data.problem, data.sample, Stopping(rounds=2), record_prepared_data)
    stacked_scores = prepared_data[-1].train.table.numbers[:, -1]
    assert abs(np.corrcoef(stacked_scores, data.sample.y[:, 0])[0, 1]) < 0.2


@pytest.mark.parametrize(("row_count", "column_count"), [(200, 10), (30, 80)])
def test_ridge_matches_scikit_learn(row_count, column_count, monkeypatch):
    monkeypatch.setattr(ridge, "PENALTIES", [0.5])
    x, y = make_linear_data(row_count, column_count)
    sample = make_training_data((x, y), weights=np.arange(1, row_count + 1)).sample
    learner = ridge.Ridge()
    learner.fit(sample, Stopping())
    expected = sklearn.linear_model.Ridge(0.5 * column_count).fit(x, y, sample.weights).predict(x)
    np.testing.assert_allclose(learner.predict(sample.table)[:, 0], expected, atol=1e-3)


@pytest.mark.parametrize("encoder", [ngrams.WordNgramEncoder(), ngrams.CharacterNgramEncoder()], ids=repr)
def test_ngrams_do_not_span_texts_in_a_batch(encoder):
    texts = ["Ab ab AB", "", "x", "ab " * 10_000, "\ud800 日本語"]
    batch_features = encoder(texts)
    for index, text in enumerate(texts):
        assert (batch_features[index] != encoder([text])).nnz == 0


def test_word_ngram_counts_ignore_case():
    counts = np.exp(ngrams.WordNgramEncoder()(["Ab ab AB"]).data - 1)
    assert counts.round().tolist() == [3, 2, 1]


@pytest.mark.extra
@pytest.mark.parametrize("variant", ["L", "LA", "RGBA", "P", "CMYK", "I;16", "rotated", "transparent"])
def test_image_pixels_are_independent_of_mode_and_orientation(variant, tmp_path):
    from PIL import ExifTags, Image, ImageOps

    grayscale = np.add.outer(np.arange(40) * 4, np.arange(60)).astype(np.uint8)
    grayscale[:10, :20] = 255
    image = Image.fromarray(grayscale)
    path = tmp_path / ("image.jpg" if variant == "rotated" else "image.tiff")
    if variant == "rotated":
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6  # displayed after a clockwise rotation by 90 degrees
        image.rotate(90, expand=True).convert("RGB").save(path, exif=exif, quality=98)
    elif variant == "transparent":
        Image.merge("LA", [Image.new("L", image.size), ImageOps.invert(image)]).save(path)
    elif variant == "I;16":
        Image.fromarray(grayscale.astype(np.uint16) * 257).save(path)
    else:
        image.convert(variant).save(path)
    np.testing.assert_allclose(images.load_pixels(path, 20), images.load_pixels(grayscale, 20), atol=3)


@pytest.mark.extra
@pytest.mark.parametrize(("filename", "sample_rate", "layout"), [("a.wav", 44_100, "stereo"), ("a.flac", 8000, "mono")])
def test_waveform_is_independent_of_sample_rate_and_layout(filename, sample_rate, layout, tmp_path):
    expected = sounds.load_waveform(media.write_audio(tmp_path / "reference.wav", 440))
    waveform = sounds.load_waveform(media.write_audio(tmp_path / filename, 440, sample_rate=sample_rate, layout=layout))
    np.testing.assert_allclose(waveform[100:6000], expected[100:6000], atol=0.005)


@pytest.mark.slow
@pytest.mark.extra
def test_spectrogram_matches_whisper_feature_extractor():
    from transformers import WhisperFeatureExtractor

    waveform = np.random.default_rng(0).normal(0, 0.1, 8000).astype(np.float32)
    expected = WhisperFeatureExtractor()(waveform, sampling_rate=16_000).input_features[0].T
    np.testing.assert_allclose(sounds.compute_log_mel(waveform, 80)[2:48] / 4 + 1, expected[2:48], atol=1e-3)


@pytest.mark.extra
def test_frames_are_evenly_spaced_over_a_long_video(tmp_path):
    brightening_images = [np.full((16, 16, 3), index // 2, np.uint8) for index in range(400)]
    path = media.write_video(tmp_path / "long.mp4", brightening_images)
    brightness = videos.load_frames(path, size=4, position_count=4).mean(axis=(1, 2, 3))
    np.testing.assert_allclose(brightness, [12, 62, 112, 162], atol=4)


@pytest.mark.extra
def test_playlist_with_audio_suffix_is_unreadable(tmp_path):
    media.write_audio(tmp_path / "other.wav", 440)
    (tmp_path / "playlist.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(UnreadableError):
        sounds.load_waveform(tmp_path / "playlist.wav")
