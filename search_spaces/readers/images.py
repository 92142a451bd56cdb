"""Image features: gradient and color histograms, which need no download, and pretrained vision transformers."""

import json
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from search_spaces import Choice, Component, Modality, Problem
from search_spaces.component import Reads, rename_component
from search_spaces.core.media import ItemCost, Matrix, MediaEncoder, translate_decoder_errors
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
from search_spaces.readers.weights import Weights

# Every size is the side of a square, in pixels.
HOG_IMAGE_SIZE = 48
THUMBNAIL_SIZE = 6
TYPICAL_PATCH_SIZE = 14  # used to estimate a vision transformer's token count
HOG_GRID_SIZES = (6, 3)  # the number of cells along each side
ORIENTATION_COUNT = 9
COLOR_COUNT = 64  # two bits per channel
WHITE_LEVELS = (1, 255, 4095, 65535)  # the maximum values of floating-point, 8-bit, 12-bit and 16-bit images
POOLING_INDICES = {"summary": [0], "mean": [1], "both": [0, 1], "quarters": [0, 2, 3, 4, 5]}


def load_pixels(item: Any, size: int) -> np.ndarray:
    """Return the image resized to an RGB array of shape (size, size, 3), or a black one if `item` is None."""
    from PIL.Image import Resampling

    if item is None:
        return np.zeros((size, size, 3), np.uint8)
    image = load_image(item, min_size=2 * size)
    return np.asarray(image.resize((size, size), Resampling.BICUBIC, reducing_gap=3))


