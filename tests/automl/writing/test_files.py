import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from automl.writing.files import write_atomically


@pytest.fixture(autouse=True)
def set_default_umask():
    previous_umask = os.umask(0o022)
    yield
    os.umask(previous_umask)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400, 0o666])
def test_replacement_and_its_temporary_file_have_the_original_mode(tmp_path, mode):
    path = tmp_path / "output"
    path.touch()
    path.chmod(mode)
    with write_atomically(path) as file:
        assert [get_mode(entry) for entry in tmp_path.iterdir()] == [mode, mode]
        file.write(b"new")
    assert (get_mode(path), path.read_bytes()) == (mode, b"new")


def test_temporary_file_is_private_when_permissions_cannot_be_copied(tmp_path, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError

    monkeypatch.setattr("shutil.copystat", raise_permission_error)
    path = tmp_path / "output"
    path.touch(0o640)
    with write_atomically(path):
        pass
    assert get_mode(path) == 0o600


def test_new_file_with_a_maximum_length_name_follows_the_umask(tmp_path):
    path = tmp_path / ("x" * 255)
    with write_atomically(path):
        pass
    assert get_mode(path) == 0o644


def test_symbolic_link_is_followed(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    with write_atomically(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), target.read_bytes(), get_mode(target)) == (True, b"new", 0o600)


def test_fifo_is_written_and_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "fifo")
    with ThreadPoolExecutor() as executor:
        content_future = executor.submit(path.read_bytes)
        with write_atomically(path) as file:
            file.write(b"new")
    assert (content_future.result(), path.is_fifo()) == (b"new", True)


def test_write_appends_to_a_redirected_file_descriptor(tmp_path):
    path = tmp_path / "log"
    path.write_bytes(b"old ")
    with path.open("ab") as log, write_atomically(tmp_path / f"/dev/fd/{log.fileno()}") as file:
        file.write(b"new")
    assert path.read_bytes() == b"old new"
