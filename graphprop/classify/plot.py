"""Draws a graph, its cut and one query's path in the plane."""

from typing import Any

import numpy as np

from .._core.typing import Array
from .._utils.validation import require
from ..errors import InputError
from .cut import undirected_edges
from .model import Links

MOST_CLASSES_IN_LEGEND = 10


def plot_cut(
    links: Links, labels: Array, classes: Array, query: Array | None, steps: list[int], ax: Any
) -> Any:
    points = links.points.astype(np.float64)
    if points.shape[1] != 2:
        raise InputError(f"only 2-D data can be plotted, but this has {points.shape[1]} columns")
    lines = require("matplotlib.collections", "matplotlib").LineCollection
    if ax is None:
        ax = require("matplotlib.pyplot", "matplotlib").subplots()[1]
    edges, label_of = undirected_edges(links), np.where(links.rows >= 0, labels[links.rows], -1)
    in_cut = label_of[edges[:, 0]] != label_of[edges[:, 1]]
    ax.add_collection(lines(points[edges[~in_cut]], colors="0.85", linewidths=0.5, zorder=0))
    ax.add_collection(
        lines(points[edges[in_cut]], colors="crimson", linewidths=0.8, zorder=1, label="cut")
    )
    for number, name in enumerate(classes.tolist()):
        # A dollar sign would start matplotlib's mathematics.
        text = f"class {name}".replace("$", r"\$")
        shown = text if len(classes) <= MOST_CLASSES_IN_LEGEND else None
        ax.scatter(*points[label_of == number].T, s=12, zorder=2, label=shown)
    if query is not None:
        ax.plot(*points[steps].T, "o-", color="black", markersize=4, zorder=3, label="path")
        ax.scatter(*query.T, s=180, c="gold", marker="*", edgecolors="k", zorder=4, label="query")
    ax.set_aspect("equal", adjustable="datalim")
    ax.legend()
    return ax
