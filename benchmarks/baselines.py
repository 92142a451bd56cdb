"""Baselines without a search: a linear classifier on fixed features.

`simple` uses TF-IDF of words and characters for text, thumbnails for images, and the mean and standard deviation of
log-mel bands for audio and of frame differences for video. `frozen` uses the last layer of the smallest pretrained
encoder. Both standardize numeric columns and one-hot encode categorical columns.
"""

from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from automl.data.raw_table import as_raw_table
from automl.data.schema_inference import infer_schema
from search_spaces import Modality, SearchSpace
from search_spaces.core.media import Media
from search_spaces.readers.images import load_pixels
from search_spaces.readers.sounds import compute_log_mel, load_waveform
from search_spaces.readers.videos import load_frames
from search_spaces.table import Table

FROZEN_ENCODER_NAMES = {
    Modality.TEXT: "minilm",
    Modality.IMAGE: "dinov2_small",
    Modality.AUDIO: "whisper_base",
    Modality.VIDEO: "dinov2_small_frames",
}
THUMBNAIL_SIZE = 16
MEL_BAND_COUNT = 40
FRAME_COUNT = 8


class LinearBaseline:
    def __init__(self, name: str, task: str) -> None:
        self.name = name
        self.is_multilabel = task == "multilabel"

    def fit(self, train: pd.DataFrame) -> None:
        targets = train.filter(regex="^target_") if self.is_multilabel else train["target"]
        feature_names = [name for name in train if not name.startswith("target")]
        self.schema, table = infer_schema(as_raw_table(train), feature_names, {}, [])
        self.transformers = self._build_transformers(table)
        self.is_sparse = self.name == "simple" and any(media.modality is Modality.TEXT for media in table.media)
        self.classifier = self._build_classifier()
        blocks = [transformer.fit_transform(table) for transformer in self.transformers]
        self.classifier.fit(self._concatenate_blocks(blocks), targets)

    def predict(self, features: pd.DataFrame) -> np.ndarray:
        table = self.schema.encode(as_raw_table(features))
        blocks = [transformer.transform(table) for transformer in self.transformers]
        return self.classifier.predict(self._concatenate_blocks(blocks))

    def _build_transformers(self, table: Table) -> list[Pipeline]:
        transformers = [self._build_media_transformer(index, media.modality) for index, media in enumerate(table.media)]
        if table.numbers.size:
            select_numeric = FunctionTransformer(attrgetter("numbers"))
            transformers.append(make_pipeline(select_numeric, SimpleImputer(), StandardScaler()))
        if table.categories.size:
            select_categorical = FunctionTransformer(attrgetter("categories"))
            one_hot_encoder = OneHotEncoder(handle_unknown="ignore", min_frequency=5)
            transformers.append(make_pipeline(select_categorical, one_hot_encoder))
        return transformers

    def _build_media_transformer(self, column_index: int, modality: Modality) -> Pipeline:
        select_column = FunctionTransformer(lambda table: table.media[column_index])
        if self.name == "frozen":
            return make_pipeline(select_column, FunctionTransformer(extract_frozen_features), StandardScaler())
        if modality is not Modality.TEXT:
            return make_pipeline(select_column, FunctionTransformer(extract_simple_features), StandardScaler())
        word_tfidf = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        character_tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        return make_pipeline(select_column, FunctionTransformer(get_items), make_union(word_tfidf, character_tfidf))

    def _build_classifier(self) -> Any:
        # Without class weights, a rare label is almost never predicted.
        class_weight = "balanced" if self.is_multilabel else None
        if self.is_sparse:
            classifier = LinearSVC(C=0.5, class_weight=class_weight)
        else:
            classifier = LogisticRegression(C=0.1, max_iter=300, class_weight=class_weight)
        return OneVsRestClassifier(classifier) if self.is_multilabel else classifier

    def _concatenate_blocks(self, blocks: list[Any]) -> Any:
        matrix = sparse.hstack([sparse.csr_matrix(block) for block in blocks], "csr")
        return matrix if self.is_sparse else matrix.toarray()


def get_items(media: Media) -> np.ndarray:
    """Return the text or the file path of each row."""
    return media.items[media.item_indices]


def extract_frozen_features(media: Media) -> np.ndarray:
    component = SearchSpace()[FROZEN_ENCODER_NAMES[media.modality]]
    step = component.build(component.gene(layer="last"), None)
    return step.build_block([media.compute_features(media.pin(step.encoders[0]))])


def extract_simple_features(media: Media) -> np.ndarray:
    return np.array([extract_file_features(path, media.modality) for path in get_items(media)])


def extract_file_features(path: str, modality: Modality) -> np.ndarray:
    if modality is Modality.IMAGE:
        return load_pixels(path, THUMBNAIL_SIZE).ravel()
    if modality is Modality.AUDIO:
        sequence = compute_log_mel(load_waveform(path), MEL_BAND_COUNT)
    else:
        gray_frames = load_frames(path, FRAME_COUNT, THUMBNAIL_SIZE).mean(axis=3)
        sequence = np.abs(np.diff(gray_frames, axis=0))
    return np.concatenate([sequence.mean(axis=0), sequence.std(axis=0)]).ravel()
