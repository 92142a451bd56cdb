"""Text features from pretrained encoders."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from search_spaces import Choice, Component, Modality, Problem
from search_spaces.component import Reads, rename_component
from search_spaces.core.media import ItemCost
from search_spaces.core.state import stored_as
from search_spaces.readers.extractor import DEFAULT_HEADS, MediaFeatures, feature_extractor
from search_spaces.readers.fine_tuning import create_fine_tuning_learner
from search_spaces.readers.pretrained import (
    REQUIRED_LIBRARIES,
    Layer,
    PooledEmbeddings,
    PretrainedEncoder,
    select_pooled_layers,
)
from search_spaces.readers.weights import Weights, silence_transformers

MAX_TOKENS = 256  # a longer text is truncated
MAX_CHARACTERS = 20 * MAX_TOKENS  # bounds the time to tokenize a long text
MEAN_CHARACTERS_PER_TOKEN = 4.2
POOLING_INDICES = {"mean": [0], "first": [1], "both": [0, 1]}


@stored_as("text_encoder", "weights", "parameter_count")
@dataclass(frozen=True)
class TextEncoder(PretrainedEncoder):
    """Pools a BERT-like network's hidden states in two ways: the mean over the tokens, and the first token."""

    pooling_count = 2
    identity_template = "Sentences(weights={0.weights!r}, parameters={0.parameter_count!r})"
    supports_padding = True
    # Without these files, transformers builds a tokenizer that maps every word to [UNK], and raises no error.
    preprocessor_files = (("tokenizer.json",), ("vocab.txt",), ("vocab.json", "merges.txt"), ("*.model",))

    def estimate_cost(self, item: str) -> ItemCost:
        return self.estimate_network_cost(token_count=min(3 + len(item) / MEAN_CHARACTERS_PER_TOKEN, MAX_TOKENS))

    @cached_property
    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        with silence_transformers():
            tokenizer = AutoTokenizer.from_pretrained(self.directory, trust_remote_code=False).backend_tokenizer
        tokenizer.no_padding()
        tokenizer.enable_truncation(MAX_TOKENS)
        return tokenizer

    def load(self) -> None:
        _ = self.network, self.tokenizer

    def preprocess_item(self, item: str) -> np.ndarray:
        text = item[:MAX_CHARACTERS].encode(errors="replace").decode()  # the tokenizer rejects lone surrogates
        return np.array(self.tokenizer.encode(text).ids)

    def count_tokens(self, network_input: np.ndarray) -> float:
        return len(network_input)

    def embed_batch(self, network: Any, batch: list[np.ndarray]) -> Any:
        import torch

        lengths = np.array([len(token_ids) for token_ids in batch])
        is_token = np.arange(lengths.max()) < lengths[:, None]
        padded_ids = np.full(is_token.shape, network.config.pad_token_id or 0)
        padded_ids[is_token] = np.concatenate(batch)
        input_ids = torch.as_tensor(padded_ids, device=network.device)
        attention_mask = torch.as_tensor(is_token, device=network.device)
        output = network(input_ids=input_ids, attention_mask=attention_mask, output_hidden_states=True)
        token_weights = (attention_mask / attention_mask.sum(1, keepdim=True))[:, None]
        embeddings = [
            torch.cat([token_weights @ state.float(), state[:, :1].float()], 1)
            for state in select_pooled_layers(output.hidden_states)
        ]
        return torch.stack(embeddings, 1)


def text_encoder(
    name: str,
    source: str | os.PathLike[str],
    parameter_count: float = 85e6,
    *,
    english: bool | None = None,
    default_layer: str = "last",
    order: float = 2,
) -> Component:
    """Create a feature extractor that encodes text with a pretrained BERT-like network.

    Args:
        name: The component's name. It replaces a built-in component of the same name.
        source: A model's name on the Hugging Face hub, or a directory that `save_pretrained` wrote.
        parameter_count: The network's size without its embeddings, for the initial estimate of its encoding time.
        english: True to use the extractor only for English text, False only for other text, and None for any text.
        default_layer: The layers that are pooled by default: `"last"`, `"late"`, `"middle"`, `"last two"` or `"all"`.
        order: The search tries extractors in ascending `order`. The built-in ones have 0 to 5.

    Returns:
        A component to pass to `SearchSpace.plus`.

    Raises:
        ValueError: If `source` is a directory without `model.safetensors`.
    """
    encoder = TextEncoder(Weights.from_source(source), parameter_count)

    @feature_extractor(
        Reads(Modality.TEXT, DEFAULT_HEADS),
        order=order,
        libraries=REQUIRED_LIBRARIES,
        is_applicable=lambda problem: english in (None, problem.english),
    )
    @rename_component(name)
    def build_step(
        problem: Problem, layer: Layer = default_layer, pooling: Annotated[str, Choice(*POOLING_INDICES)] = "mean"
    ) -> MediaFeatures:
        return PooledEmbeddings(Modality.TEXT, encoder, layer=layer, pooling_indices=POOLING_INDICES[pooling])

    return build_step


# The fastest encoder is tried first, and then the others by descending size, so the best feasible one runs next.
minilm = text_encoder("minilm", "sentence-transformers/all-MiniLM-L6-v2", 11e6, english=True)
mpnet = text_encoder("mpnet", "sentence-transformers/all-mpnet-base-v2", english=True, order=3)
roberta = text_encoder("roberta", "FacebookAI/roberta-base", english=True, default_layer="last two", order=4)
e5_small = text_encoder("e5_small", "intfloat/e5-small-v2", 21e6, english=True, default_layer="last two", order=5)
multilingual_minilm = text_encoder(
    "multilingual_minilm", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 21e6, english=False
)
xlm_roberta = text_encoder("xlm_roberta", "FacebookAI/xlm-roberta-base", english=False, default_layer="late", order=3)

tuned_minilm = create_fine_tuning_learner(minilm)
tuned_multilingual_minilm = create_fine_tuning_learner(multilingual_minilm)
