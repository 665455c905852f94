import gzip
import io

import numpy as np

from margrave.datasets.fetch import fetch_arrays


def test_an_archive_may_be_compressed_like_the_other_files(tmp_path, monkeypatch):
    np.savez(archive := io.BytesIO(), X=np.eye(2))
    (tmp_path / "multilabel").mkdir()
    (tmp_path / "multilabel/scene.npz.gz").write_bytes(gzip.compress(archive.getvalue()))
    monkeypatch.setenv("MARGRAVE_DATA", str(tmp_path))
    assert fetch_arrays("multilabel/scene.npz")["X"].tolist() == [[1, 0], [0, 1]]
