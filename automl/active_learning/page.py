"""The server of the labeling page. It listens on loopback, requires a token, and serves only files in the pool."""

import io
import json
import mimetypes
import secrets
import shutil
import threading
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd

from automl.active_learning.learner import ActiveLearner
from automl.active_learning.sheets import UNANSWERED, parse_labels
from automl.data.cells import MODALITIES_BY_SUFFIX
from automl.data.columns import MEDIA_KINDS, Kind
from automl.data.raw_table import as_raw_table
from automl.errors import AutoMLError
from automl.io.cells import format_cell
from search_spaces import Modality
from search_spaces.core.media import UnreadableError
from search_spaces.readers.images import load_image

PAGE_PATH = Path(__file__).with_name("page.html")
MIN_PENDING_ROWS = 15  # another batch is queried when fewer rows are pending
BATCH_SIZE = 20
MAX_REQUEST_BYTES = 100_000
MAX_IMAGE_SIDE = 1200
MAX_TEXT_LENGTH = 20_000
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; "
    "img-src 'self' data:; media-src 'self'; connect-src 'self'"
)


class LabelingServer(ThreadingHTTPServer):
    def __init__(self, learner: ActiveLearner, port: int = 0) -> None:
        self.learner = learner
        self.token = secrets.token_urlsafe(24)
        self.query_lock = threading.Lock()
        self.columns = learner._pool.encoded[0].columns
        self.ids: dict[str, Any] = {}  # the row ids that were sent to the page, by their string form
        super().__init__(("127.0.0.1", port), _RequestHandler)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/?token={self.token}"

    def list_items(self) -> dict[str, Any]:
        with self.query_lock:
            if len(self.learner.pending) < MIN_PENDING_ROWS:
                self.learner.query(BATCH_SIZE)
        ids = self.learner.pending[: 3 * BATCH_SIZE].tolist()
        self.ids |= {str(row_id): row_id for row_id in ids}
        rows = self.learner.rows(ids).to_dict("records")
        items = []
        for row_id, row in zip(ids, rows, strict=True):
            cells = [_describe_cell(column.name, column.kind, row[column.name]) for column in self.columns]
            items.append({"id": str(row_id), "cells": cells})
        return self.get_counts() | {"items": items}

    def get_counts(self) -> dict[str, Any]:
        return {"classes": list(map(format_cell, self.learner.classes)), "labelled": len(self.learner.labels)}

    def record_answer(self, id: str, label: str | None, new: bool = False) -> dict[str, Any]:
        raw_table = replace(as_raw_table(pd.DataFrame({"label": [label]})), is_text_format=True)
        [parsed_label] = parse_labels(self.learner, raw_table, "label") if label else [None]
        self.learner.teach([self.ids[id]], [None if parsed_label is UNANSWERED else parsed_label], new_classes=new)
        return self.get_counts()

    def undo_answer(self) -> dict[str, Any]:
        return {"undone": list(map(str, self.learner.undo()))} | self.get_counts()

    def open_file(self, id: str, column: str) -> tuple[Any, str]:
        """Return a cell's file and MIME type, if it decodes as an image or has an audio or video suffix."""
        media_column = self.columns[int(column)]
        raw_table = replace(self.learner._pool.raw_table, frame=self.learner.rows([self.ids[id]]))
        [item] = media_column.read_media(raw_table, media_column.name).items
        if media_column.kind is Kind.IMAGE:
            image = load_image(item, MAX_IMAGE_SIDE)
            image.thumbnail((MAX_IMAGE_SIDE, MAX_IMAGE_SIDE))
            file = io.BytesIO()
            image.save(file, "png", compress_level=1)
            return io.BytesIO(file.getvalue()), "image/png"
        if not isinstance(item, Path) or MODALITIES_BY_SUFFIX.get(item.suffix.lower()) not in (
            Modality.AUDIO,
            Modality.VIDEO,
        ):
            raise KeyError(id)
        return item.open("rb"), mimetypes.guess_type(item)[0] or "application/octet-stream"


def _describe_cell(name: str, kind: Kind, cell: Any) -> dict[str, Any]:
    if pd.isna(cell) is True:
        return {"name": name, "kind": "plain", "value": ""}
    if kind in MEDIA_KINDS and kind not in (Kind.TEXT, Kind.SERIES):
        return {"name": name, "kind": kind}
    text = np.array2string(np.asarray(cell), threshold=50) if isinstance(cell, np.ndarray) else format_cell(cell)
    return {"name": name, "kind": "text" if kind is Kind.TEXT else "plain", "value": text[:MAX_TEXT_LENGTH]}


class _RequestHandler(BaseHTTPRequestHandler):
    server: LabelingServer

    def do_GET(self) -> None:
        self._dispatch_request(
            {"/": self._render_page, "/items": self.server.list_items, "/file": self.server.open_file}
        )

    def do_POST(self) -> None:
        self._dispatch_request({"/answer": self.server.record_answer, "/undo": self.server.undo_answer})

    def log_message(self, *_: Any) -> None:
        """Log nothing, since every URL contains the token."""

    def _render_page(self) -> tuple[Any, str]:
        return io.BytesIO(PAGE_PATH.read_bytes().replace(b"NONCE", self.nonce.encode())), "text/html; charset=utf-8"

    def _dispatch_request(self, routes: dict[str, Any]) -> None:
        url = urlsplit(self.path)
        self.nonce = secrets.token_hex(12)
        arguments: dict[str, Any] = dict(parse_qsl(url.query))
        if not secrets.compare_digest(arguments.pop("token", "").encode(), self.server.token.encode()):
            return self._send_response(
                {"error": "open the address that `automl label page` printed"}, HTTPStatus.FORBIDDEN
            )
        try:
            length = min(abs(int(self.headers.get("Content-Length", 0))), MAX_REQUEST_BYTES)
            self._send_response(routes[url.path](**arguments, **json.loads(self.rfile.read(length) or "{}")))
        except AutoMLError as error:
            self._send_response({"error": str(error)}, HTTPStatus.CONFLICT)
        except LookupError, ValueError, TypeError, UnreadableError:
            self._send_response({"error": "the requested path, row or file was not found"}, HTTPStatus.NOT_FOUND)

    def _send_response(self, body: Any, status: HTTPStatus = HTTPStatus.OK) -> None:
        """Send a dictionary as JSON, or a pair of a file and its MIME type."""
        if isinstance(body, dict):
            body = io.BytesIO(json.dumps(body).encode()), "application/json"
        file, content_type = body
        headers = {"Content-Type": content_type, "Content-Security-Policy": CONTENT_SECURITY_POLICY.format(self.nonce)}
        headers |= {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer", "Cache-Control": "no-store"}
        with file, suppress(ConnectionError):  # a browser closes the connection for audio that it no longer plays
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            shutil.copyfileobj(file, self.wfile)
