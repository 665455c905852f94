"""Grids in which edges matter. Credits and terms are in docs/datasets.md."""

from typing import Any

import numpy as np

from margrave._core import checks
from margrave.datasets.fetch import fetch_arrays


def load_snakes(split: str, *, as_graphs: bool = True) -> tuple[list[Any], list[Any]]:
    """Load the Snakes grids of Nowozin and others.

    A snake is ten cells long, and the colour of each says in which direction the next one lies.

    Parameters
    ----------
    split : {"train", "test"}
    as_graphs : bool, default=True
        If False, return the images and their labels as grids, to make other features from.

    Returns
    -------
    X : list of (node_features, edges, edge_features)
        A cell has the one-hot colours of the 3 × 3 cells around it. An edge has the colours of
        both its ends, in columns of their own for each of the two directions.
        Or RGB images of shape (height, width, 3).
    y : list of ndarray
        For each cell, 0 for the background or its place along the snake, from 1 to 10.
    """
    checks.one_of("split", split, ("train", "test"))
    data = fetch_arrays("snakes/snakes.npz")
    if (shapes := data.get(f"shapes_{split}")) is None:  # a download, which lists the grids
        images, labels = data[f"X_{split}"], data[f"Y_{split}"]
    else:
        images, labels = data[f"X_{split}"], data[f"y_{split}"]
        cuts = np.cumsum(shapes.prod(axis=1))[:-1]
        images = [a.reshape(*s, 3) for a, s in zip(np.split(images, cuts), shapes, strict=True)]
        labels = [a.reshape(s) for a, s in zip(np.split(labels, cuts), shapes, strict=True)]
    if not as_graphs:
        return list(images), [grid.astype(np.int64) for grid in labels]
    colours = np.unique(np.concatenate([image.reshape(-1, 3) for image in images]), axis=0)
    graphs = [_graph((image[:, :, None] == colours).all(axis=3)) for image in images]
    return graphs, [grid.astype(np.int64).ravel() for grid in labels]


def _graph(one_hot: Any) -> tuple[Any, Any, Any]:
    from margrave.features.graphs import grid_edges

    height, width, _ = one_hot.shape
    padded = np.pad(one_hot, [(1, 1), (1, 1), (0, 0)], mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(0, 1))
    cells = windows.reshape(height * width, -1).astype(np.float32)
    edges, directions = grid_edges((height, width))
    at_ends = one_hot.reshape(height * width, -1)[edges].reshape(len(edges), 1, -1)
    by_direction = directions[:, :, None] * at_ends
    return cells, edges, by_direction.reshape(len(edges), -1).astype(np.float32)
