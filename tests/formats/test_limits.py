"""Past a limit, input is refused with its cause, before it uses up memory or time."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from margrave.cli import main
from margrave.formats import limits, memory
from margrave.formats.text import decode_file, read_text

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_each_limit_holds_under_a_cap_on_memory_and_time(tmp_path):
    from tests.formats.oversized import CASES

    script = (
        f"import sys; sys.path.append({str(ROOT)!r}); import tests.formats.oversized as o; o.main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-300:] + done.stderr
    messages = dict(map(json.loads, done.stdout.splitlines()))
    assert {part: messages.get(part) for part in CASES if part not in messages.get(part, "")} == {}


@pytest.mark.parametrize("end", ["", "\n", "\r\n"])
def test_a_line_may_reach_the_limit_but_not_pass_it(end, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LINE_LENGTH", limits.LINE_LENGTH._replace(most=4))
    (path := tmp_path / "lines").write_bytes(f"abcd\n\nab\nabcd{end}".encode())
    assert read_text(path).split() == ["abcd", "ab", "abcd"]
    path.write_bytes(f"abcd\n\nab\nabcde{end}".encode())
    with pytest.raises(ValueError, match="line 4: the line's length"):
        read_text(path)
    path.write_text('[{"tokens": []}]')  # one line may hold a whole file of JSON
    assert "tokens" in decode_file(path).text


@pytest.mark.parametrize(
    ("own", "name"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/unseen", "memory/memory.limit_in_bytes")],
    ids=["version 2", "version 1"],
)
def test_a_containers_limit_counts(own, name, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    (tmp_path / "own").write_text(f"1:cpu:/\n{own}\n")
    (limit := tmp_path / name).parent.mkdir()
    limit.write_text("max\n")
    memory.require_memory(10**8, "this")
    limit.write_text("100000000\n")
    with pytest.raises(ValueError, match=r"this needs at least 0\.10 GB .*; do less"):
        memory.require_memory(10**8, "this", "do less")


def test_the_manual_states_each_limit():
    page = (ROOT / "docs" / "limits.md").read_text()
    stated = [value for value in vars(limits).values() if isinstance(value, limits.Limit)]
    assert stated
    assert [limit for limit in stated if f"| {limit.most:,} |" not in page] == []


def test_the_command_line_explains_running_out_of_memory(monkeypatch, capsys):
    def read_too_much(*_):
        return bytearray(2**60)

    monkeypatch.setattr("margrave.formats.text._read", read_too_much)
    with pytest.raises(SystemExit, match="1"):
        main(["train", "tagger", "-", "-o", os.devnull])
    assert capsys.readouterr().err.startswith("error: out of memory; use less data")
