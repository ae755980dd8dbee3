"""`graphprop diagnose` and `repair`."""

import textwrap
from pathlib import Path
from typing import Any

import click

from .. import health, mend
from .._core.typing import Array
from .._utils.files import atomic_path
from ..errors import InputError
from ..graph import Graph
from ..results import Result
from . import options
from .app import progress_bar
from .groups import groups_option
from .outputs import (
    OUTPUT,
    WritingCommand,
    echo_written,
    html_option,
    refuse_other_format,
    write_report,
)


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 100, initial_indent=indent, subsequent_indent=indent)


def _tuned(
    graph: Graph, k: int | None, queries: Array | None, groups: Any, seed: int | None
) -> list[Result]:
    """A report shows what more recall would cost, wherever that can be measured."""
    homes = groups if graph.partition and queries is not None else None
    try:
        return [health.tune(graph, k, queries=queries, groups=homes, rng=seed)]
    except InputError:
        return []


def explanations(
    graph: Graph, k: int | None, queries: Array | None, groups: Any, seed: int | None
) -> list[Result]:
    """Return what a report adds to a recall."""
    found = health.diagnose(graph, k, queries=queries, groups=groups, rng=seed)
    return [found, *_tuned(graph, k, queries, groups, seed)]


@click.command(cls=WritingCommand)
@options.graph_argument
@options.queries_option
@groups_option
@options.k_option
@options.seed_option
@html_option
@options.json_option
def diagnose(
    graph: Graph,
    queries: Array | None,
    groups: Any,
    k: int | None,
    seed: int | None,
    html: Path | None,
    as_json: bool,
) -> None:
    """Say what is wrong with SOURCE, and what to do about it."""
    with progress_bar():
        found = health.diagnose(graph, k, queries=queries, groups=groups, rng=seed)
        if html is not None:
            write_report(html, found, *_tuned(graph, k, queries, groups, seed))
    if as_json:
        options.echo_json(found)
        return
    lead = str(found).partition("\n")[0].removeprefix(found.verdict())
    click.echo(f"{found.verdict()}\n\n{_wrapped(lead.strip())}")  # a line to paste stays whole
    facts = [f"{found.points:,} live points", f"{found.deleted_share:.0%} deleted"]
    if found.out_degrees is not None:
        facts += [
            f"{found.out_degrees.mean:.1f} links a point",
            f"components: {found.components:,}",
        ]
    click.echo(", ".join([*facts, f"duplicate groups: {len(found.duplicate_groups):,}"]) + ".")
    for number, finding in enumerate(found.findings, 1):
        click.secho(f"\n{number}. {finding.cause}", bold=True)
        click.echo(f"{_wrapped(finding.summary, '   ')}\n{_wrapped(finding.advice, '   ')}")


@click.command(cls=WritingCommand)
@options.graph_argument
@click.option("-o", "--output", type=OUTPUT, required=True, help="Where to write the mended copy.")
@options.queries_option
@options.k_option
@click.option("--target", default=0.99, show_default=True, help="For a k-NN graph: its recall.")
@options.seed_option
@html_option
@options.json_option
def repair(
    graph: Graph,
    output: Path,
    queries: Array | None,
    k: int | None,
    target: float,
    seed: int | None,
    html: Path | None,
    as_json: bool,
) -> None:
    """Write a mended copy of SOURCE, which is never overwritten."""
    suffix = graph.rewriter.rows_suffix
    if graph.is_index:
        refuse_other_format(output, f"an index of {graph.backend}")
    elif output.suffix.lower() != suffix:
        raise InputError(
            f"a mended {graph.backend} graph is written as {suffix}: name the output so"
        )
    with progress_bar():
        mended = mend.repair(graph, k, target=target, queries=queries, rng=seed)
        with atomic_path(output) as draft:
            graph.rewriter.save(mended.repaired, draft)
        if html is not None:
            found = health.diagnose(mended.graph, k, queries=queries, rng=seed)
            write_report(html, mended, found, verdict=f"Repaired. {found.verdict()}")
    if as_json:
        options.echo_json(mended)
    else:
        click.echo(_wrapped(str(mended)))
        echo_written(output)
