"""Inference of whether a column contains text, images, audio, video or series, from a sample of its cells."""

import os
import re
from typing import Any

import numpy as np
import pandas as pd

from automl.data.cells import MODALITIES_BY_SUFFIX, is_pil_image
from automl.data.columns import Kind
from automl.data.kinds import infer_kind
from automl.data.media import is_existing_file
from automl.data.media_arrays import SHAPE_SAMPLE_SIZE, drop_empty_cells, parse_array
from automl.data.raw_table import RawTable
from search_spaces import Modality

SAMPLE_SIZE = 500  # the number of cells from which the modality is inferred
MIN_MATCHING_FRACTION = 0.8  # at least this fraction of the sampled cells must be arrays, or paths of one modality
MAX_CATEGORY_COUNT = 30  # up to this many distinct arrays or sentences may be categories if they repeat
MIN_DISTINCT_TEXT_COUNT = 15
MIN_PHRASE_WORDS = 2
MIN_SENTENCE_WORDS = 5
WORD_COUNT_CHARACTERS = 200  # words are counted in this many leading characters of each cell
UNSPACED_WORD = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{1,2}")  # in Thai, Lao, Japanese or Chinese
ARRAY_TEXT = re.compile(r"\[(?:[\[\]\s\d.,eE+-]|nan|NaN|null|None)*+(?<=\])")


def infer_modality(raw_table: RawTable, name: str, is_only_column: bool) -> Modality | None:
    """Return the modality of column `name`, or None if it has numbers, dates or categories."""
    cells = raw_table.frame[name]
    sampled_cells = sample_cells(cells)
    if modality := _infer_non_text_modality(sampled_cells):
        return None if _are_categories_with_suffixes(raw_table, sampled_cells) else modality
    if (
        is_free_text(cells, sampled_cells, is_only_column)
        and infer_kind(cells, raw_table.is_text_format) is Kind.CATEGORY
    ):
        return Modality.TEXT
    return None


def sample_cells(cells: pd.Series) -> list[Any]:
    """Return evenly spaced cells that are not missing, or none if the dtype is numeric or temporal."""
    if cells.dtype.kind not in "OU":
        return []
    sampled_cells = cells.iloc[:: len(cells) // SAMPLE_SIZE + 1].dropna()
    return (sampled_cells if len(sampled_cells) else cells.dropna().head(SAMPLE_SIZE)).tolist()


def is_free_text(cells: pd.Series, sampled_cells: list[Any], is_only_column: bool) -> bool:
    """Return whether `cells` are mostly unique phrases, or many different sentences.

    If `is_only_column` is true, mostly unique single words count too.
    """
    if not sampled_cells or cells.dtype == "category" or not all(isinstance(cell, str) for cell in sampled_cells):
        return False
    mean_word_count = np.mean([_count_words(cell[:WORD_COUNT_CHARACTERS]) for cell in sampled_cells])
    if mean_word_count < MIN_PHRASE_WORDS and not is_only_column:
        return False
    distinct_count = cells.nunique()
    is_mostly_unique = distinct_count > cells.count() / 2
    has_many_sentences = mean_word_count >= MIN_SENTENCE_WORDS and distinct_count > MAX_CATEGORY_COUNT
    return bool(distinct_count >= MIN_DISTINCT_TEXT_COUNT and (is_mostly_unique or has_many_sentences))


def _count_words(text: str) -> int:
    return len(UNSPACED_WORD.sub(r" \g<0> ", text).split())


def _infer_non_text_modality(cells: list[Any]) -> Modality | None:
    """Return the modality of paths, images or arrays. A 3-D array, or a 2-D array of bytes, is an image."""
    if not (cells := drop_empty_cells(cells)):
        return None
    if all(isinstance(cell, str | os.PathLike) for cell in cells):
        texts = [os.fspath(cell).strip() for cell in cells]
        return _infer_path_modality(texts) or (Modality.SERIES if _are_series_texts(texts) else None)
    if all(map(is_pil_image, cells)):
        return Modality.IMAGE
    try:
        arrays = [parse_array(cell) for cell in cells[:SHAPE_SAMPLE_SIZE]]
    except ValueError, TypeError:
        return None
    if any(array.ndim == 3 or (array.ndim == 2 and array.dtype == np.uint8) for array in arrays):
        return Modality.IMAGE
    return Modality.SERIES if all(array.ndim for array in arrays) else None


def _infer_path_modality(texts: list[str]) -> Modality | None:
    """Return the modality whose suffixes most `texts` have. URLs do not count."""
    modalities = [
        None if "://" in text else MODALITIES_BY_SUFFIX.get(text[text.rfind(".") :].lower()) for text in texts
    ]
    top_modality = max(set(modalities), key=modalities.count)
    return top_modality if modalities.count(top_modality) > MIN_MATCHING_FRACTION * len(texts) else None


def _are_series_texts(texts: list[str]) -> bool:
    array_texts = [text for text in texts if ARRAY_TEXT.fullmatch(text)]
    # A few arrays that repeat, such as [0, 10], are the labels of bins.
    is_varied = len(set(array_texts)) > min(MAX_CATEGORY_COUNT, len(array_texts) / 2)
    return len(array_texts) > MIN_MATCHING_FRACTION * len(texts) and is_varied


def _are_categories_with_suffixes(raw_table: RawTable, cells: list[Any]) -> bool:
    """Return whether `cells` repeat and name no existing file, like domain names that end in the audio suffix .au."""
    if not all(isinstance(cell, str) for cell in cells) or len(texts := set(cells)) > len(cells) / 2:
        return False
    return not any(text.lstrip().startswith("[") or is_existing_file(text, raw_table) for text in texts)
