"""Take graphs as users bring them, check every edge, and pack their features."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.sparse import is_sparse, stack
from margrave._jit.arrays import Int64s, offsets
from margrave.features.frames import Name, by_name, checked_column_names, names_of
from margrave.features.matrices import as_matrix, pack_matrix
from margrave.features.means import Means
from margrave.features.rows import AnyRows
from margrave.formats.spans.annotations import is_list

_FORM = "(node_features, edges) or (node_features, edges, edge_features)"
_STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))  # right, down, down and right, down and left


class Items(NamedTuple):
    """The nodes, or the edges, of all the graphs."""

    rows: AnyRows
    starts: Int64s  # of each graph's rows
    n_features: int


class GraphColumns(NamedTuple):
    """What a model remembers of its graphs' features."""

    widths: tuple[int, int]  # of nodes and of edges
    means: tuple[Means, Means]
    names: list[list[Name]]  # of the columns of each item of a graph, where it was a data frame

    def state(self) -> dict[str, Any]:
        means = [means.state() for means in self.means]
        return {"widths": list(self.widths), "means": means, "column_names": self.names}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "GraphColumns":
        nodes, edges = (checks.integer("a number of features", n, least=0) for n in state["widths"])
        of_nodes, of_edges = state.get("means", (None, None))
        means = Means.from_state(of_nodes, nodes), Means.from_state(of_edges, edges)
        named = zip(state.get("column_names", [[], [], []]), (nodes, 2, edges), strict=True)
        return cls((nodes, edges), means, list(itertools.starmap(checked_column_names, named)))


class Graphs(NamedTuple):
    nodes: Items
    edges: Items
    ends: Int64s  # edges × 2, numbered within each graph
    columns: GraphColumns


