"""Serializing a fitted object in the format of the model file."""

import io
import json
import zipfile

from automl.model.predictor_format import PredictorReader, PredictorWriter


def encode_and_decode(value):
    """Return `value` after encoding and decoding it. Raise an error if any part of it requires a pickle."""
    with zipfile.ZipFile(io.BytesIO(), "w") as archive:
        text = json.dumps(PredictorWriter(archive).encode(value), allow_nan=False)
        return PredictorReader(archive, trusted=False).decode(json.loads(text))
