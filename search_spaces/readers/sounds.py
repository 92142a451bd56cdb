"""Audio features: statistics of a log-mel spectrogram, and Whisper's pretrained encoder."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from search_spaces import Choice, Component, Modality, Problem
from search_spaces.component import Reads, rename_component
from search_spaces.core.media import ItemCost, Matrix, MediaEncoder, UnreadableError
from search_spaces.core.state import stored_as
from search_spaces.readers.extractor import DEFAULT_HEADS, HEADS_WITH_TREES, MediaFeatures, feature_extractor
from search_spaces.readers.pretrained import (
    REQUIRED_LIBRARIES,
    Layer,
    PooledEmbeddings,
    PretrainedEncoder,
    select_pooled_layers,
)
from search_spaces.readers.streams import get_duration_seconds, open_container
from search_spaces.readers.weights import Weights

# The spectrogram's parameters are Whisper's. Lengths are in samples.
SAMPLE_RATE = 16_000
WINDOW_LENGTH = 400
HOP_LENGTH = 160
DYNAMIC_RANGE = 8  # in powers of ten, so 80 dB
MAX_SECONDS = 30  # a longer recording is truncated
WHISPER_TOKENS_PER_SECOND = 50
PADDING_MULTIPLE = SAMPLE_RATE // 2  # gives many waveforms the same length, so that they can share a batch

MEL_BAND_COUNT = 40
SEGMENT_COUNT = 8
FRAME_LAGS = (1, 4, 16)
LEVEL_QUANTILES = (0.1, 0.5, 0.9, 1)
POOLING_INDICES = {"mean": [0], "mean and spread": [0, 1], "halves": [2, 3]}


def load_waveform(path: Path | None) -> np.ndarray:
    """Return the mono waveform of the first `MAX_SECONDS` at `SAMPLE_RATE`, or silence if `path` is None."""
    import av

    if path is None:
        return np.zeros(PADDING_MULTIPLE, np.float32)
    max_sample_count = MAX_SECONDS * SAMPLE_RATE
    resampler = av.AudioResampler("fltp", rate=SAMPLE_RATE)
    chunks = []
    sample_count = 0
    with open_container(path) as container:
        source_frames = chain(container.decode(audio=0), [None])  # None flushes the resampler
        for frame in chain.from_iterable(map(resampler.resample, source_frames)):
            chunks.append(frame.to_ndarray().mean(axis=0))
            sample_count += frame.samples
            if sample_count >= max_sample_count:
                break
        return np.nan_to_num(np.concatenate(chunks)[:max_sample_count], posinf=0, neginf=0)


def _read_duration_seconds(path: Path | None) -> float:
    """Return the duration that would be decoded, which is 0 for a missing or unreadable file."""
    if path is not None:
        with suppress(UnreadableError), open_container(path) as container:
            return min(get_duration_seconds(container), MAX_SECONDS)
    return 0


def compute_log_mel(waveform: np.ndarray, band_count: int) -> np.ndarray:
    """Return the log-mel spectrogram, of shape (frames, bands)."""
    frame_count = max(len(waveform) // HOP_LENGTH, 1)
    windows = sliding_window_view(np.pad(waveform, WINDOW_LENGTH // 2), WINDOW_LENGTH)[::HOP_LENGTH][:frame_count]
    hann_window = np.hanning(WINDOW_LENGTH + 1)[:-1].astype(np.float32)
    power = np.square(np.abs(np.fft.rfft(windows * hann_window)))
    levels = np.log10(np.maximum(power @ _build_mel_filter_bank(band_count), 1e-10))
    return np.maximum(levels, levels.max() - DYNAMIC_RANGE)


@cache
def _build_mel_filter_bank(band_count: int) -> np.ndarray:
    """Return triangular filters of equal area on Slaney's mel scale: linear up to 1 kHz, and logarithmic above."""
    nyquist_mel = 15 + 27 * np.log(SAMPLE_RATE / 2000) / np.log(6.4)
    edge_mels = np.linspace(0, nyquist_mel, band_count + 2)
    edge_frequencies = np.where(edge_mels < 15, edge_mels * 200 / 3, 1000 * 6.4 ** ((edge_mels - 15) / 27))
    frequencies = np.fft.rfftfreq(WINDOW_LENGTH, 1 / SAMPLE_RATE)
    filters = [
        np.interp(frequencies, vertices, [0, 2 / np.ptp(vertices), 0])
        for vertices in sliding_window_view(edge_frequencies, 3)
    ]
    return np.array(filters, np.float32).T


