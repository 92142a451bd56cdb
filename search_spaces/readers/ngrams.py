"""Text as TF-IDF of word or character n-grams. The n-grams are hashed, so no vocabulary is fitted or stored."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar
from unicodedata import normalize
from zlib import crc32

import numpy as np
from scipy import sparse

from search_spaces import Float, Gene, Int, Modality, Problem
from search_spaces.component import Reads
from search_spaces.core.media import ItemCost, Matrix, MediaEncoder
from search_spaces.core.state import stored_as
from search_spaces.readers.extractor import MediaFeatures, feature_extractor
from search_spaces.table import compute_squared_norms

HASH_BITS = 19  # the n-grams of each length have their own 2**HASH_BITS columns
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
TOKEN_PATTERN = re.compile(r"\w+|[^\w\s]")
MAX_CHARACTERS = 2000  # character n-grams use this many characters of a longer text, half from each end
MIN_DOCUMENT_FREQUENCY = 2
MEDIA_SPEC = Reads(Modality.TEXT, heads=(Gene("linear_svm"), Gene("linear_svm").with_arguments(bayes=1.0)))


@stored_as("word_ngrams")
@dataclass(frozen=True)
class WordNgramEncoder(MediaEncoder):
    """Computes the sublinear term frequency, `1 + log(count)`, of all n-grams of up to `max_length` words."""

    max_length: ClassVar[int] = 3

    def estimate_cost(self, item: str) -> ItemCost:
        return ItemCost(seconds=2e-5 + 1.2e-7 * len(item), feature_bytes=5 * len(item))

    def preprocess_item(self, item: str) -> np.ndarray:
        tokens = TOKEN_PATTERN.findall(_normalize_text(item))
        return np.array([crc32(token.encode(errors="replace")) for token in tokens], np.uint32)

    def encode_batch(self, inputs: list[np.ndarray]) -> Matrix:
        """Hash all n-grams of one length in one array operation, which is much faster than `HashingVectorizer`."""
        token_ids = np.concatenate(inputs)
        token_rows = np.repeat(np.arange(len(inputs)), list(map(len, inputs)))
        column_count = self.max_length << HASH_BITS
        hashes = np.zeros(len(token_ids), np.uint64)  # the hash of the n-gram that starts at each token
        cell_indices = []  # indices into the flattened matrix, one per occurrence of an n-gram
        for offset in range(self.max_length):  # the distance from the n-gram's first token to its last
            last_token_rows = token_rows[offset:]
            ngram_count = len(last_token_rows)
            prefix_hashes = (hashes ^ (hashes >> 32))[:ngram_count]
            hashes = (prefix_hashes + token_ids[offset:] + 1) * HASH_MULTIPLIER
            columns = (hashes >> (64 - HASH_BITS)).astype(int) + (offset << HASH_BITS)
            is_within_row = last_token_rows == token_rows[:ngram_count]
            cell_indices.append((last_token_rows * column_count + columns)[is_within_row])
        nonzero_cells, counts = np.unique(np.concatenate(cell_indices), return_counts=True)
        row_starts = np.searchsorted(nonzero_cells, column_count * np.arange(len(inputs) + 1))
        frequencies = 1 + np.log(counts, dtype=np.float32)
        return sparse.csr_matrix((frequencies, nonzero_cells % column_count, row_starts), (len(inputs), column_count))


@stored_as("character_ngrams")
@dataclass(frozen=True)
class CharacterNgramEncoder(WordNgramEncoder):
    """Uses characters as the tokens."""

    max_length: ClassVar[int] = 5

    def estimate_cost(self, item: str) -> ItemCost:
        character_count = min(len(item), MAX_CHARACTERS)
        return ItemCost(seconds=2e-5 + 2e-7 * character_count, feature_bytes=32 * character_count)

    def preprocess_item(self, item: str) -> np.ndarray:
        if len(item) > MAX_CHARACTERS:
            item = f"{item[: MAX_CHARACTERS // 2]} {item[-MAX_CHARACTERS // 2 :]}"
        text = " ".join(_normalize_text(item).split())
        return np.frombuffer(f" {text} ".encode("utf-32-le", "replace"), np.uint32)


def _normalize_text(text: str) -> str:
    return normalize("NFKC", text).casefold()


@stored_as("tfidf")
class TfidfTransformer(MediaFeatures):
    """Computes the L2-normalized TF-IDF of the n-grams that occur in at least `MIN_DOCUMENT_FREQUENCY` rows."""

    def __init__(self, encoder: WordNgramEncoder, max_length: int, idf_power: float) -> None:
        super().__init__(Modality.TEXT, encoder)
        self.max_length = max_length
        self.idf_power = idf_power

    def build_block(self, features: list[Matrix]) -> Matrix:
        return features[0]

    def fit_block(self, block: Matrix) -> Any:
        document_frequencies = np.bincount(block.indices, minlength=1)[: self.max_length << HASH_BITS]
        # Column 0 is always kept, since a learner needs at least one column.
        document_frequencies[0] = max(document_frequencies[0], MIN_DOCUMENT_FREQUENCY)
        columns = np.flatnonzero(document_frequencies >= MIN_DOCUMENT_FREQUENCY).astype(np.int32)
        idf = 1 + np.log((1 + block.shape[0]) / document_frequencies[columns])
        return columns, (idf**self.idf_power).astype(np.float32)

    def transform_block(self, block: Matrix, statistics: Any) -> Matrix:
        columns, weights = statistics
        block = block[:, columns]
        block.data *= weights[block.indices]
        block.data /= np.repeat(np.sqrt(compute_squared_norms(block)), np.diff(block.indptr))
        return block


IdfPower = Annotated[float, Float(0, 1.5)]


@feature_extractor(MEDIA_SPEC, order=0)
def word_ngrams(
    problem: Problem, longest: Annotated[int, Int(1, WordNgramEncoder.max_length)] = 2, rarity: IdfPower = 1.0
) -> MediaFeatures:
    return TfidfTransformer(WordNgramEncoder(), max_length=longest, idf_power=rarity)


@feature_extractor(MEDIA_SPEC, order=1, starts_with=("word_ngrams",))
def character_ngrams(
    problem: Problem, longest: Annotated[int, Int(2, CharacterNgramEncoder.max_length)] = 5, rarity: IdfPower = 1.0
) -> MediaFeatures:
    return TfidfTransformer(CharacterNgramEncoder(), max_length=longest, idf_power=rarity)
