"""`graphprop check`."""

import time
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from .._core.typing import Array
from ..audit import KnnCheck, RecallResult, check_knn, graph_recall, query_recall
from ..audit.choosing import NeedsQueriesError
from ..audit.result import NEEDS_POINTS
from ..graph import Graph
from ..results import conditions, percent
from . import options
from .app import EXIT_FOR_VERDICT, progress_bar
from .outputs import WritingCommand, html_option, write_report


@dataclass(frozen=True)
class Audit:
    """Everything that `check` measures."""

    knn: KnnCheck
    graph_recall: RecallResult
    query_recall: RecallResult | None
    #: Why an index's query recall could not be measured.
    why_unknown: str | None

    @property
    def gate(self) -> RecallResult:
        return self.graph_recall if self.query_recall is None else self.query_recall


def audit(
    graph: Graph, k: int | None, queries: Array | None, min_recall: float | None, seed: int | None
) -> Audit:
    rng = np.random.default_rng(seed)
    of_queries = unknown = None
    if queries is not None or graph.is_index:
        try:
            of_queries = query_recall(graph, k, queries=queries, threshold=min_recall, rng=rng)
        except NeedsQueriesError as error:
            if min_recall is not None:  # an index is never gated on its stored points
                raise
            unknown = error.reason if queries is not None else "give --queries"
    of_graph = graph_recall(graph, k, threshold=min_recall if of_queries is None else None, rng=rng)
    return Audit(check_knn(graph, k, rng=rng), of_graph, of_queries, unknown)


def _outcome(gate: RecallResult) -> tuple[str, str]:
    if gate.needs_points:
        return "UNDECIDED", NEEDS_POINTS
    word, relation = {
        True: ("PASSED", "reaches"),
        False: ("FAILED", "is below"),
        None: ("UNDECIDED", "is too close to"),
    }[gate.passed]
    return word, f"{gate.kind} recall {relation} {gate.threshold:g}"


def audit_lines(graph: Graph, result: Audit) -> list[str]:
    summary, knn, gate = options.graph_summary(graph), result.knn, result.gate
    shape = f"{len(graph):,} points" + (f" x {summary['dim']}" if summary["dim"] else "")
    lines = [
        (
            "Graph",
            f"{graph.backend}, {shape}; {conditions(knn.metric, graph.settings, graph.lossy)}",
        )
    ]
    for recall in (result.query_recall, result.graph_recall):
        if recall is not None:
            lines.append((f"{recall.kind.capitalize()} recall@{recall.k}", recall.figure()))
    if gate.note:
        lines.append(("", gate.note))
    if result.why_unknown:
        lines.append(("Query recall", f"unknown, and may be lower: {result.why_unknown}"))
    if gate.distance_ratio is not None:
        ratio = f"{gate.distance_ratio:.3f} times as far as the true ones"
        lines.append(("Wrong neighbours", ratio))
    if knn.witness is not None:
        lines.append((f"Exact {knn.k}-NN?", f"no: {knn.witness}"))
    elif not knn:
        lines.append((f"Exact {knn.k}-NN?", f"undecided: {knn.reason}"))
    else:
        within = f"within {percent(knn.epsilon)} of it ({percent(knn.confidence or 0)} confidence)"
        lines.append((f"Exact {knn.k}-NN?", f"{within}: no witness in {knn.samples:,} rows"))
    if gate.threshold is not None:
        lines.append(_outcome(gate))
    return [f"{label:18}{text}" for label, text in lines]


@click.command(cls=WritingCommand, short_help="Measure recall, and gate on it.")
@options.graph_argument
@options.queries_option
@options.k_option
@click.option(
    "--min-recall",
    type=click.FloatRange(0, 1),
    help="Fail below this recall: query recall for an index, graph recall for a bare graph.",
)
@options.seed_option
@html_option
@options.json_option
def check(
    graph: Graph,
    queries: Array | None,
    k: int | None,
    min_recall: float | None,
    seed: int | None,
    html: Path | None,
    as_json: bool,
) -> None:
    """Measure the recall of SOURCE: a saved index, or a file of neighbour ids.

    Exits with 0 if it passed or no gate was given, 1 if it failed, 2 for bad input,
    and 3 if recall is too close to --min-recall to decide, or a compressed index lacks --points.
    """
    began = time.perf_counter()
    with progress_bar():
        result = audit(graph, k, queries, min_recall, seed)
        if html is not None:
            from ..health import diagnose

            found = diagnose(graph, k, queries=queries, rng=seed)
            outcome = None if min_recall is None else ": ".join(_outcome(result.gate)) + "."
            write_report(html, result.gate, result.knn, found, verdict=outcome)
    gate = result.gate
    if as_json:
        verdict = {
            "measure": f"{gate.kind}_recall",
            "min_recall": min_recall,
            "passed": gate.passed,
        }
        gated = None if min_recall is None else verdict
        options.echo_json({"graph": options.graph_summary(graph), **vars(result), "gate": gated})
    else:
        click.echo("\n".join(audit_lines(graph, result)))
        click.echo(f"{'Time':18}{time.perf_counter() - began:.2f} s")
    if min_recall is not None:
        click.get_current_context().exit(EXIT_FOR_VERDICT[gate.passed])
