"""Video features from evenly spaced frames: motion statistics, and pretrained vision transformers."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from search_spaces import Choice, Component, Modality, Problem
from search_spaces.component import Reads, rename_component
from search_spaces.core.media import ItemCost, Matrix, MediaEncoder
from search_spaces.core.state import stored_as
from search_spaces.readers.extractor import DEFAULT_HEADS, HEADS_WITH_TREES, MediaFeatures, feature_extractor
from search_spaces.readers.images import (
    HOG_IMAGE_SIZE,
    TYPICAL_PATCH_SIZE,
    ImageEncoder,
    ImageSize,
    compute_hog_color_features,
)
from search_spaces.readers.pretrained import REQUIRED_LIBRARIES, Layer, PooledEmbeddings
from search_spaces.readers.streams import TICKS_PER_SECOND, get_duration_seconds, open_container
from search_spaces.readers.weights import Weights

MIN_SEEK_SECONDS = 3  # over a shorter distance, decoding every frame is faster than seeking
TIME_TOLERANCE_SECONDS = 1e-3
# Motion is measured within pairs of frames.
FRAME_PAIR_COUNT = 12
FRAME_PAIR_GAP_SECONDS = 0.1
HOG_FRAME_STRIDE = 6
PIXEL_QUANTILES = (0.5, 0.75, 0.9, 0.95, 0.98, 0.995, 1)
TIME_QUANTILES = (0, 0.25, 0.5, 0.75, 1)
POOLING_INDICES = {"looks": [0, 1], "motion": [2, 3], "both": [0, 1, 2, 3]}


def load_frames(path: Path | None, size: int, position_count: int, offsets: tuple[float, ...] = (0,)) -> np.ndarray:
    """Return RGB frames of `size` by `size` pixels, or black ones if `path` is None.

    At each of `position_count` evenly spaced positions, one frame is taken for each of `offsets`, in seconds.
    """
    if path is None:
        return np.zeros((position_count * len(offsets), size, size, 3), np.uint8)
    images_by_timestamp = {}
    with open_container(path) as container:
        container.streams.video[0].cctx.thread_count = 1
        decoder = container.decode(video=0)
        frame = next(decoder)
        span_seconds = max(get_duration_seconds(container) - 2 * offsets[-1], 0)
        positions = (frame.time or 0) + (np.arange(position_count) + 0.25) / position_count * span_seconds
        timestamps = np.add.outer(positions, offsets).ravel()
        for timestamp in np.sort(timestamps):
            if timestamp > (frame.time or 0) + MIN_SEEK_SECONDS:
                container.seek(int(timestamp * TICKS_PER_SECOND))
                decoder = container.decode(video=0)
            while (frame.time or 0) < timestamp - TIME_TOLERANCE_SECONDS and (next_frame := next(decoder, None)):
                frame = next_frame
            image = frame.to_ndarray(width=size, height=size, format="rgb24", interpolation="AREA")
            images_by_timestamp[timestamp] = np.rot90(image, round(frame.rotation / 90))
    return np.stack([images_by_timestamp[timestamp] for timestamp in timestamps])


def _estimate_decoding_seconds(path: Path | None) -> float:
    return 0.01 + min(4e-7 * path.stat().st_size, 3) if path and path.exists() else 0


@stored_as("motion_features")
@dataclass(frozen=True)
class MotionEncoder(MediaEncoder):
    """Computes the frames' mean HOG and color features, and quantiles of the differences between frames."""

    def estimate_cost(self, item: Path | None) -> ItemCost:
        return ItemCost(seconds=0.01 + _estimate_decoding_seconds(item), feature_bytes=3000)

    def preprocess_item(self, item: Path | None) -> np.ndarray:
        images = load_frames(item, HOG_IMAGE_SIZE, FRAME_PAIR_COUNT, offsets=(0, FRAME_PAIR_GAP_SECONDS))
        grayscale_pairs = images.mean(axis=3, dtype=np.float32).reshape(FRAME_PAIR_COUNT, 2, -1)
        first_frames = grayscale_pairs[:, 0]
        within_pair_differences = grayscale_pairs[:, 1] - first_frames
        between_pair_differences = np.diff(first_frames, axis=0)
        background_differences = first_frames - np.median(first_frames, axis=0)
        blocks = [compute_hog_color_features(images[::HOG_FRAME_STRIDE]).mean(axis=0)]
        for differences in (within_pair_differences, between_pair_differences, background_differences):
            magnitudes = np.log1p(np.quantile(np.abs(differences), PIXEL_QUANTILES, axis=1))
            blocks += [np.quantile(magnitudes, TIME_QUANTILES, axis=1).ravel(), magnitudes.std(axis=1)]
        return np.concatenate(blocks)

    def encode_batch(self, inputs: list[np.ndarray]) -> Matrix:
        return np.array(inputs, np.float32)


