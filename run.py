#!/usr/bin/env python3
"""Set Margrave up in .venv, then run its demo or its tests. Needs only Python 3.11 or later.

usage: python3 run.py demo [options for `margrave demo`]
       python3 run.py test [options for pytest]
"""

from __future__ import annotations  # so that an old Python gets as far as the version check

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = BIN / ("python.exe" if os.name == "nt" else "python")
STAMP = VENV / "margrave-installed"


def install(requirement: str) -> None:
    """Install the project in .venv, unless that was done for this pyproject.toml and folder."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    installed = STAMP.read_text() if STAMP.exists() and PYTHON.exists() else ""
    if installed in (f"{digest} {requirement}", f"{digest} .[dev]"):
        return
    print(f"Installing Margrave and its dependencies in {VENV} ...", file=sys.stderr)
    STAMP.unlink(missing_ok=True)
    clear = [] if PYTHON.exists() else ["--clear"]  # the Python that made it may be gone
    if not installed and subprocess.call([sys.executable, "-m", "venv", *clear, VENV]):
        sys.exit("Could not create .venv. On Debian and Ubuntu, install python3-venv first.")
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*pip, "--editable", requirement], cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed; pip's messages are above.")
    STAMP.write_text(f"{digest} {requirement}")


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Margrave needs Python 3.11 or later; this is {sys.version.split()[0]}.")
    task, options = arguments[:1], arguments[1:]
    if task == ["demo"]:
        install(".")
        return subprocess.call([BIN / "margrave", "demo", *options])
    if task == ["test"]:
        install(".[dev]")
        return subprocess.call([PYTHON, "-m", "pytest", "-n", "2", *options], cwd=ROOT)
    print(__doc__)
    return 0 if task in (["-h"], ["--help"]) else 2


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
