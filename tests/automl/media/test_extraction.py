"""End-to-end fits on media, with real workers and the smallest pretrained encoder."""

import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import automl
from anchors import Store
from anchors.portfolio import WarmStartCandidate
from anchors.warm_start import WarmStart
from automl.execution import local
from automl.search.config import SearchConfig
from automl.search.samplers.portfolio import InitialCandidateQueue, build_portfolio
from search_spaces import SearchSpace
from search_spaces.readers.sentences import minilm, text_encoder
from tests import media
from tests.studies import make_context
from tests.tables import fit_small_model, make_churn_table, make_linear_data, make_training_data

TEXTS = media.make_reviews()
LABELS = media.make_labels(80)
TEXTS_WITH_UNSEEN_WORDS = ["the stay was marvellous", "the stay was appalling"]


@pytest.fixture(scope="module")
def weights_directory():
    """Download the encoder if necessary, and return its directory."""
    [encoder] = minilm.build(minilm.default, None).encoders
    return encoder.directory


@pytest.fixture
def submitted_indices(monkeypatch):
    """Return a dict that maps each task name to the item indices submitted to workers."""
    indices_by_name = {}
    submit = local.LocalExecutor.submit

    def record_and_submit(executor, task):
        indices_by_name.setdefault(task.name, []).extend(getattr(task, "item_indices", ()))
        submit(executor, task)

    monkeypatch.setattr(local.LocalExecutor, "submit", record_and_submit)
    return indices_by_name


def run_command(*arguments):
    command = [sys.executable, "-m", "automl", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True)


@pytest.mark.slow
@pytest.mark.extra
def test_each_distinct_text_is_encoded_once_across_trials_and_fits(weights_directory, submitted_indices, feature_cache):
    dataset = TEXTS * 2, np.tile(LABELS, 2)
    model = fit_small_model(dataset, max_trials=4, only=["minilm"], n_jobs=1)
    assert sorted(submitted_indices["TextEncoder"]) == list(range(80))
    assert model.predict(TEXTS_WITH_UNSEEN_WORDS).tolist() == [1, 0]
    assert weights_directory.name[:12] in model.summary.notes[-1]

    submitted_indices.clear()
    second_model = fit_small_model(dataset, max_trials=4, only=["minilm"], n_jobs=1)
    assert not submitted_indices["TextEncoder"]
    np.testing.assert_array_equal(second_model.predict_proba(TEXTS[:8]), model.predict_proba(TEXTS[:8]))

    [cache_path] = feature_cache.iterdir()
    assert stat.S_IMODE(cache_path.stat().st_mode) == 0o600
    assert b"wonderful" not in cache_path.read_bytes()


@pytest.mark.slow
@pytest.mark.extra
def test_local_weights_are_pinned_and_their_path_is_not_in_the_store(weights_directory, tmp_path, default_store):
    directory = shutil.copytree(weights_directory, tmp_path / "private-directory")
    space = SearchSpace().plus(text_encoder("custom", directory, 11e6)).only("custom", "ridge")
    fit_small_model((TEXTS, LABELS), max_trials=1, space=space, store="default", n_jobs=1).save(
        tmp_path / "model.automl"
    )
    assert b"private-directory" not in default_store.read_bytes()
    with (directory / "model.safetensors").open("ab") as file:
        file.write(b" ")
    with pytest.raises(OSError, match="have changed since the model was fitted"):
        automl.load(tmp_path / "model.automl").predict(TEXTS_WITH_UNSEEN_WORDS)


@pytest.mark.slow
@pytest.mark.extra
def test_offline_search_skips_pretrained_encoders_and_reports_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    table_path = tmp_path / "texts.csv"
    pd.DataFrame({"text": TEXTS, "label": LABELS}).to_csv(table_path, index=False)
    result = run_command("fit", table_path, "--max-trials", 12, "--no-shipped", "-o", tmp_path / "model.automl")
    assert "could not be downloaded, so the search used only the extractors that need no download" in result.stdout
    assert result.stderr.count("Warning: downloading") == 1
    assert set(Store().query("SELECT state FROM trials WHERE cause NOTNULL")["state"]) == {"unfinished"}


@pytest.mark.extra
def test_encoder_must_fit_in_the_time_budget_and_memory_limit(weights_directory):
    data = make_training_data((media.make_reviews(5000), media.make_labels(5000)))
    space = SearchSpace().select_applicable(data.problem)
    genome = next(genome for genome in space.iter_media_genomes() if genome.features[0].name == "minilm")

    def features_fit_in_budget(time_budget, memory_fraction):
        config = SearchConfig(feature_memory_fraction=memory_fraction)
        context = make_context(data, space, time_budget, config=config, limits=automl.Limits(memory="1GB"))
        return context.cost_model.features_fit_in_budget(genome, time_fraction=1)

    assert features_fit_in_budget(time_budget=600, memory_fraction=0.25)
    assert not features_fit_in_budget(time_budget=6, memory_fraction=0.25)
    assert not features_fit_in_budget(time_budget=600, memory_fraction=0.25 / 1024)


