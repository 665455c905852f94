import errno
import os
import stat

import pytest

from margrave.formats.files import atomic_write, check_writable

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def write(path):
    with atomic_write(path) as file:
        file.write(b"new")


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    return path


def test_the_old_file_stays_until_the_block_ends(old):
    with atomic_write(old) as file:
        file.write(b"new")
        file.flush()
        assert old.read_bytes() == b"old"
    assert old.read_bytes() == b"new"
    assert list(old.parent.iterdir()) == [old]


def test_an_interruption_leaves_only_the_old_file(old):
    with pytest.raises(KeyboardInterrupt), atomic_write(old):
        raise KeyboardInterrupt
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_full_disk_leaves_only_the_old_file(old, monkeypatch, step):
    def fail(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, step, fail)
    with pytest.raises(OSError, match="No space"):
        write(old)
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


@posix_only
def test_permissions_are_kept_or_those_of_any_new_file(old):
    new = old.with_name("n" * 250)
    write(new)
    assert new.stat().st_mode == old.stat().st_mode
    old.chmod(0o640)
    write(old)
    assert stat.S_IMODE(old.stat().st_mode) == 0o640


@posix_only
@pytest.mark.parametrize("target", ["model", "missing"])
def test_links_are_followed(old, target):
    link = old.with_name("link")
    link.symlink_to(target)
    write(link)
    assert link.is_symlink()
    assert old.with_name(target).read_bytes() == b"new"


@posix_only
def test_a_pipe_is_written_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    check_writable(pipe)  # must not wait for a reader
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert reader.read() == b"new"
    assert pipe.is_fifo()


def test_checking_changes_nothing(old):
    check_writable(old)
    check_writable(old.with_name("other"))
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("action", [check_writable, write])
@pytest.mark.parametrize("name", ["", ".", "missing/", "missing/model", "model/below", "n" * 999])
def test_errors_name_the_path_given(old, monkeypatch, action, name):
    monkeypatch.chdir(old.parent)
    with pytest.raises(OSError, match="Errno") as caught:
        action(name)
    assert caught.value.filename == name
    assert list(old.parent.iterdir()) == [old]


def test_a_read_only_file_is_refused(old, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *args: False)  # chmod does not bind a superuser
    with pytest.raises(PermissionError):
        write(old)
    assert old.read_bytes() == b"old"
