"""Waiting for another thread or process."""

import time

import pytest

POLL_SECONDS = 0.05


def wait_until(condition, timeout=60):
    """Poll `condition` until it returns a true value. Fail the test after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            pytest.fail(f"{condition.__qualname__} was still false after timeout={timeout} seconds")
        time.sleep(POLL_SECONDS)
