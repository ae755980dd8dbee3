"""`graphprop check`."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from click.core import ParameterSource

from .._core.typing import Array
from ..audit import KnnCheck, RecallResult, check_knn, graph_recall, query_recall
from ..audit.choosing import NeedsQueriesError
from ..audit.comparing import Baseline, Comparison, compare
from ..errors import InputError
from ..graph import Graph
from ..results import conditions, percent
from . import options
from .app import EXIT_FOR_VERDICT, progress_bar
from .compare import tolerance_option, worse_groups
from .groups import group_lines, groups_option
from .metrics import prometheus_option, write_metrics
from .outputs import (
    OUTPUT,
    WritingCommand,
    echo_written,
    html_option,
    line_to_run,
    refuse_other_format,
    write_report,
)
from .verdict import GATE_WORDS, gate_outcome, lead


@dataclass(frozen=True)
class Audit:
    """Everything that `check` measures."""

    #: None for a graph with a partition, which the tester cannot keep to.
    knn: KnnCheck | None
    graph_recall: RecallResult
    query_recall: RecallResult | None
    #: Why an index's query recall could not be measured.
    why_unknown: str | None
    comparison: Comparison | None = None

    @property
    def gate(self) -> RecallResult:
        return self.graph_recall if self.query_recall is None else self.query_recall

    @property
    def passed(self) -> bool | None:
        """Whether every gate passed, of which there may be none."""
        verdicts = [self.gate.passed] * (self.gate.threshold is not None)
        verdicts += [] if self.comparison is None else [self.comparison.passed]
        return False if False in verdicts else None if None in verdicts else True


def audit(
    graph: Graph,
    k: int | None,
    queries: Array | None,
    min_recall: float | None,
    seed: int | None,
    groups: Any = None,
) -> Audit:
    rng = np.random.default_rng(seed)
    of_queries = unknown = None
    if queries is not None or graph.is_index:
        try:
            of_queries = query_recall(
                graph, k, queries=queries, groups=groups, threshold=min_recall, rng=rng
            )
        except NeedsQueriesError as error:
            # An index is never gated on its stored points, and queries' labels do not fit those.
            if min_recall is not None or not (queries is None or groups is None):
                raise
            unknown = error.reason if queries is not None else "give --queries"
    if of_queries is not None:
        min_recall = groups = None
    of_graph = graph_recall(graph, k, groups=groups, threshold=min_recall, rng=rng)
    knn = None if graph.partition else check_knn(graph, k, rng=rng)
    return Audit(knn, of_graph, of_queries, unknown)


def leading_sentence(graph: Graph, result: Audit) -> tuple[str, bool]:
    """Return the worst news, and whether `diagnose` should be asked about it."""
    change = result.comparison
    if change is not None and not change.passed and result.gate.passed is not False:
        return change.headline(), change.passed is False
    return lead(result.gate, graph.compressed, result.why_unknown is not None)


def _labelled(label: str, rows: list[str]) -> list[tuple[str, str]]:
    return [("" if at else label, row) for at, row in enumerate(rows) if row]


def _exactness(knn: KnnCheck) -> str:
    if knn.witness is not None:
        return f"no: {knn.witness}"
    if not knn:
        return f"undecided: {knn.reason}"
    within = f"within {percent(knn.epsilon)} of it ({percent(knn.confidence or 0)} confidence)"
    return f"{within}: no witness in {knn.samples:,} rows"


def audit_lines(graph: Graph, result: Audit) -> list[str]:
    summary, knn, gate = options.graph_summary(graph), result.knn, result.gate
    shape = f"{len(graph):,} points" + (f" x {summary['dim']}" if summary["dim"] else "")
    lines = [
        (
            "Graph",
            f"{graph.backend}, {shape}; {conditions(gate.metric, graph.settings, graph.lossy)}",
        )
    ]
    for recall in (result.query_recall, result.graph_recall):
        if recall is not None:
            lines.append((f"{recall.kind.capitalize()} recall@{recall.k}", recall.figure()))
    lines += _labelled("", [gate.about_filter() or "", gate.note or ""])
    if gate.partitions and not gate.groups:
        lines.append(("", "To see each one's recall, give the same labels as --groups."))
    if result.why_unknown:
        lines.append(("Query recall", f"unknown, and may be lower: {result.why_unknown}"))
    if gate.distance_ratio is not None:
        ratio = f"{gate.distance_ratio:.3f} times as far as the true ones"
        lines.append(("Wrong neighbours", ratio))
    if knn is not None:
        lines.append((f"Exact {knn.k}-NN?", _exactness(knn)))
    if gate.groups:
        rows = group_lines([(name, one.figure()) for name, one in gate.groups.items()])
        if gate.threshold is not None and not gate.estimated:
            rows.append(f"Together, these hold with {percent(gate.confidence)} confidence.")
        lines += _labelled("Worst groups", rows)
    if gate.threshold is not None:
        lines.append(gate_outcome(gate))
    if (change := result.comparison) is not None:
        lines += _labelled("Since baseline", [change.figure(), *worse_groups(change)])
        lines += _labelled(GATE_WORDS[change.passed], [change.headline(), change.note or ""])
    return [f"{label:18}{text}" for label, text in lines]


def _save_path(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    if path is not None and path.suffix.lower() != ".npz":
        refuse_other_format(path, "a baseline")
    return path


@click.command(cls=WritingCommand, short_help="Measure recall, and gate on it.")
@options.graph_argument
@options.queries_option
@groups_option
@options.k_option
@click.option(
    "--min-recall",
    type=click.FloatRange(0, 1),
    help="Fail below this recall: query recall for an index, graph recall for a bare graph.",
)
@click.option(
    "--save", type=OUTPUT, callback=_save_path, help="Keep the queries and scores, for --baseline."
)
@click.option(
    "--baseline", type=options.FILE, help="Fail if recall is worse than in this saved run."
)
@tolerance_option
@options.seed_option
@html_option
@prometheus_option
@options.json_option
def check(
    graph: Graph,
    queries: Array | None,
    groups: Any,
    k: int | None,
    min_recall: float | None,
    save: Path | None,
    baseline: Path | None,
    tolerance: float,
    seed: int | None,
    html: Path | None,
    prometheus: Path | None,
    as_json: bool,
) -> None:
    """Measure the recall of SOURCE: a saved index, or a file of neighbour ids.

    Exits with 0 if it passed or no gate was given, 1 if it failed, 2 for bad input, and 3 if
    recall is too close to --min-recall or --baseline to decide, or a compressed index lacks
    --points.
    """
    began, context, change = time.perf_counter(), click.get_current_context(), None
    given = queries
    if baseline is None and context.get_parameter_source("tolerance") != ParameterSource.DEFAULT:
        raise InputError("--tolerance needs --baseline")
    with progress_bar():
        if baseline is not None:
            saved = Baseline.load(baseline)
            change = compare(
                saved, graph, k, queries=queries, groups=groups, tolerance=tolerance, rng=seed
            )
            k = change.k
            if queries is None and saved.queries is not None:
                queries, groups = saved.queries, saved.labels()
        result = replace(audit(graph, k, queries, min_recall, seed, groups), comparison=change)
        gate, (sentence, has_fault) = result.gate, leading_sentence(graph, result)
        if save is not None:
            Baseline.measure(graph, k, queries=queries, groups=groups, rng=seed).save(save)
        if html is not None:
            from .health import explanations

            shown = [gate] if change is None else [change, gate]
            more = explanations(graph, k, queries, groups, seed)
            write_report(html, *shown, *more, verdict=sentence)
    code = EXIT_FOR_VERDICT[result.passed]
    recalls = result.query_recall, result.graph_recall
    write_metrics(prometheus, context.params["source"], code, *recalls, change)
    if as_json:
        verdict = {
            "measure": f"{gate.kind}_recall",
            "min_recall": min_recall,
            "passed": gate.passed,
        }
        gated = None if min_recall is None else verdict
        options.echo_json({"graph": options.graph_summary(graph), **vars(result), "gate": gated})
    else:
        if has_fault:
            from .health import diagnose as next_command

            same = " with the baseline's --queries" * (queries is not given)
            sentence += (
                f" To find out why, run{same and ' this'}{same}:\n  {line_to_run(next_command)}"
            )
        click.echo("\n".join([sentence, "", *audit_lines(graph, result)]))
        click.echo(f"{'Time':18}{time.perf_counter() - began:.2f} s")
        if save is not None:
            echo_written(save)
    context.exit(code)