@pytest.mark.slow
@pytest.mark.extra
@pytest.mark.parametrize("modality", ["image", "audio", "video"])
def test_missing_and_unreadable_files_are_reported_and_rows_stay_aligned(modality, tmp_path):
    table = media.write_files(tmp_path, modality, 24)
    Path(table["file"][1]).write_bytes(b"corrupt")
    Path(table["file"][2]).write_bytes(b"")
    Path(table["file"][4]).unlink()
    table.loc[7, "file"] = None
    with pytest.warns(automl.AutoMLWarning) as fit_warnings:
        model = fit_small_model(table, max_trials=1, n_jobs=1)
    with pytest.warns(automl.AutoMLWarning) as evaluate_warnings:
        model.evaluate(table)
    for warnings in (fit_warnings, evaluate_warnings):
        missing_message, unreadable_message = (str(warning.message) for warning in warnings)
        assert missing_message.startswith("1 of the files") and "004" in missing_message
        assert unreadable_message.startswith("2 of the files")
        assert "001" in unreadable_message and "002" in unreadable_message
    with pytest.warns(automl.AutoMLWarning, match="3 of the rows have a missing or unreadable file.*001.*002.*004"):
        predictions = model.predict_frame(table)["label"]
    assert predictions.index[predictions.isna()].tolist() == [1, 2, 4]
    assert (predictions == table["label"]).drop([1, 2, 4, 7]).all()


@pytest.mark.slow
@pytest.mark.extra
def test_saved_model_predicts_a_directory_of_new_files_in_another_process(tmp_path):
    media.write_files(tmp_path / "train", "image")
    new_table = media.write_files(tmp_path / "new", "image", 6, seed=1)
    model = fit_small_model(tmp_path / "train", max_trials=1, n_jobs=1)
    model.save(tmp_path / "model.automl")
    assert (model.refit(tmp_path / "train").predict(new_table["file"].tolist()) == new_table["label"]).all()
    shutil.rmtree(tmp_path / "train")
    header, *lines = run_command("predict", tmp_path / "model.automl", tmp_path / "new").stdout.split()
    assert header == "file,label"
    directory_names = [line.split("/")[0] for line in lines]
    predicted_labels = [line.split(",")[1] for line in lines]
    assert directory_names == predicted_labels == sorted(new_table["label"])


@pytest.mark.slow
@pytest.mark.extra
def test_commands_print_no_pytorch_warnings_at_exit(weights_directory, tmp_path):
    table_path = tmp_path / "texts.csv"
    pd.DataFrame({"text": TEXTS, "target": LABELS}).to_csv(table_path, index=False)
    jobs_path = tmp_path / "jobs.toml"
    jobs_path.write_text(
        '[[jobs]]\nname = "job"\ndataset = "texts.csv"\nspace = ["minilm", "ridge"]\nmax_trials = 1\nn_jobs = 1'
    )
    run_command("batch", jobs_path, "--out", tmp_path / "output")
    job_directory = tmp_path / "output" / "job"
    assert "leaked" not in next(job_directory.glob("*log*")).read_text()
    assert run_command("predict", job_directory / "model.automl", table_path).stderr == ""


@pytest.mark.slow
def test_model_combines_text_with_numeric_columns():
    x, y = make_linear_data(400, 2)
    target = y + 3 * media.make_labels(400)
    table = pd.DataFrame({"review": media.make_reviews(400), "a": x[:, 0], "b": x[:, 1], "target": target})
    assert fit_small_model(table[:300], cv=table[300:], max_trials=3, n_jobs=1).validation_score < 0.7


@pytest.mark.extra
def test_encoder_is_evaluated_early_when_the_table_has_other_columns():
    table = make_churn_table().assign(review=media.make_reviews(300))
    space = SearchSpace().select_applicable(make_training_data(table, target="churned").problem)
    anchors = [WarmStartCandidate(genome, "a table") for genome in space.list_default_genomes()]
    queue = InitialCandidateQueue(build_portfolio(space, WarmStart(similar_candidates=anchors)), SearchConfig())
    started_genomes = []
    while "minilm" not in str(entry := queue.pop_candidate({}, allows_offspring=False)):
        group, candidate = entry
        if candidate.genome not in started_genomes:
            queue.record_start(group, candidate.genome)
            started_genomes.append(candidate.genome)
    assert len(started_genomes) < 10


@pytest.mark.slow
def test_anchors_transfer_only_within_a_modality_and_contain_no_text(default_store):
    def list_anchor_origins(dataset):
        return set(automl.suggest(dataset, store=Store(shipped=False))["origin"]) - {"default"}

    fit_small_model(make_linear_data(), max_trials=1, store="default")
    fit_small_model(automl.Dataset((TEXTS, LABELS), name="reviews"), only=["word_ngrams"], store="default")
    assert list_anchor_origins((media.make_reviews(60, seed=1), LABELS[:60])) == {"anchor from reviews"}
    assert not list_anchor_origins((media.make_sine_series(), LABELS[:40]))
    with closing(sqlite3.connect(default_store)) as connection:
        assert "wonderful" not in "".join(connection.iterdump())


@pytest.mark.slow
@pytest.mark.extra
def test_fallback_model_uses_media_features():
    with pytest.warns(automl.AutoMLWarning, match="too short"):
        model = automl.fit((media.make_striped_images(), LABELS[:40]), time_budget=0.01, store=None, n_jobs=1)
    assert (model.predict(media.make_striped_images(seed=1)) == LABELS[:40]).all()


@pytest.mark.slow
def test_classifier_accepts_a_list_of_texts():
    classifier = automl.AutoMLClassifier(time_budget=None, max_trials=1, n_jobs=1).fit(TEXTS, LABELS)
    assert classifier.score(media.make_reviews(seed=1), LABELS) == 1
