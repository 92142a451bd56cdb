"""The system's Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager


@contextmanager
def launch_browser():
    from playwright.sync_api import sync_playwright  # the base install must be able to import this module

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
