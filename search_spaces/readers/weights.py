"""Finding, downloading and loading a pretrained network's files. No downloaded code is run."""

import hashlib
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

from search_spaces.core.state import stored_as

WEIGHTS_FILENAME = "model.safetensors"
DOWNLOAD_PATTERNS = [WEIGHTS_FILENAME, "*.json", "*.txt", "*.model"]
MAX_TIMEOUT_SECONDS = 86_400  # httpcore2 raises OverflowError for a timeout of more than 24 days

type FileSets = tuple[tuple[str, ...], ...]  # alternative sets of glob patterns; a directory must match one whole set

# A network stays cached while an encoder refers to it.
_loaded_networks: WeakValueDictionary[str, Any] = WeakValueDictionary()
_loading_lock = threading.RLock()


@stored_as("pretrained_weights", "source", "revision", "precision")
@dataclass(frozen=True)
class Weights:
    """A reference to a pretrained network. Its `repr` is part of the feature cache's keys."""

    source: str  # a name on the hub, or an absolute path
    revision: str | None = field(default=None, compare=False)  # the hub's commit, or the SHA-256 of local weights
    precision: str | None = field(default=None, compare=False)

    @classmethod
    def from_source(cls, source: str | os.PathLike[str]) -> Self:
        """Return the weights for `source`, which is a local directory or a model name on the Hugging Face Hub."""
        directory = Path(source).expanduser().absolute()
        if isinstance(source, str) and not (directory.is_dir() or source.startswith((".", "~", os.sep))):
            return cls(source)
        if not (directory / WEIGHTS_FILENAME).is_file():
            raise ValueError(
                f"source={str(directory)!r} has no {WEIGHTS_FILENAME}. Pass a directory that `save_pretrained` wrote."
            )
        return cls(str(directory))

    def __str__(self) -> str:
        return f"{self.source} (revision {str(self.revision)[:12]}, {self.precision})"

    def find_directory(self, preprocessor_files: FileSets) -> Path | None:
        """Return the model's directory, or None if any of its files has yet to be downloaded."""
        if Path(self.source).is_absolute():
            return Path(self.source)
        from huggingface_hub import snapshot_download

        try:  # this raises if a file in the hub's cached listing is absent, but other programs cache no listing
            snapshot = snapshot_download(
                self.source, revision=self.revision, allow_patterns=DOWNLOAD_PATTERNS, local_files_only=True
            )
        except FileNotFoundError:
            return None
        return None if _describe_missing_files(Path(snapshot), preprocessor_files) else Path(snapshot)

    def fetch_directory(self, preprocessor_files: FileSets) -> Path:
        """Download any missing files, and return the model's directory. Raise `OSError` if it is still incomplete."""
        from huggingface_hub import constants, snapshot_download

        constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
        directory = self.find_directory(preprocessor_files)
        directory = directory or Path(
            snapshot_download(self.source, revision=self.revision, allow_patterns=DOWNLOAD_PATTERNS)
        )
        if missing_files := _describe_missing_files(directory, preprocessor_files):
            raise OSError(f"{self.source} is incomplete: {directory} lacks {missing_files}")
        return directory

    def pin(self, directory: Path) -> Self:
        """Return these weights at the revision in `directory`, in bfloat16 if this machine supports it natively."""
        import torch

        if torch.cuda.is_available():
            supports_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            capabilities = torch.cpu.get_capabilities()
            supports_bfloat16 = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
        precision = "bfloat16" if supports_bfloat16 else "float32"
        return replace(self, revision=self._get_revision(directory), precision=precision)

    def load_network(self, directory: Path) -> Any:
        """Return the frozen network, on the GPU if there is one."""
        import torch

        with silence_transformers():
            from transformers import AutoModel

            if (network := _loaded_networks.get(repr(self))) is None:
                if self._get_revision(directory) != self.revision:
                    raise OSError(
                        f"the weights in {self.source} have changed since the model was fitted. "
                        f"Restore revision {self.revision}, or fit the model again."
                    )
                network = AutoModel.from_pretrained(
                    directory, dtype=self.precision, use_safetensors=True, trust_remote_code=False
                )
                network = network.get_encoder() if network.config.is_encoder_decoder else network
                device = "cuda" if torch.cuda.is_available() else "cpu"
                _loaded_networks[repr(self)] = network.requires_grad_(False).to(device)
        return network

    def _get_revision(self, directory: Path) -> str:
        if not Path(self.source).is_absolute():
            return directory.name
        with (directory / WEIGHTS_FILENAME).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def _describe_missing_files(directory: Path, preprocessor_files: FileSets) -> str | None:
    def has_files(*patterns: str) -> bool:
        return all(any(map(Path.is_file, directory.glob(pattern))) for pattern in patterns)

    if missing_names := [name for name in (WEIGHTS_FILENAME, "config.json") if not has_files(name)]:
        return " and ".join(missing_names)
    if not any(has_files(*patterns) for patterns in preprocessor_files):
        return " or ".join(" with ".join(patterns) for patterns in preprocessor_files)
    return None


@contextmanager
def silence_transformers() -> Iterator[None]:
    """Hide transformers' progress bar and its warning about unused weights.

    A lock serializes the callers, since both this function and transformers temporarily change global settings.
    """
    with _loading_lock:
        from transformers.utils.logging import EmptyTqdm, set_tqdm_hook

        logger = logging.getLogger("transformers")
        previous_level = logger.level
        previous_hook = set_tqdm_hook(lambda _, args, options: EmptyTqdm(*args, **options))
        logger.setLevel(logging.ERROR)
        try:
            yield
        finally:
            logger.setLevel(previous_level)
            set_tqdm_hook(previous_hook)
