"""`graphprop compare`."""

from pathlib import Path
from typing import Any

import click

from .._core.typing import Array
from ..audit import comparing
from ..errors import InputError
from ..graph import Graph
from . import options
from .app import EXIT_FOR_VERDICT, progress_bar
from .groups import group_lines, groups_option
from .metrics import prometheus_option, write_metrics
from .outputs import WritingCommand, html_option, write_report

tolerance_option = click.option(
    "--tolerance",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.005,
    show_default=True,
    help="The drop in recall that is accepted.",
)


def worse_groups(result: comparing.Comparison) -> list[str]:
    rows = [
        (name, f"{before} to {after}: {figure}")
        for name, before, after, figure, _ in result.group_rows()
        if result.groups and result.groups[name].passed is False
    ]
    return group_lines(rows) if rows else []


def _opened_alike(source: Path, **changed: Any) -> Graph:
    """Open another file with the options that opened the first."""
    opened: list[Graph] = []
    given = click.get_current_context().params | {"source": source} | changed
    options.graph_argument(lambda graph, **_: opened.append(graph))(**given)
    return opened[0]


@click.command(cls=WritingCommand, short_help="Tell whether recall got worse.")
@options.graph_argument
@click.argument("after", type=options.FILE, required=False)
@click.option(
    "--after-points", type=options.FILE, help="AFTER's vectors, if not those of --points."
)
@options.settings_option("--before-set", "before_set", "A search setting of BEFORE alone.")
@options.settings_option("--after-set", "after_set", "A search setting of AFTER alone.")
@options.queries_option
@groups_option
@options.k_option
@tolerance_option
@options.seed_option
@html_option
@prometheus_option
@options.json_option
def compare(
    graph: Graph,
    after: Path | None,
    after_points: Path | None,
    before_set: dict[str, Any],
    after_set: dict[str, Any],
    queries: Array | None,
    groups: Any,
    k: int | None,
    tolerance: float,
    seed: int | None,
    html: Path | None,
    prometheus: Path | None,
    as_json: bool,
) -> None:
    """Score BEFORE and AFTER on the same queries, or without AFTER, one file at two settings.

    The options that describe a SOURCE apply to both. Exits with 0 if AFTER is shown to be no worse
    by more than --tolerance, 1 if it is worse, 2 for bad input, and 3 if that is undecided.
    """
    context, other = click.get_current_context(), graph
    first: Path = context.params["source"]
    if after is None and not (before_set or after_set):
        raise InputError("give a second file, or a setting to compare, such as --after-set ef=20")
    if after_points is not None:
        other = _opened_alike(after or first, points=after_points)
    elif after not in (None, first):
        other = _opened_alike(after)
    with progress_bar():
        result = comparing.compare(
            graph.with_settings(**before_set),
            other.with_settings(**after_set),
            k,
            queries=queries,
            groups=groups,
            tolerance=tolerance,
            rng=seed,
        )
    write_report(html, result)
    write_metrics(prometheus, after or first, code := EXIT_FOR_VERDICT[result.passed], result)
    if as_json:
        options.echo_json(result)
    else:
        click.echo("\n".join([str(result), *worse_groups(result)]))
    context.exit(code)


compare.params[0].metavar = "BEFORE"
