"""The option that splits a recall by group."""

import functools
from typing import Any

from ..audit.grading import group_name
from ..graph import Graph
from .options import Command, labels_option, read_labels

GROUPS_SHOWN = 10  # --json and --html have them all


def groups_option(command: Command) -> Command:
    """Add --groups and --groups-key, which become `groups`. Put it below `graph_argument`."""

    @labels_option(
        "--groups",
        "Split the result by these labels: a file with one for each query, or for each "
        "point if there are no queries; or a column of SOURCE.",
    )
    @functools.wraps(command)
    def with_groups(graph: Graph, groups: str | None, groups_key: str | None, **rest: Any) -> None:
        count = graph.ids.size if rest["queries"] is None else rest["queries"].shape[0]
        labels = read_labels("--groups", groups, groups_key, count)
        command(graph, groups=_spelled_as_partition(labels, graph), **rest)

    return with_groups


def _spelled_as_partition(labels: Any, graph: Graph) -> Any:
    """A file of only 1 and 2 is read as numbers, and one of 1, 2 and x as text."""
    if graph.partition is None or labels is None or isinstance(labels, str) or labels.ndim != 1:
        return labels
    names = {str(name): name for name in graph.partition.names if name is not None}
    return [names.get(str(label), label) for label in labels.tolist()]


def group_lines(rows: list[tuple[Any, str]]) -> list[str]:
    """Lay out the first groups."""
    shown = [(group_name(name), text) for name, text in rows[:GROUPS_SHOWN]]
    width = max(len(name) for name, _ in shown)
    more = [f"and {len(rows) - len(shown):,} more"] * (len(rows) > len(shown))
    return [f"{name:{width}}  {text}" for name, text in shown] + more
