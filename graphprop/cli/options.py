"""The options that name files and graphs, shared by the commands that read them."""

import functools
import json
import math
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from .. import formats
from .._utils.validation import is_sparse, require
from ..errors import InputError, hide_passwords
from ..graph import Graph, as_graph
from ..graph.cluster import SharedFileStore
from ..graph.metrics import DISTANCES, metric_name
from ..graph.points import is_on_disk
from ..results import plain
from .outputs import protect

FILE = click.Path(path_type=Path)
SECONDS_TO_CONNECT = 10

Command = Callable[..., None]

seed_option = click.option("--seed", type=click.IntRange(min=0), help="Makes the run repeatable.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
k_option = click.option(
    "-k", type=int, help="Neighbours a point. [default: the stored width, or 10 for an index]"
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Work on the Dask cluster whose scheduler is here."
)


def key_option(flag: str, file: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option(
        flag, metavar="NAME", help=f"The array or columns to read from {file}.", **settings
    )


def parse_value(text: str) -> bool | int | float | str:
    """Read a setting's value as a switch or a number if it looks like one, and else as a word."""
    if not (text := text.strip()):
        raise click.BadParameter("a value is empty")
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    return text


def settings_option(
    flag: str,
    argument: str,
    help: str,
    *,
    metavar: str = "NAME=VALUE",
    parse: Callable[[str], Any] = parse_value,
) -> Callable[[Command], Command]:
    """Add a repeatable NAME=VALUE option, which becomes one dict, empty if it is not given."""

    def collect(context: click.Context, _: click.Parameter, pairs: list[str]) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for pair in pairs:
            name, equals, value = map(str.strip, pair.partition("="))
            if not (name and equals):
                raise click.BadParameter(f"expected {metavar}, got {pair!r}")
            if name in settings:
                raise click.BadParameter(f"{name} is given twice")
            settings[name] = parse(value)
        return settings

    return click.option(flag, argument, multiple=True, metavar=metavar, callback=collect, help=help)


def labels_option(flag: str, help_text: str) -> Callable[[Command], Command]:
    """Add an option for `read_labels`, and the one that picks its key."""
    labels = click.option(flag, type=click.Path(), metavar="FILE|COLUMN", help=help_text)
    return lambda command: labels(key_option(f"{flag}-key", flag)(command))


def read_queries(path: Path | None, key: str | None) -> Any:
    if path is None:
        if key is not None:
            raise InputError("--queries-key needs --queries")
        return None
    return formats.read_vectors(path, key, queries=True, option="--queries-key")


def read_labels(flag: str, name: str | None, key: str | None, count: int) -> Any:
    """Return the labels in a file, or else `name`, which is then that of a column."""
    if name is None or not (
        formats.is_data_file(name) or (Path(name).suffix and os.path.exists(name))
    ):
        if key is not None:
            raise InputError(f"{flag}-key needs a file as {flag}")
        return name
    labels = formats.read_labels(name, key, count=count, option=f"{flag}-key")
    return labels[:, 0] if labels.shape[1:] == (1,) else labels


def queries_option(command: Command) -> Command:
    """Add --queries and --queries-key, which become one `queries` argument."""
    command = key_option(
        "--queries-key",
        "--queries",
        is_eager=True,
        expose_value=False,
        callback=lambda context, _, key: context.meta.update({"graphprop.queries_key": key}),
    )(command)
    return click.option(
        "--queries",
        type=FILE,
        callback=lambda context, _, path: read_queries(path, context.meta["graphprop.queries_key"]),
        help="Vectors that are not in the index, to measure query recall. "
        "[default: those of ann-benchmarks --points]",
    )(command)


def graph_argument(command: Command) -> Command:
    """Replace SOURCE and the options that describe it with one `graph` argument."""

    @click.argument("source", type=FILE)
    @key_option("--key", "SOURCE")
    @click.option("--points", type=FILE, help="The vectors; row i belongs to id i.")
    @key_option("--points-key", "--points")
    @click.option(
        "--metric",
        type=click.Choice(list(DISTANCES)),
        help="Needed if the file records none. [default for arrays: euclidean]",
    )
    @settings_option(
        "--set", "settings", "A search setting; repeat for several. [default: as freshly loaded]"
    )
    @click.option("--ef", type=int, help="The search beam; short for --set ef=VALUE.")
    @labels_option(
        "--partition",
        "Keep each search, and its ground truth, to one of these labels: a file with one for "
        "each point, or a column of SOURCE.",
    )
    @click.option("--use-rep", help="For .h5ad: where the neighbours were found, if not recorded.")
    @click.option("--n-pcs", type=int, help="For .h5ad: on how many components.")
    @scheduler_option
    @functools.wraps(command)
    def with_graph(
        source: Path,
        points: Path | None,
        points_key: str | None,
        metric: str | None,
        settings: dict[str, Any],
        ef: int | None,
        partition: str | None,
        partition_key: str | None,
        scheduler: str | None,
        **rest: Any,
    ) -> None:
        given = {name: rest.pop(name) for name in ("key", "use_rep", "n_pcs")}
        options = {name: value for name, value in given.items() if value is not None}
        if ef is not None and settings.setdefault("ef", ef) != ef:
            raise InputError(f"--ef {ef} contradicts --set ef={settings['ef']}")
        options["settings"] = settings or None
        vectors: Any = points
        if scheduler is not None:
            if points is None:
                raise InputError("--scheduler needs --points, which the workers scan")
            connect(scheduler)
            vectors, points_key = _on_cluster(points, points_key), None
            metric = metric or formats.recorded_metric(points)
        with warnings_as_notes():
            graph = as_graph(source, vectors, points_key=points_key, metric=metric, **options)
        labels = read_labels("--partition", partition, partition_key, graph.ids.size)
        if labels is not None:
            graph = graph.partitioned(labels)
            # A source that changes meanwhile must be refused: wrapping it again would drop them.
            graph.origin = graph.origin._replace(wrap_again=None)
        protect(graph.about.side_files())
        if points and "queries" in rest and rest["queries"] is None and graph.searcher:
            rest["queries"] = formats.recorded_queries(points)
        command(graph, **rest)

    return with_graph


def connect(address: str) -> None:
    """Make a cluster Dask's default until the command ends."""
    if hide_passwords(address) != address:  # Dask would quote pieces of it in its errors
        raise InputError(f"the address of a Dask scheduler takes no password: {address}")
    distributed = require("distributed", "dask[array,distributed]")
    try:
        client = distributed.Client(address, timeout=SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    click.get_current_context().with_resource(client)
    if not client.nthreads():
        click.echo(f"Note: waiting for a worker to join {address}", err=True)


def _on_cluster(path: Path, key: str | None) -> Any:
    """Workers open a file that stays on disk for themselves; any other is sent to them, once."""
    reopen = functools.partial(formats.read_vectors, path.resolve(), key, option="--points-key")
    vectors = reopen()
    return SharedFileStore(reopen) if is_on_disk(vectors) else as_dask_array(vectors).persist()


def as_dask_array(vectors: Any) -> Any:
    if is_sparse(vectors):
        raise InputError("--scheduler takes dense vectors only")
    arrays = require("dask.array", "dask[array,distributed]")
    return arrays.from_array(vectors[...], chunks=("16MiB", -1), name=False)


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        yield
    for warning in caught:
        click.echo(hide_passwords(f"Note: {warning.message}"), err=True)


def graph_summary(graph: Graph) -> dict[str, Any]:
    return {
        "backend": graph.backend,
        "points": len(graph),
        "dim": graph.space.dim,
        "metric": metric_name(graph.metric),
        "settings": dict(graph.settings),
    }


def echo_json(value: Any) -> None:
    click.echo(json.dumps(plain(value), indent=2, allow_nan=False))
