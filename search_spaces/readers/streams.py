"""Opening audio and video files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from search_spaces.core.media import translate_decoder_errors

# Playlist formats are excluded: whatever its suffix, a playlist would make FFmpeg open other files and URLs.
ALLOWED_FORMATS = "wav,w64,aiff,au,caf,flac,ogg,mp3,aac,amr,mov,matroska,avi,asf,flv,mpeg,mpegts"
TICKS_PER_SECOND = 1e6  # FFmpeg's time base
DEFAULT_DURATION_SECONDS = 10.0


@contextmanager
def open_container(path: Path) -> Iterator[Any]:
    """Yield the file's PyAV container. Raise `UnreadableError` if opening or decoding it fails."""
    import av

    options = {"format_whitelist": ALLOWED_FORMATS}
    with translate_decoder_errors(), av.open(str(path), container_options=options) as container:
        yield container


def get_duration_seconds(container: Any) -> float:
    """Return the duration that `container` declares, or `DEFAULT_DURATION_SECONDS` if it declares none."""
    return container.duration / TICKS_PER_SECOND if container.duration else DEFAULT_DURATION_SECONDS