@stored_as("mel_statistics")
@dataclass(frozen=True)
class MelStatisticsEncoder(MediaEncoder):
    """Computes the level distribution, the rate of change and the per-segment means of each mel band."""

    def estimate_cost(self, item: Path | None) -> ItemCost:
        return ItemCost(seconds=2e-3 + 1e-3 * _read_duration_seconds(item), feature_bytes=2600)

    def preprocess_item(self, item: Path | None) -> np.ndarray:
        spectrogram = compute_log_mel(load_waveform(item), MEL_BAND_COUNT)
        peak_level = spectrogram.max()
        levels = spectrogram - peak_level
        segment_weights = _compute_segment_weights(spectrogram)
        band_statistics = [
            levels.std(axis=0),
            np.quantile(levels, LEVEL_QUANTILES, axis=0),
            *(np.abs(levels - np.roll(levels, lag, axis=0)).mean(axis=0) for lag in FRAME_LAGS),
            segment_weights @ levels / segment_weights.sum(axis=1, keepdims=True),
        ]
        return np.append(np.vstack(band_statistics), [peak_level, np.log(len(levels))])

    def encode_batch(self, inputs: list[np.ndarray]) -> Matrix:
        return np.array(inputs, np.float32)


def _compute_segment_weights(spectrogram: np.ndarray) -> np.ndarray:
    """Return Gaussian weights of shape (segments, frames), for segments of equal cumulative loudness."""
    cumulative_loudness = np.cumsum((10 ** (spectrogram / 4)).sum(axis=1))
    frame_positions = SEGMENT_COUNT * cumulative_loudness / cumulative_loudness[-1]
    segment_centers = np.arange(SEGMENT_COUNT) + 0.5
    return np.exp(-np.square(frame_positions - segment_centers[:, None]) * 2) + 1e-30


@stored_as("whisper_encoder", "weights", "parameter_count")
@dataclass(frozen=True)
class WhisperEncoder(PretrainedEncoder):
    """Pools Whisper's hidden states over time: the mean, the standard deviation, and the mean of each half."""

    pooling_count = 4
    identity_template = "Speech(weights={0.weights!r}, parameters={0.parameter_count!r})"

    def estimate_cost(self, item: Path | None) -> ItemCost:
        padded_seconds = _read_duration_seconds(item) + 0.3
        return self.estimate_network_cost(WHISPER_TOKENS_PER_SECOND * padded_seconds, preprocessing_seconds=2e-3)

    def preprocess_item(self, item: Path | None) -> np.ndarray:
        waveform = load_waveform(item)
        padded_waveform = np.pad(waveform, (0, -len(waveform) % PADDING_MULTIPLE))
        return compute_log_mel(padded_waveform, self.network.config.num_mel_bins) / 4 + 1  # Whisper's normalization

    def count_tokens(self, network_input: np.ndarray) -> float:
        return len(network_input) / 2  # the second convolution has a stride of 2

    def embed_batch(self, network: Any, batch: list[np.ndarray]) -> Any:
        import torch
        from torch.nn.functional import gelu

        # The layers are called directly, because the network's `forward` requires inputs padded to 30 seconds.
        spectrograms = torch.as_tensor(np.stack(batch)).to(network.device, network.dtype).mT
        tokens = gelu(network.conv2(gelu(network.conv1(spectrograms)))).mT
        hidden_states = [tokens + network.embed_positions.weight[: tokens.shape[1]]]
        for layer in network.layers:
            hidden_states.append(layer(hidden_states[-1], None))
        hidden_states[-1] = network.layer_norm(hidden_states[-1])
        embeddings = []
        for state in map(torch.Tensor.float, select_pooled_layers(hidden_states)):
            half_means = [half.mean(1) for half in state.chunk(2, 1)]
            embeddings.append(torch.stack([state.mean(1), state.std(1), *half_means], 1))
        return torch.stack(embeddings, 1)


@feature_extractor(Reads(Modality.AUDIO, HEADS_WITH_TREES), order=0)
def mel_statistics(problem: Problem) -> MediaFeatures:
    return MediaFeatures(Modality.AUDIO, MelStatisticsEncoder())


def audio_encoder(
    name: str, source: str | os.PathLike[str], parameter_count: float = 88e6, *, order: float = 2
) -> Component:
    """Create a feature extractor that encodes audio with the encoder of a pretrained Whisper model.

    Args:
        name: The component's name. It replaces a built-in component of the same name.
        source: A model's name on the Hugging Face hub, or a directory that `save_pretrained` wrote.
        parameter_count: The size of the model's encoder, for the initial estimate of its encoding time.
        order: The search tries extractors in ascending `order`. The built-in ones have 0 to 3.

    Returns:
        A component to pass to `SearchSpace.plus`.

    Raises:
        ValueError: If `source` is a directory without `model.safetensors`.
    """
    encoder = WhisperEncoder(Weights.from_source(source), parameter_count)

    @feature_extractor(Reads(Modality.AUDIO, DEFAULT_HEADS), order=order, libraries=REQUIRED_LIBRARIES)
    @rename_component(name)
    def build_step(
        problem: Problem, layer: Layer = "last two", pooling: Annotated[str, Choice(*POOLING_INDICES)] = "mean"
    ) -> MediaFeatures:
        return PooledEmbeddings(Modality.AUDIO, encoder, layer=layer, pooling_indices=POOLING_INDICES[pooling])

    return build_step


whisper_base = audio_encoder("whisper_base", "openai/whisper-base", 20e6)
whisper_small = audio_encoder("whisper_small", "openai/whisper-small", order=3)