def load_image(item: Any, min_size: int) -> Any:
    """Return a path, an array or a Pillow image as an RGB image, rotated by its EXIF tag, on a white background.

    A large JPEG file is decoded at a reduced resolution of at least `min_size`.
    """
    from PIL import Image, ImageOps

    with translate_decoder_errors():
        if isinstance(item, Path):
            with Image.open(item) as file:
                file.draft(None, (min_size, min_size))
                image = ImageOps.exif_transpose(file)
        else:
            image = Image.fromarray(item) if isinstance(item, np.ndarray) else ImageOps.exif_transpose(item)
        if image.mode.startswith(("I", "F")):  # `convert` would clip these modes' values to 8 bits
            values = np.nan_to_num(np.asarray(image, np.float32)).clip(0)
            white_level = next((level for level in WHITE_LEVELS if values.max() <= level), values.max())
            image = Image.fromarray((values * (255 / white_level)).round().astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")


def _estimate_decoding_seconds(item: Any) -> float:
    file_size = item.stat().st_size if isinstance(item, Path) and item.exists() else 0
    return 3e-4 + 1e-8 * file_size


def compute_hog_color_features(images: np.ndarray) -> np.ndarray:
    """Return histograms of oriented gradients (HOG), a thumbnail and a color histogram of each image.

    `images` has the shape (images, HOG_IMAGE_SIZE, HOG_IMAGE_SIZE, 3).
    """
    gradient_y, gradient_x = np.gradient(images.mean(axis=3, dtype=np.float32), axis=(1, 2))
    magnitudes = np.hypot(gradient_y, gradient_x)
    angles = np.arctan2(gradient_y, gradient_x)
    orientations = (angles * (ORIENTATION_COUNT / np.pi) + ORIENTATION_COUNT + 0.5).astype(int) % ORIENTATION_COUNT
    blocks = []
    for grid_size in HOG_GRID_SIZES:
        cell_coordinates = np.arange(HOG_IMAGE_SIZE) * grid_size // HOG_IMAGE_SIZE
        cell_indices = cell_coordinates[:, None] * grid_size + cell_coordinates
        bins = cell_indices * ORIENTATION_COUNT + orientations
        histograms = _compute_histograms(bins, grid_size**2 * ORIENTATION_COUNT, magnitudes.ravel())
        blocks.append(np.sqrt(histograms / (histograms.sum(axis=1, keepdims=True) + 1)))
    tile_size = HOG_IMAGE_SIZE // THUMBNAIL_SIZE
    tiles = images.reshape(len(images), THUMBNAIL_SIZE, tile_size, THUMBNAIL_SIZE, tile_size, 3)
    blocks.append(tiles.mean(axis=(2, 4)).reshape(len(images), -1))
    color_indices = (images >> 6) @ [16, 4, 1]
    blocks.append(np.sqrt(_compute_histograms(color_indices, COLOR_COUNT)))
    return np.hstack(blocks, dtype=np.float32)


def _compute_histograms(bins: np.ndarray, bin_count: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Return one histogram per image, given each pixel's bin and the flattened `weights`."""
    image_count = len(bins)
    flat_bins = (bins + bin_count * np.arange(image_count)[:, None, None]).ravel()
    return np.bincount(flat_bins, weights, minlength=bin_count * image_count).reshape(image_count, -1)


@stored_as("hog_color_features")
@dataclass(frozen=True)
class HogColorEncoder(MediaEncoder):
    def estimate_cost(self, item: Any) -> ItemCost:
        return ItemCost(seconds=2e-4 + _estimate_decoding_seconds(item), feature_bytes=2400)

    def preprocess_item(self, item: Any) -> np.ndarray:
        return load_pixels(item, HOG_IMAGE_SIZE)

    def encode_batch(self, inputs: list[np.ndarray]) -> Matrix:
        return compute_hog_color_features(np.stack(inputs))


@stored_as("image_encoder", "weights", "size", "parameter_count", "is_mirrored")
@dataclass(frozen=True)
class ImageEncoder(PretrainedEncoder):
    """Pools a vision transformer's hidden states: the class token, the mean patch, and each quadrant's mean patch."""

    size: int = 112
    is_mirrored: bool = False

    pooling_count = 6
    identity_template = (
        "Pictures(weights={0.weights!r}, parameters={0.parameter_count!r}, size={0.size!r}, mirrored={0.is_mirrored!r})"
    )
    preprocessor_files = (("preprocessor_config.json",),)

    def estimate_cost(self, item: Any) -> ItemCost:
        token_count = (self.size / TYPICAL_PATCH_SIZE) ** 2
        return self.estimate_network_cost(token_count, _estimate_decoding_seconds(item))

    def preprocess_item(self, item: Any) -> np.ndarray:
        image = load_pixels(item, self.size)
        return image[:, ::-1] if self.is_mirrored else image

    def count_tokens(self, network_input: np.ndarray) -> float:
        pixel_count = network_input.size / 3
        return pixel_count / TYPICAL_PATCH_SIZE**2

    @cached_property
    def channel_statistics(self) -> np.ndarray:
        """The mean and standard deviation of each color channel, by which the network's input is normalized."""
        config = json.loads((self.directory / "preprocessor_config.json").read_bytes())
        return 255 * np.array([config["image_mean"], config["image_std"]], np.float32)

    def embed_batch(self, network: Any, batch: list[np.ndarray]) -> Any:
        import torch

        mean, std = self.channel_statistics
        normalized_images = torch.as_tensor((np.stack(batch) - mean) / std).to(network.device, network.dtype)
        output = network(
            pixel_values=normalized_images.permute(0, 3, 1, 2), output_hidden_states=True, interpolate_pos_encoding=True
        )
        grid_size = self.size // network.config.patch_size
        embeddings = []
        for state in select_pooled_layers([*output.hidden_states[:-1], output.last_hidden_state]):
            class_token = state[:, :1].float()
            patches = state[:, -(grid_size**2) :].float().unflatten(1, (grid_size, grid_size))
            quadrants = [quadrant for half in patches.chunk(2, 1) for quadrant in half.chunk(2, 2)]
            quadrant_means = torch.stack([quadrant.mean((1, 2)) for quadrant in quadrants], 1)
            embeddings.append(torch.cat([class_token, quadrant_means.mean(1, keepdim=True), quadrant_means], 1))
        return torch.stack(embeddings, 1)


@feature_extractor(Reads(Modality.IMAGE, DEFAULT_HEADS), order=0)
def edges_and_colours(problem: Problem) -> MediaFeatures:
    return MediaFeatures(Modality.IMAGE, HogColorEncoder())


ImageSize = Annotated[int, Choice(112, 168, 224)]


def image_encoder(
    name: str,
    source: str | os.PathLike[str],
    parameter_count: float = 85e6,
    *,
    sizes: tuple[int, ...] = (224, 168, 112),
    order: float = 2,
) -> Component:
    """Create a feature extractor that encodes images with a pretrained vision transformer.

    Args:
        name: The component's name. It replaces a built-in component of the same name.
        source: A model's name on the Hugging Face hub, or a directory that `save_pretrained` wrote.
        parameter_count: The network's size, for the initial estimate of its encoding time.
        sizes: The image sizes in pixels that the search tries first, in order, if they fit in the time budget. Each
            is 112, 168 or 224.
        order: The search tries extractors in ascending `order`. The built-in ones have 0 to 3.

    Returns:
        A component to pass to `SearchSpace.plus`.

    Raises:
        ValueError: If `source` is a directory without `model.safetensors`.
    """
    base_encoder = ImageEncoder(Weights.from_source(source), parameter_count)
    variants = tuple({"size": size} for size in sizes)

    @feature_extractor(Reads(Modality.IMAGE, DEFAULT_HEADS, variants), order=order, libraries=REQUIRED_LIBRARIES)
    @rename_component(name)
    def build_step(
        problem: Problem,
        size: ImageSize = 112,
        layer: Layer = "last",
        pooling: Annotated[str, Choice(*POOLING_INDICES)] = "both",
        flip: Annotated[bool, Choice(False, True)] = False,
    ) -> MediaFeatures:
        encoders = [replace(base_encoder, size=size)]
        if flip:
            encoders.append(replace(base_encoder, size=size, is_mirrored=True))
        return PooledEmbeddings(Modality.IMAGE, *encoders, layer=layer, pooling_indices=POOLING_INDICES[pooling])

    return build_step


dinov2_small = image_encoder("dinov2_small", "facebook/dinov2-small", 21e6, sizes=(112, 224))
dinov2_base = image_encoder("dinov2_base", "facebook/dinov2-base", order=3)

tuned_dinov2_small = create_fine_tuning_learner(dinov2_small)
