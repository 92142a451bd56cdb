"""Small synthetic texts, images, audio, videos and series. Rows alternate between two easily separable classes."""

import numpy as np
import pandas as pd

POSITIVE_WORDS = ["wonderful", "excellent", "lovely", "superb", "delightful"]
NEGATIVE_WORDS = ["dreadful", "awful", "horrible", "terrible", "disgusting"]
NOUNS = ["film", "meal", "hotel", "book", "concert", "journey", "coat", "garden", "lesson", "game"]
CLASS_NAMES = ["lying", "upright"]


def make_labels(row_count):
    return np.arange(row_count) % 2


def make_reviews(row_count=80, seed=0):
    """Return distinct sentences, with a negative word in class 0 and a positive word in class 1."""
    rng = np.random.default_rng(seed)
    adjectives = [NEGATIVE_WORDS, POSITIVE_WORDS]
    return [
        f"the {rng.choice(NOUNS)} with the {rng.choice(NOUNS)} was {rng.choice(adjectives[label])} on day {index}"
        for index, label in enumerate(make_labels(row_count))
    ]


def make_striped_images(row_count=40, seed=0, size=32):
    """Return square RGB images, with vertical stripes in class 0 and horizontal stripes in class 1."""
    rng = np.random.default_rng(seed)
    frequencies = rng.uniform(0.5, 1, (row_count, 1))
    phases = rng.uniform(0, 6, (row_count, 1))
    patterns = np.repeat(np.sin(np.arange(size) * frequencies + phases)[:, None], size, axis=1)
    is_horizontal = make_labels(row_count) == 1
    patterns[is_horizontal] = patterns[is_horizontal].mT
    noise = rng.normal(0, 8, (row_count, size, size, 3))
    return (128 + 100 * patterns[..., None] + noise).clip(0, 255).astype(np.uint8)


def make_sine_series(row_count=40, seed=0):
    """Return noisy sine waves of unequal length, with a low frequency in class 0 and a high one in class 1."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(50, 70, row_count)
    return [
        np.sin(np.arange(length) * (0.2 + label) + rng.uniform(0, 1)) + rng.normal(0, 0.1, length)
        for length, label in zip(lengths, make_labels(row_count), strict=True)
    ]


def write_audio(path, frequency, sample_rate=16_000, layout="mono"):
    """Write a sine tone of 0.4 seconds as WAV or FLAC, and return `path`."""
    import av

    sample_indices = np.arange(int(0.4 * sample_rate))
    waveform = (8000 * np.sin(2 * np.pi * frequency * sample_indices / sample_rate)).astype(np.int16)
    channel_count = 2 if layout == "stereo" else 1
    with av.open(str(path), "w") as container:
        stream = container.add_stream("flac" if path.suffix == ".flac" else "pcm_s16le", sample_rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(waveform.repeat(channel_count)[None], "s16", layout)
        frame.rate = sample_rate
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


def write_video(path, images):
    """Write `images` at 10 frames per second, and return `path`."""
    import av

    height, width, _ = images[0].shape
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", 10, width=width, height=height)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    return path


def write_files(directory, modality, row_count=40, seed=0):
    """Write the files to one subdirectory per class, and return a table of their paths and labels."""
    from PIL import Image

    rng = np.random.default_rng(seed)
    paths = []
    for index, (image, label) in enumerate(
        zip(make_striped_images(row_count, seed), make_labels(row_count), strict=True)
    ):
        stem = directory / CLASS_NAMES[label] / f"{index:03}"
        stem.parent.mkdir(parents=True, exist_ok=True)
        if modality == "image":
            path = stem.with_suffix(".png")
            Image.fromarray(image).save(path)
        elif modality == "audio":
            path = write_audio(stem.with_suffix(".wav"), frequency=rng.uniform(300, 400) * (1 + 4 * label))
        else:  # only the videos of class 1 move
            path = write_video(stem.with_suffix(".mp4"), [np.roll(image, step * label, (0, 1)) for step in range(6)])
        paths.append(str(path))
    return pd.DataFrame({"file": paths, "label": np.array(CLASS_NAMES)[make_labels(row_count)]})
