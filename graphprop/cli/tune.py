"""`graphprop tune`."""

import textwrap
from pathlib import Path
from typing import Any

import click

from .. import health
from .._core.typing import Array
from ..graph import Graph
from . import options
from .app import EXIT_FOR_VERDICT, progress_bar
from .groups import groups_option
from .outputs import WritingCommand, html_option, write_report


@click.command(cls=WritingCommand, short_help="Find the fastest settings for a recall.")
@options.graph_argument
@options.queries_option
@groups_option
@options.k_option
@click.option("--target", default=0.95, show_default=True, help="The query recall to reach.")
@options.settings_option(
    "--grid",
    "grid",
    "The values to try for a setting; repeat for several. [default: vary every setting]",
    metavar="NAME=A,B,...",
    parse=lambda values: [options.parse_value(value) for value in values.split(",")],
)
@options.seed_option
@html_option
@options.json_option
def tune(
    graph: Graph,
    queries: Array | None,
    groups: Any,
    k: int | None,
    target: float,
    grid: dict[str, list[Any]],
    seed: int | None,
    html: Path | None,
    as_json: bool,
) -> None:
    """Find the fastest search settings at which SOURCE reaches a recall.

    Here --groups only tells in which --partition each of --queries is searched. Exits with 1 if no
    settings reach the recall.
    """
    with progress_bar():
        tuned = health.tune(
            graph, k, target=target, grid=grid or None, queries=queries, groups=groups, rng=seed
        )
        if html is not None:
            view = graph.with_settings(**tuned.recall.settings)
            write_report(
                html, tuned, health.diagnose(view, k, queries=queries, groups=groups, rng=seed)
            )
    if as_json:
        options.echo_json(tuned)
    else:
        # A line to paste must stay whole.
        click.echo(str(tuned) if tuned else textwrap.fill(str(tuned), 100))
        table = tuned.table()
        widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
        click.echo()
        for row in [table.header, *table.rows]:
            click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    click.get_current_context().exit(EXIT_FOR_VERDICT[tuned.reached])
