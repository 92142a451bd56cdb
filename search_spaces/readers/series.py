"""Features of univariate and multivariate series: the resampled values, interval quantiles, and MiniRocket."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Self

import numpy as np

from search_spaces import Choice, Int, Modality, Problem
from search_spaces.component import Reads
from search_spaces.core.media import ItemCost, Matrix, MediaEncoder
from search_spaces.core.state import stored_as
from search_spaces.readers.extractor import HEADS_WITH_TREES, RIDGE_HEADS, MediaFeatures, feature_extractor

type Series = tuple[np.ndarray, ...]  # one array per channel. They may differ in length and have missing values

# The common length of the resampled series is this quantile of their lengths, within these bounds.
LENGTH_QUANTILE = 0.95
MIN_LENGTH = 16
MAX_LENGTH = 2048
MAX_SCALED_MAGNITUDE = 1e12
PIN_SAMPLE_SIZE = 200  # the number of series from which an encoder's settings are estimated
# MiniRocket's kernel count is the cell budget divided by the row count, within these bounds.
FEATURE_CELL_BUDGET = 20_000_000
MIN_KERNEL_COUNT = 1000
MAX_KERNEL_COUNT = 10_000
VIEWS = ("values", "changes", "shape")  # MiniRocket's input: the values, their differences, or their z-scores


@stored_as("series_values", "length", "scales", "is_padded")
@dataclass(frozen=True)
class SeriesEncoder(MediaEncoder):
    """Resamples every series to `length` steps, and appends the logarithm of its original length.

    A shorter series is interpolated, or padded with its mean if `is_padded`.
    """

    is_padded: bool = False
    length: int = field(default=0, compare=False)
    scales: tuple[float, ...] = field(default=(), compare=False)  # the standard deviation of each channel

    def estimate_cost(self, item: Series | None) -> ItemCost:
        step_count = sum(min(len(channel), MAX_LENGTH) + 100 for channel in item or ())
        return ItemCost(seconds=3e-7 * step_count, feature_bytes=4 * step_count)

    def pin(self, items: Sequence[Series | None]) -> Self:
        sampled_series = _sample_series(items)
        lengths = [max(map(len, series)) for series in sampled_series]
        length = int(np.clip(np.quantile(lengths, LENGTH_QUANTILE, method="higher"), MIN_LENGTH, MAX_LENGTH))
        channels = map(np.concatenate, zip(*sampled_series, strict=True))
        scales = tuple(float(np.ma.masked_invalid(values).std() or 1) if len(values) else 1 for values in channels)
        return replace(self, length=length, scales=scales)

    def preprocess_item(self, item: Series | None) -> tuple[np.ndarray, float]:
        channels = item or ()
        resampled_channels = np.zeros((len(self.scales), self.length), np.float32)
        for index, (channel, scale) in enumerate(zip(channels, self.scales, strict=False)):
            finite_steps = np.flatnonzero(np.isfinite(channel))
            if not len(finite_steps):
                continue
            step_count = max(len(channel), self.length) if self.is_padded else len(channel)
            positions = np.linspace(0, step_count - 1, self.length)
            values = np.clip(channel[finite_steps] / scale, -MAX_SCALED_MAGNITUDE, MAX_SCALED_MAGNITUDE)
            interpolated_values = np.interp(positions, finite_steps, values)
            resampled_channels[index] = np.where(positions < len(channel), interpolated_values, values.mean())
        return resampled_channels, np.log1p(max(map(len, channels), default=0))

    def encode_batch(self, inputs: list[tuple[np.ndarray, float]]) -> Matrix:
        resampled_series, log_lengths = zip(*inputs, strict=True)
        features = self.compute_features(np.stack(resampled_series))
        return np.column_stack([features, log_lengths]).astype(np.float32)

    def compute_features(self, batch: np.ndarray) -> np.ndarray:
        """Return one row of features per series in `batch`, which has the shape (series, channels, length)."""
        return batch.reshape(len(batch), -1)


@stored_as("interval_quantiles", "depth")
@dataclass(frozen=True)
class IntervalQuantileEncoder(SeriesEncoder):
    """Computes quantiles of the values, differences and spectrum over dyadic intervals, as QUANT does."""

    depth: int = 4

    def estimate_cost(self, item: Series | None) -> ItemCost:
        channel_count = len(item or ())
        return ItemCost(4 * super().estimate_cost(item).seconds, feature_bytes=50 * 2**self.depth * channel_count)

    def compute_features(self, batch: np.ndarray) -> np.ndarray:
        quantiles = []
        for representation in (batch, np.diff(batch), np.abs(np.fft.rfft(batch))):
            for level in range(self.depth):
                interval_count = 2**level
                if interval_count > representation.shape[2] / 2:
                    break
                quantile_count = 3 + 8 // interval_count
                for interval in np.array_split(representation, interval_count, axis=2):
                    ranks = np.unique(np.linspace(0, interval.shape[2] - 1, quantile_count).round().astype(int))
                    quantiles.append(np.sort(interval)[..., ranks])
        return np.concatenate(quantiles, axis=2).reshape(len(batch), -1)


@stored_as("minirocket", "view", "parameters")
@dataclass(frozen=True)
class MiniRocketEncoder(SeriesEncoder):
    """Applies MiniRocket (Dempster et al., 2021). Its biases are fitted to a sample of the series, without labels."""

    view: str = "values"
    parameters: tuple[np.ndarray, ...] = field(default=(), compare=False, repr=False)  # channels, dilations and biases

    def estimate_cost(self, item: Series | None) -> ItemCost:
        return ItemCost(4 * super().estimate_cost(item).seconds, feature_bytes=4000)

    def pin(self, items: Sequence[Series | None]) -> Self:
        from aeon.transformations.collection.convolution_based import MiniRocket

        encoder = super().pin(items)
        batch = np.stack([encoder.preprocess_item(series)[0] for series in _sample_series(items)])
        kernel_count = int(np.clip(FEATURE_CELL_BUDGET / len(items), MIN_KERNEL_COUNT, MAX_KERNEL_COUNT))
        transformer = MiniRocket(kernel_count, random_state=0)
        transformer.fit(self._apply_view(batch))
        return replace(encoder, parameters=transformer.parameters)

    def load(self) -> None:
        # Numba compiles on the first call.
        self.compute_features(np.zeros((1, len(self.scales), self.length), np.float32))

    def compute_features(self, batch: np.ndarray) -> np.ndarray:
        from aeon.transformations.collection.convolution_based import MiniRocket

        transformer = MiniRocket()  # it has no constructor that takes fitted parameters
        vars(transformer).update(parameters=self.parameters, is_fitted=True, _n_jobs=1)
        return transformer.transform(self._apply_view(batch))

    def _apply_view(self, batch: np.ndarray) -> np.ndarray:
        if self.view == "shape":
            return (batch - batch.mean(axis=2, keepdims=True)) / (batch.std(axis=2, keepdims=True) + 1e-8)
        if self.view == "changes":
            return np.diff(batch, prepend=batch[..., :1])
        return batch


def _sample_series(items: Sequence[Series | None]) -> list[Series]:
    """Return at most `PIN_SAMPLE_SIZE` evenly spaced items that are not missing."""
    present_items = [item for item in items if item is not None]
    return present_items[:: len(present_items) // PIN_SAMPLE_SIZE + 1]


IsPadded = Annotated[bool, Choice(False, True)]


@feature_extractor(Reads(Modality.SERIES, HEADS_WITH_TREES), order=0)
def interval_quantiles(
    problem: Problem, depth: Annotated[int, Int(2, 6)] = 4, padded: IsPadded = False
) -> MediaFeatures:
    return MediaFeatures(Modality.SERIES, IntervalQuantileEncoder(is_padded=padded, depth=depth))


@feature_extractor(Reads(Modality.SERIES, RIDGE_HEADS), order=1)
def series_values(problem: Problem, padded: IsPadded = False) -> MediaFeatures:
    return MediaFeatures(Modality.SERIES, SeriesEncoder(is_padded=padded))


@feature_extractor(
    Reads(Modality.SERIES, RIDGE_HEADS, variants=tuple({"view": view} for view in VIEWS)), order=2, libraries=("aeon",)
)
def random_convolutions(
    problem: Problem, view: Annotated[str, Choice(*VIEWS)] = "values", padded: IsPadded = False
) -> MediaFeatures:
    return MediaFeatures(Modality.SERIES, MiniRocketEncoder(is_padded=padded, view=view))