def grid_edges(
    shape: tuple[int, int], neighbors: int = 4
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Join each cell of a grid to its neighbors. Cells are numbered row by row.

    Parameters
    ----------
    shape : (height, width)
    neighbors : 4 or 8, default=4
        With 8, diagonal neighbours are joined too.

    Returns
    -------
    edges : ndarray of shape (n_edges, 2)
        Each pair of neighbors once, the earlier cell first.
    directions : ndarray of shape (n_edges, neighbors / 2)
        One-hot edge features: right, down, and with 8 neighbors down-right and down-left.

    Examples
    --------
    >>> grid_edges((2, 2))[0].tolist()
    [[0, 1], [2, 3], [0, 2], [1, 3]]
    """
    if np.shape(shape) != (2,):
        raise ValueError(f"shape must be (height, width), not {shape!r:.40}")
    height, width = (checks.integer("a grid's side", side, least=0) for side in shape)
    steps = _STEPS[: checks.one_of("neighbors", neighbors, (4, 8)) // 2]
    rows, columns = np.indices((height, width), np.int64).reshape(2, -1)
    groups = []
    for down, right in steps:
        is_inside = (rows + down < height) & (columns + right >= 0) & (columns + right < width)
        groups.append(np.add.outer(np.flatnonzero(is_inside), [0, down * width + right]))
    return np.concatenate(groups), np.eye(len(steps)).repeat(list(map(len, groups)), axis=0)


def checked_edges(given: Any, n_nodes: int, place: str) -> Int64s:
    """Return edges as an array of pairs, each of two different nodes."""
    form = f"{place}: edges must be pairs of node numbers"
    if is_sparse(given):
        raise TypeError(f"{form}; for an adjacency matrix A, pass np.transpose(A.nonzero())")
    try:
        edges = np.asarray(given if hasattr(given, "__array__") else list(given))
        edges = np.array(edges.tolist()) if edges.dtype == object else edges
    except (TypeError, ValueError):
        raise ValueError(f"{form}, not {given!r:.60}") from None
    if edges.shape in ((0,), (0, 2), (2, 0)):
        return np.empty((0, 2), np.int64)
    if edges.shape[1:] != (2,):
        hint = "; transpose them" if edges.ndim == 2 and len(edges) == 2 else ""
        raise ValueError(f"{form}, of shape (n_edges, 2), not {edges.shape}{hint}")
    if edges.dtype.kind not in "iuf":
        raise ValueError(f"{form}, but edge 0 is {edges[0].tolist()!r:.60}")
    faults = {
        "a node's number must be whole": edges != edges.round(),
        f"there are {n_nodes} nodes, numbered from 0": (edges < 0) | (edges >= n_nodes),
        "an edge cannot join a node to itself": edges[:, :1] == edges[:, 1:],
    }
    for fault, is_at in faults.items():
        if is_at.any():
            edge = is_at.any(axis=1).argmax()
            raise ValueError(f"{place}: edge {edge} is {edges[edge].tolist()}, but {fault}")
    return edges.astype(np.int64)


def read_graphs(
    X: Any, name: str, known: GraphColumns | None = None, learn: bool = False
) -> Graphs:
    """Check and pack graphs, for a model that has these columns. With ``learn``, they join them."""
    names = list(known.names) if known else [[], [], []]
    nodes, edges, ends = [], [], [np.empty((0, 2), np.int64)]
    for k, graph in enumerate(_listed(X, f"{name} must be a list of graphs, each {_FORM}")):
        place = f"{name}[{k}]"
        is_object_array = isinstance(graph, np.ndarray) and graph.dtype == object
        if not (isinstance(graph, tuple | list) or is_object_array) or len(graph) not in (2, 3):
            raise TypeError(f"{place} must be {_FORM}. To pass one graph, put it in a list")
        graph = [by_name(item, own, place) for item, own in zip(graph, names, strict=False)]
        for slot, item in enumerate(graph if learn else ()):
            names[slot] = names[slot] or names_of(item, place)
        nodes.append(_features(graph[0], f"{place}: node_features"))
        ends.append(checked_edges(graph[1], nodes[-1].shape[0], place))
        has_features = len(graph) == 3 and graph[2] is not None
        given = graph[2] if has_features else np.empty((len(ends[-1]), 0))
        edges.append(_features(given, f"{place}: edge_features"))
        if edges[-1].shape[0] != len(ends[-1]):
            raise ValueError(
                f"{place} has {len(ends[-1])} edges, but {edges[-1].shape[0]} rows of edge features"
            )
    widths, means, _ = known or ((None, None), (Means(), Means()), names)
    on_nodes, node_means = _stack(nodes, widths[0], means[0], learn, name, "node")
    on_edges, edge_means = _stack(edges, widths[1], means[1], learn, name, "edge")
    found = on_nodes.n_features, on_edges.n_features
    columns = GraphColumns(found, (node_means, edge_means), names)
    return Graphs(on_nodes, on_edges, np.concatenate(ends), columns)


def node_labels(y: Any, starts: Int64s, suffix: str) -> list[Any]:
    """Return all nodes' labels, after checking that there is one for each."""
    form = f"y{suffix} must hold a list of labels for each graph"
    graphs = [_listed(labels, form) for labels in _listed(y, form)]
    if len(graphs) != len(starts) - 1:
        raise ValueError(f"X{suffix} has {len(starts) - 1} graphs, but y{suffix} has {len(graphs)}")
    for k, (labels, n_nodes) in enumerate(zip(graphs, np.diff(starts), strict=True)):
        if len(labels) != n_nodes:
            raise ValueError(
                f"X{suffix}[{k}] has {n_nodes} nodes, but y{suffix}[{k}] has {len(labels)} labels"
            )
    if not starts[-1]:
        raise ValueError(f"X{suffix} holds no nodes")
    return list(itertools.chain.from_iterable(graphs))


def place_of(name: str, kind: str, starts: Int64s, row: int) -> str:
    """Say where a node or an edge is, given its number among those of all graphs."""
    graph = int(starts.searchsorted(row, side="right")) - 1
    return f"{name}[{graph}], {kind} {row - starts[graph]}"


def _listed(given: Any, form: str) -> list[Any]:
    if not is_list(given):
        raise TypeError(f"{form}, but {given!r:.40} is not a list")
    return list(given)


def _features(given: Any, what: str) -> Any:
    is_empty = not given if isinstance(given, list | tuple) else getattr(given, "shape", 0) == (0,)
    return as_matrix(np.empty((0, 0)) if is_empty else given, what)


def _stack(
    matrices: list[Any], width: int | None, means: Means, learn: bool, name: str, kind: str
) -> tuple[Items, Means]:
    """Join the graphs' features. One without rows has no say in how many there are."""
    filled = {k: matrix for k, matrix in enumerate(matrices) if matrix.shape[0]}
    authority = "the model"
    if width is None:
        first = min(filled, default=0)
        width, authority = matrices[first].shape[1] if matrices else 0, f"{name}[{first}]"
    for k, matrix in filled.items():
        if matrix.shape[1] != width:
            raise ValueError(
                f"{name}[{k}] has {matrix.shape[1]} {kind} features, but {authority} has {width}"
            )
    stacked, starts = stack([*filled.values()], width), offsets([m.shape[0] for m in matrices])
    means = means.including(stacked) if learn else means
    rows = pack_matrix(means.fill(stacked), lambda row: place_of(name, kind, starts, row))
    return Items(rows, starts, width), means
