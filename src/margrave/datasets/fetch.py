"""Finding a data file: in the user's folder, else in the cache, else at its source."""

import gzip
import io
import json
import os
import pickle
import warnings
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import platformdirs

from margrave.datasets.sources import SOURCES, Source

HOST = "https://raw.githubusercontent.com"


def fetch(name: str) -> Path:
    """Return the path of the data file `name`, downloading it if need be.

    A file in the user's folder may be gzipped, and is taken as it is. A download keeps the name
    and form that it has at its source, and its checksum is verified on every call.
    """
    if folder := os.environ.get("MARGRAVE_DATA"):
        for path in (Path(folder, name).expanduser(), Path(folder, f"{name}.gz").expanduser()):
            if path.is_file():
                return path
    source = SOURCES[name]
    url = f"{HOST}/{source.commit}/{source.path}"
    try:
        return _download(url, source, _cache_folder() / PurePosixPath(name).parent)
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise OSError(
            f"cannot get {name} from {url}: {error}\n"
            f"To work offline, set MARGRAVE_DATA to a folder that holds {name}."
        ) from error


def fetch_split(pattern: str, split: str) -> Path:
    """Fetch the file whose name is `pattern` with `split` in place of its ``*``."""
    head, tail = pattern.split("*")
    names = {n.removeprefix(head).removesuffix(tail): n for n in SOURCES if n.startswith(head)}
    if split not in names:
        raise ValueError(f"split must be one of {', '.join(names)}, not {split!r}")
    return fetch(names[split])


def fetch_arrays(name: str) -> dict[str, Any]:
    """Return what a NumPy archive holds, or the pickle that it is published as."""
    path = fetch(name)
    if path.suffix != ".pickle":
        opener = gzip.open if path.suffix == ".gz" else open
        with opener(path, "rb") as file, np.load(file, allow_pickle=False) as data:
            return dict(data)
    # Only a download has this form, and `fetch` has just verified its checksum.
    with warnings.catch_warnings(action="ignore"):  # NumPy's, about arrays from Python 2
        return dict(pickle.loads(path.read_bytes(), encoding="latin-1"))


def _cache_folder() -> Path:
    return platformdirs.user_cache_path("margrave") / "data"


def _download(url: str, source: Source, folder: Path) -> Path:
    import pooch  # slow to import, and seldom needed

    def save(url: str, destination: str, _: object) -> None:
        # Unpacking here, not in a Pooch processor, makes the member what is checked and kept.
        received = io.BytesIO()
        pooch.HTTPDownloader(chunk_size=2**16)(url, received, None)
        content = received.getvalue()
        if source.member and source.path.endswith(".json"):
            content = json.dumps(json.loads(content)[source.member]).encode()
        elif source.member:
            content = zipfile.ZipFile(received).read(source.member)
        elif source.path.endswith(".gz"):
            content = gzip.decompress(content)
        elif source.path == "yeast.data":  # this copy has a tab where the original has two spaces
            content = content.replace(b"\t", b"  ")
        Path(destination).write_bytes(content)

    name = PurePosixPath(source.member or source.path).name
    return Path(pooch.retrieve(url, f"sha256:{source.sha256}", name, folder, downloader=save))
