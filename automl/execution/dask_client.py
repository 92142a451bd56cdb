"""Resolving the `client` argument to a Dask client."""

import sys
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from importlib.util import find_spec
from threading import Thread
from typing import Any

from automl.errors import AutoMLError

CONNECT_TIMEOUT_SECONDS = 5


@contextmanager
def connect_client(client: Any) -> Iterator[Any]:
    """Yield a Dask client for `client`. If that is None, yield the client of an active joblib backend, or None."""
    if client is None and "joblib" in sys.modules:
        from joblib.parallel import get_active_backend

        client = getattr(get_active_backend()[0], "client", None)
    if client is None:
        yield None
        return
    if not find_spec("distributed"):
        raise AutoMLError('to use a cluster, run `pip install ".[cluster]"` in a clone of anchor-automl')
    from distributed import Client

    if not isinstance(client, str):
        if not isinstance(client, Client) or client.status != "running":
            raise AutoMLError(f"client must be a running Dask client or a scheduler's address, not {client!r}")
        yield client
        return
    connection: Future[Client] = Future()

    def connect() -> None:
        try:
            connection.set_result(Client(client, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False))
        except Exception as error:
            connection.set_exception(error)

    # Dask's timeout does not cover a port that accepts the connection and never responds.
    Thread(target=connect, daemon=True).start()
    try:
        new_client = connection.result(CONNECT_TIMEOUT_SECONDS + 1)
    except (OSError, ValueError) as error:
        raise AutoMLError(f"no Dask scheduler responds at {client}. {error}".strip()) from error
    try:
        yield new_client
    finally:
        new_client.close()
