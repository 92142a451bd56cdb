"""Compare each pretrained encoder's CPU time with a baseline float32 call of the same network, on one core."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from transformers import AutoModel, AutoTokenizer, WhisperFeatureExtractor

from automl.data.raw_table import as_raw_table
from automl.data.schema_inference import infer_schema
from search_spaces import Modality, SearchSpace, Stage
from search_spaces.core.media import Media
from search_spaces.readers.pretrained import PretrainedEncoder
from search_spaces.readers.sentences import MAX_TOKENS
from search_spaces.readers.sounds import SAMPLE_RATE, load_waveform
from search_spaces.readers.videos import load_frames
from search_spaces.readers.weights import silence_transformers

BASELINE_BATCH_SIZE = 32
WARM_UP_ITEM_COUNT = 2

type EncodeFunction = Callable[[list[Any]], Any]


def build_baseline(modality: Modality, encoder: Any) -> EncodeFunction:
    """Return a function that follows the transformers examples: float32, unsorted batches and default padding."""
    network = AutoModel.from_pretrained(encoder.directory, dtype=torch.float32)
    if modality is Modality.TEXT:
        tokenizer = AutoTokenizer.from_pretrained(encoder.directory)
        tokenize = partial(tokenizer, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        return lambda texts: network(**tokenize(texts))
    if modality is Modality.AUDIO:
        extractor = WhisperFeatureExtractor.from_pretrained(encoder.directory)
        compute_spectrograms = partial(extractor, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return lambda paths: network.encoder(**compute_spectrograms([load_waveform(path) for path in paths]))

    def encode_images(paths: list[Path]) -> Any:
        if modality is Modality.VIDEO:
            images = np.concatenate([load_frames(path, encoder.size, encoder.frame_count) for path in paths])
        else:
            images = np.stack([Image.open(path).convert("RGB").resize((encoder.size, encoder.size)) for path in paths])
        return network(torch.tensor(images).permute(0, 3, 1, 2) / 255)

    return encode_images


def measure_cpu_seconds(encode: EncodeFunction, batches: list[list[Any]]) -> float:
    encode(batches[0][:WARM_UP_ITEM_COUNT])
    start_cpu_time = time.process_time()
    for batch in batches:
        encode(batch)
    return time.process_time() - start_cpu_time


def measure_encoder(encoder: PretrainedEncoder, media: Media) -> dict[str, float]:
    """Return the estimated, measured and baseline milliseconds per item, and the speedup over the baseline."""
    pinned_encoder = media.pin(encoder)
    items = media.items[media.item_indices].tolist()
    seconds = measure_cpu_seconds(lambda batch: media[: len(batch)].compute_features(pinned_encoder), [items])
    batches = [items[start : start + BASELINE_BATCH_SIZE] for start in range(0, len(items), BASELINE_BATCH_SIZE)]
    with torch.inference_mode(), silence_transformers():
        baseline_seconds = measure_cpu_seconds(build_baseline(media.modality, pinned_encoder), batches)
    return {
        "estimated ms": 1e3 * media.estimate_item_cost(encoder).seconds,
        "measured ms": 1e3 * seconds / len(items),
        "baseline ms": 1e3 * baseline_seconds / len(items),
        "speedup": baseline_seconds / seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a file whose first column holds texts or paths")
    parser.add_argument("--items", type=int, default=512)
    options = parser.parse_args()

    torch.set_num_threads(1)
    raw_table = as_raw_table(options.table)
    _, table = infer_schema(raw_table, list(raw_table.frame)[:1], {}, [])
    [media] = table.media
    results = {}
    for component in SearchSpace().list_components(Stage.FEATURES):
        if component.reads and component.reads.modality is media.modality:
            [encoder] = component.build(component.default, None).encoders
            if isinstance(encoder, PretrainedEncoder):
                results[component.name] = measure_encoder(encoder, media[: options.items])
    print(pd.DataFrame(results).T.round(2))


if __name__ == "__main__":
    main()
