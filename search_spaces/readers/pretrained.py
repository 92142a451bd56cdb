"""Frozen pretrained networks as encoders.

One forward pass computes several poolings of several layers, so the search can choose among them at no cost.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from search_spaces import Choice, Modality
from search_spaces.core.media import ItemCost, Matrix, MediaEncoder
from search_spaces.core.state import stored_as
from search_spaces.readers.extractor import MediaFeatures
from search_spaces.readers.weights import FileSets, Weights

REQUIRED_LIBRARIES = ("torch", "transformers")
POOLED_DEPTHS = (0.5, 0.75, 1)  # the layers that are pooled, as fractions of the network's depth
DEPTH_INDICES = {"last": [2], "late": [1], "middle": [0], "last two": [1, 2], "all": [0, 1, 2]}
CPU_BATCH_TOKENS = 2048  # a larger batch does not fit in the CPU cache
GPU_BATCH_TOKENS = 16 * CPU_BATCH_TOKENS
MAX_PADDING_RATIO = 1.25  # the maximum ratio of the longest input in a batch to the shortest
FLOPS_PER_CORE = 200e9  # assumed until an encoder has been timed
MAX_FEATURE_MAGNITUDE = 6e4  # fits in float16

Layer = Annotated[str, Choice(*DEPTH_INDICES)]


@dataclass(frozen=True)
class PretrainedEncoder(MediaEncoder):
    """Encodes items as the pooled hidden states of a transformer, in float16."""

    weights: Weights
    parameter_count: float  # the network's size, excluding the embeddings

    pooling_count: ClassVar[int]
    # Formatted with the encoder. Changing it invalidates the features that users have cached on disk.
    identity_template: ClassVar[str]
    supports_padding: ClassVar[bool] = False  # whether inputs of different lengths can share a batch
    preprocessor_files: ClassVar[FileSets] = ((),)  # the files that are required besides the network's

    @abstractmethod
    def count_tokens(self, network_input: np.ndarray) -> float: ...

    @abstractmethod
    def embed_batch(self, network: Any, batch: list[np.ndarray]) -> Any:
        """Return the pooled hidden states, as a tensor of shape (items, depths, poolings, hidden size)."""

    def estimate_network_cost(self, token_count: float, preprocessing_seconds: float = 0) -> ItemCost:
        hidden_size = (self.parameter_count / 144) ** 0.5  # assuming 12 layers of 12 * hidden_size**2 parameters
        network_seconds = 2 * self.parameter_count * token_count / FLOPS_PER_CORE
        feature_bytes = np.dtype(np.float16).itemsize * len(POOLED_DEPTHS) * self.pooling_count * hidden_size
        return ItemCost(network_seconds + preprocessing_seconds, feature_bytes)

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields without the cached properties, so that no network is pickled."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __str__(self) -> str:
        return str(self.weights)

    @cached_property
    def directory(self) -> Path:
        return self.weights.fetch_directory(self.preprocessor_files)

    @cached_property
    def network(self) -> Any:
        return self.weights.load_network(self.directory)

    @property
    def identity(self) -> str:
        return self.identity_template.format(self)

    def load(self) -> None:
        _ = self.network

    def pin(self, items: Sequence[Any]) -> Self:
        directory = self.weights.fetch_directory(self.preprocessor_files)
        return replace(self, weights=self.weights.pin(directory))

    def get_pending_download(self) -> str | None:
        return None if self.weights.find_directory(self.preprocessor_files) else self.weights.source

    def encode_batch(self, inputs: list[np.ndarray]) -> Matrix:
        import torch

        with torch.inference_mode():
            features = self.embed_inputs(self.network, inputs).flatten(1)
            return features.clamp(-MAX_FEATURE_MAGNITUDE, MAX_FEATURE_MAGNITUDE).half().numpy(force=True)

    def embed_inputs(self, network: Any, inputs: list[np.ndarray]) -> Any:
        """Apply `embed_batch` to batches of inputs of similar length, and return the results in the given order."""
        import torch

        max_tokens = CPU_BATCH_TOKENS if network.device.type == "cpu" else GPU_BATCH_TOKENS
        max_length_ratio = MAX_PADDING_RATIO if self.supports_padding else 1
        order = np.argsort([len(network_input) for network_input in inputs], kind="stable")
        batches = [[inputs[order[0]]]]
        for index in order[1:]:
            network_input = inputs[index]
            batch = batches[-1]
            is_full = (len(batch) + 1) * self.count_tokens(network_input) > max_tokens
            if is_full or len(network_input) > len(batch[0]) * max_length_ratio:
                batches.append([network_input])
            else:
                batch.append(network_input)
        return torch.cat([self.embed_batch(network, batch) for batch in batches])[np.argsort(order)]


def select_pooled_layers(hidden_states: Sequence[Any]) -> list[Any]:
    """Return the states at `POOLED_DEPTHS`, given the embeddings followed by each layer's output."""
    layer_count = len(hidden_states) - 1
    return [hidden_states[round(depth * layer_count)] for depth in POOLED_DEPTHS]


@stored_as("pooled_embeddings", "shape", "selection")
class PooledEmbeddings(MediaFeatures):
    """Selects layers and poolings from the features of pretrained encoders, and averages them over the encoders."""

    def __init__(
        self, modality: Modality, *encoders: PretrainedEncoder, layer: str, pooling_indices: list[int]
    ) -> None:
        super().__init__(modality, *encoders)
        self.shape = len(POOLED_DEPTHS), encoders[0].pooling_count
        self.selection = np.ix_(DEPTH_INDICES[layer], pooling_indices)

    def build_block(self, features: list[Matrix]) -> Matrix:
        row_count = len(features[0])
        embeddings = [
            encoder_features.reshape(row_count, *self.shape, -1)[:, *self.selection].reshape(row_count, -1)
            for encoder_features in features
        ]
        if len(embeddings) == 1:
            return embeddings[0].astype(np.float32)
        return np.mean(embeddings, axis=0, dtype=np.float32)