@stored_as("video_encoder", "frame_count")
@dataclass(frozen=True)
class VideoEncoder(ImageEncoder):
    """Pools the frames' embeddings over time.

    The four poolings are the mean class token, the mean patch, and the mean absolute frame-to-frame change of the
    class token and of the quadrants.
    """

    frame_count: int = 4

    pooling_count = 4
    identity_template = (
        "Frames(weights={0.weights!r}, parameters={0.parameter_count!r}, size={0.size!r}, mirrored={0.is_mirrored!r}, "
        "moments={0.frame_count!r})"
    )

    def estimate_cost(self, item: Path | None) -> ItemCost:
        token_count = self.frame_count * (self.size / TYPICAL_PATCH_SIZE) ** 2
        return self.estimate_network_cost(token_count, _estimate_decoding_seconds(item))

    def preprocess_item(self, item: Path | None) -> np.ndarray:
        return load_frames(item, self.size, self.frame_count)

    def embed_batch(self, network: Any, batch: list[np.ndarray]) -> Any:
        import torch

        images = list(np.concatenate(batch))
        frame_embeddings = super().embed_batch(network, images).unflatten(0, (len(batch), self.frame_count))
        means = frame_embeddings.mean(1)
        changes = frame_embeddings.diff(dim=1).abs().mean(1)
        class_token_change = changes[:, :, :1]
        quadrant_change = changes[:, :, 2:].mean(2, keepdim=True)
        return torch.cat([means[:, :, :2], class_token_change, quadrant_change], 2)


@feature_extractor(Reads(Modality.VIDEO, HEADS_WITH_TREES), order=0)
def motion_statistics(problem: Problem) -> MediaFeatures:
    return MediaFeatures(Modality.VIDEO, MotionEncoder())


def video_encoder(
    name: str, source: str | os.PathLike[str], parameter_count: float = 85e6, *, order: float = 2
) -> Component:
    """Create a feature extractor that encodes a video's frames with a pretrained vision transformer.

    Args:
        name: The component's name. It replaces a built-in component of the same name.
        source: An image model's name on the Hugging Face hub, or a directory that `save_pretrained` wrote.
        parameter_count: The network's size, for the initial estimate of its encoding time.
        order: The search tries extractors in ascending `order`. The built-in ones have 0 to 3.

    Returns:
        A component to pass to `SearchSpace.plus`.

    Raises:
        ValueError: If `source` is a directory without `model.safetensors`.
    """
    base_encoder = VideoEncoder(Weights.from_source(source), parameter_count)
    media_spec = Reads(Modality.VIDEO, DEFAULT_HEADS, variants=({}, {"size": 168, "moments": 8}))

    @feature_extractor(media_spec, order=order, libraries=REQUIRED_LIBRARIES)
    @rename_component(name)
    def build_step(
        problem: Problem,
        size: ImageSize = 112,
        moments: Annotated[int, Choice(4, 8, 16)] = 4,
        layer: Layer = "last",
        pooling: Annotated[str, Choice(*POOLING_INDICES)] = "both",
    ) -> MediaFeatures:
        encoder = replace(base_encoder, size=size, frame_count=moments)
        return PooledEmbeddings(Modality.VIDEO, encoder, layer=layer, pooling_indices=POOLING_INDICES[pooling])

    return build_step


dinov2_small_frames = video_encoder("dinov2_small_frames", "facebook/dinov2-small", 21e6)
dinov2_base_frames = video_encoder("dinov2_base_frames", "facebook/dinov2-base", order=3)
