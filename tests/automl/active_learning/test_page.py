"""The labeling page in a real browser, and its HTTP server."""

import threading
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

import automl
from automl.active_learning.page import LabelingServer
from tests import media
from tests.browsers import launch_browser

MARKUP = '<img src=x onerror="document.title=1"> & <b>bold</b>'

pytestmark = pytest.mark.extra


@contextmanager
def start_server(learner):
    with LabelingServer(learner) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_page_accepts_keyboard_labels_and_escapes_markup(tmp_path):
    from playwright.sync_api import expect

    sound_path = media.write_audio(tmp_path / "sound.wav", 440)
    pool = media.write_files(tmp_path, "image", 30).drop(columns="label").assign(note=MARKUP, sound=str(sound_path))
    learner = automl.ActiveLearner(pool, strategy="random")
    learner.declare(["lying", MARKUP])
    page_errors = []
    with start_server(learner) as server, launch_browser() as browser:
        page = browser.new_page()
        page.on("pageerror", lambda error: page_errors.append(error))
        page.goto(server.url)
        expect(page.locator("dd").nth(1)).to_have_text(MARKUP)
        expect(page.locator("main img")).to_have_js_property("naturalWidth", 32)
        expect(page.locator("main audio")).to_have_js_property("duration", 0.4)
        ids = learner.pending.tolist()
        for key in ("1", "2", " ", "1", "Backspace"):
            page.keyboard.press(key)
        expect(page.locator("#row-id")).to_have_text(f"Row {ids[3]}")
        for typed_label, expected_text in (("lyign", "misspelling"), ("upright", "3 labeled")):
            page.locator("input").fill(typed_label)
            page.keyboard.press("Enter")
            expect(page.locator("body")).to_contain_text(expected_text)
        assert page.title() == "Labeling"
    assert page_errors == []
    assert learner.labels.to_dict() == {ids[0]: "lying", ids[1]: MARKUP, ids[3]: "upright"}


@pytest.fixture
def server(tmp_path):
    """Yield the server of a pool of audio files, in which row 0 refers to a text file."""
    (tmp_path / "private.txt").write_text("private")
    pool = media.write_files(tmp_path, "audio", 10).drop(columns="label")
    pool.loc[0, "file"] = str(tmp_path / "private.txt")
    with start_server(automl.ActiveLearner(pool, strategy="random")) as server:
        yield server


def get_status_code(server, path, token):
    try:
        with urlopen(f"http://127.0.0.1:{server.server_port}{path}&token={token}") as response:
            return response.status
    except HTTPError as error:
        error.close()
        return error.code


def test_server_listens_on_loopback_and_requires_its_token(server):
    assert server.server_address[0] == "127.0.0.1"
    assert [get_status_code(server, "/items?", token) for token in ("", "wrong", server.token)] == [403, 403, 200]


def test_server_serves_only_media_files_of_the_pool(server):
    assert get_status_code(server, "/items?", server.token) == 200  # the server lists a file before it serves it
    paths = ["/file?id=1&column=0", "/file?id=0&column=0", "/file?id=../private.txt&column=0", "/private.txt?"]
    assert [get_status_code(server, path, server.token) for path in paths] == [200, 404, 404, 404]
