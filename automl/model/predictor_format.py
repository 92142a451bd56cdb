"""The fitted part of a model as a JSON tree, whose arrays and boosters are members of the same zip archive."""

import io
import math
import pickle
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from scipy import sparse

from search_spaces.core.lightgbm_import import lightgbm
from search_spaces.core.state import TYPES_BY_CLASS, TYPES_BY_NAME
from search_spaces.space import load_builtin_components

CUSTOM_DIRECTORY = "custom"


class PredictorWriter:
    """Encodes values as JSON nodes. Only objects of user-defined classes are pickled."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive

    def encode(self, value: Any) -> Any:
        value_type = type(value)
        if value is None or value_type in (bool, int, str) or (value_type is float and math.isfinite(value)):
            return value
        if value_type is float:
            return {"float": str(value)}
        if value_type is list:
            return [self.encode(entry) for entry in value]
        if value_type is tuple:
            return {"tuple": self.encode(list(value))}
        if value_type is dict:
            return {"mapping": [[self.encode(key), self.encode(entry)] for key, entry in value.items()]}
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return {"scalar": [value.dtype.name, self.encode(value.item())]}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            content = io.BytesIO()
            np.save(content, value, allow_pickle=False)
            return {"array": self._write_member("arrays", "npy", content.getvalue())}
        if value_type is sparse.csr_matrix:
            return {"csr": self.encode([value.data, value.indices, value.indptr, *map(int, value.shape)])}
        if stored_type := TYPES_BY_CLASS.get(value_type):
            state = {key: self.encode(entry) for key, entry in stored_type.get_state(value).items()}
            return {"type": stored_type.name, "version": stored_type.version, "state": state}
        if value_type is lightgbm.Booster:
            return {"lightgbm": self._write_member("native", "txt", value.model_to_string().encode())}
        # Compared by name, since importing CatBoost is slow.
        if f"{value_type.__module__}.{value_type.__name__}" == "catboost.core.CatBoost":
            with tempfile.TemporaryDirectory() as directory:
                value.save_model(path := f"{directory}/model.cbm")
                return {"catboost": self._write_member("native", "cbm", Path(path).read_bytes())}
        return {"pickle": self._write_member(CUSTOM_DIRECTORY, "pickle", self._pickle_custom(value))}

    def _pickle_custom(self, value: Any) -> bytes:
        """Pickle `value`, but encode any fitted built-in objects that it contains as JSON nodes."""

        def encode_builtin_object(_: Any, nested_value: Any) -> Any:
            stored_type = TYPES_BY_CLASS.get(type(nested_value))
            is_fitted = stored_type and all(hasattr(nested_value, name) for name in stored_type.attributes.values())
            return self.encode(nested_value) if is_fitted else None

        content = io.BytesIO()
        pickler_class = type("Pickler", (cloudpickle.Pickler,), {"persistent_id": encode_builtin_object})
        pickler_class(content).dump(value)
        return content.getvalue()

    def _write_member(self, directory: str, suffix: str, content: bytes) -> str:
        name = f"{directory}/{len(self.archive.filelist)}.{suffix}"
        self.archive.writestr(name, content)
        return name


class PredictorReader:
    """Decodes what `PredictorWriter` encodes. Unless `trusted`, it unpickles nothing and so runs no code."""

    def __init__(self, archive: zipfile.ZipFile, trusted: bool) -> None:
        self.archive = archive
        self.trusted = trusted
        load_builtin_components()  # importing them declares the stored types

    def decode(self, node: Any) -> Any:
        match node:
            case list():
                return [self.decode(entry) for entry in node]
            case {"type": name, "version": version, "state": state} if len(node) == 3:
                return self._decode_object(name, version, state)
            case dict() if len(node) == 1:
                return self._decode_tagged(*next(iter(node.items())))
            case dict():
                raise ValueError(f"a node has the unknown keys {sorted(node)}")
        return node

    def _decode_object(self, name: str, version: int, state: dict[str, Any]) -> Any:
        stored_type = TYPES_BY_NAME.get(name)
        if stored_type is None or version != stored_type.version:
            raise ValueError(f"this release does not know version {version} of the type {name!r}")
        instance: object = object.__new__(stored_type.python_class)
        stored_type.set_state(instance, {key: self.decode(node) for key, node in state.items()})
        return instance

    def _decode_tagged(self, tag: str, content: Any) -> Any:
        match tag:
            case "float":
                return float(content)
            case "tuple":
                return tuple(self.decode(content))
            case "mapping":
                return dict(self.decode(content))
            case "scalar":
                return np.dtype(content[0]).type(self.decode(content[1]))
            case "array":
                return np.load(io.BytesIO(self.archive.read(content)), allow_pickle=False)
            case "csr":
                data, indices, row_offsets, *shape = self.decode(content)
                matrix = sparse.csr_matrix((data, indices, row_offsets), tuple(shape))
                matrix.check_format()
                return matrix
            case "lightgbm":
                return lightgbm.Booster(model_str=self.archive.read(content).decode())
            case "catboost":
                from catboost import CatBoost

                return CatBoost().load_model(blob=self.archive.read(content))
            case "pickle" if self.trusted:
                unpickler = pickle.Unpickler(io.BytesIO(self.archive.read(content)))
                unpickler.persistent_load = self.decode  # type: ignore[method-assign]
                return unpickler.load()
        raise ValueError(f"a node has the unknown or untrusted key {tag!r}")
