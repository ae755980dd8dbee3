"""Lays results out as HTML. Everything that comes from the user is escaped."""

import os
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from .._utils.files import atomic_path
from ..audit import RecallResult
from ..health import Diagnosis, Finding, Tuning
from ..results import Result, plain
from .charts import bar_chart, effort_chart

IDS_SHOWN = 8
STYLE = """
.graphprop{font:15px/1.5 system-ui,sans-serif;max-width:56rem;overflow-wrap:anywhere}
.graphprop h1{font-size:1.5rem;line-height:1.3;margin:0 0 .5rem}
.graphprop h2{font-size:1.1rem;margin:1.6rem 0 .4rem}
.graphprop .charts{display:grid;
grid-template-columns:repeat(auto-fill,minmax(min(20rem,100%),1fr));
gap:1rem 2rem;margin-top:1.2rem}
.graphprop figure{margin:0}.graphprop figcaption{font-weight:600}
.graphprop table{border-collapse:collapse;width:100%}
.graphprop td,.graphprop th{text-align:left;padding:.25rem .8rem .25rem 0;vertical-align:top;
border-bottom:1px solid #8884}
.graphprop article{border-left:4px solid #d1432f;padding:.1rem .9rem;margin:.8rem 0;
background:#8881}
.graphprop article.benign{border-color:#2f6fbd}
.graphprop p{margin:.4rem 0}.graphprop small{opacity:.75}
"""


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{line('th', header)}{''.join(line('td', row) for row in rows)}</table>"


def _some(ids: Sequence[Any]) -> str:
    return ", ".join(map(str, ids[:IDS_SHOWN])) + ", ..." * (len(ids) > IDS_SHOWN)


def _finding(finding: Finding) -> str:
    evidence = "; ".join(
        f"{name.replace('_', ' ')}: {f'{value:.4g}' if isinstance(value, float) else value}"
        for name, value in plain(finding.evidence).items()
        if value is not None
    )
    return (
        f'<article class="{"" if finding.severity else "benign"}">'
        f"<p><b>{escape(finding.cause)}</b>: {escape(finding.summary)}</p>"
        f"<p>{escape(finding.advice)}</p><p><small>{escape(evidence)}</small></p></article>"
    )


def _charts(results: Sequence[Result], recall: RecallResult | None) -> str:
    charts: list[str] = []
    for result in results:
        if (
            isinstance(result, (Diagnosis, Tuning))
            and result.setting
            and result.recall is not None
            and not charts
        ):
            marked = result.recall.settings.get(result.setting)
            charts.append(effort_chart(result.setting, result.curve, marked))
    if recall is not None:
        label = f"true neighbours found, of {recall.k}"
        charts.append(bar_chart("Recall of each sampled row", label, recall.histogram))
    for result in results:
        if isinstance(result, Diagnosis) and result.out_degrees and result.in_degrees:
            charts.append(bar_chart("Points by out-degree", "links out", result.out_degrees.counts))
            charts.append(bar_chart("Points by in-degree", "links in", result.in_degrees.counts))
    return f'<div class="charts">{"".join(charts)}</div>' if charts else ""


def _diagnosis(found: Diagnosis) -> str:
    groups = found.duplicate_groups
    facts = [
        ("Live points", f"{found.points:,}", ""),
        ("Deleted", f"{found.deleted_share:.1%}", ""),
        ("Unreachable", f"{len(found.unreachable):,}", _some(found.unreachable)),
        ("Duplicate groups", f"{len(groups):,}", _some(groups[0]) if groups else ""),
        ("Zero vectors", f"{len(found.zero_vectors):,}", _some(found.zero_vectors)),
    ]
    if found.components is not None:
        facts.append(
            ("Components", f"{found.components:,}", "sizes " + _some(found.component_sizes))
        )
        facts.append(
            ("Most in-links", f"{found.hubs[0][1]:,}", _some([hub for hub, _ in found.hubs]))
        )
    findings = "".join(map(_finding, found.findings)) or "<p>None.</p>"
    return (
        f"<h2>Findings</h2>{findings}<h2>Structure</h2>{_table(['', 'Count', 'Examples'], facts)}"
    )


def fragment(*results: Result, verdict: str | None = None) -> str:
    """The verdict, each result's sentence, charts, findings and worst rows, in that order."""
    recalls = [getattr(one, "recall", getattr(one, "after", one)) for one in results]
    recall = next((one for one in recalls if isinstance(one, RecallResult)), None)
    parts = [f"<h1>{escape(verdict)}</h1>"] if verdict else []
    sentences = (str(result).partition("\n")[0].removeprefix(verdict or "") for result in results)
    parts += [f"<p>{escape(sentence)}</p>" for sentence in sentences]
    parts.append(_charts(results, recall))
    parts += [_diagnosis(result) for result in results if isinstance(result, Diagnosis)]
    if recall is not None and recall.worst:
        name = "Query" if recall.method == "queries" else "Point"
        rows = [(row.id, f"{row.recall:.2f}", _some(row.missing)) for row in recall.worst]
        parts.append("<h2>Worst rows</h2>" + _table([name, "Recall", "Missing neighbours"], rows))
    return f'<style>{STYLE}</style><div class="graphprop">{"".join(parts)}</div>'


def write_page(path: str | os.PathLike[str], *results: Result, verdict: str | None = None) -> None:
    """Write results as one self-contained HTML page, atomically.

    Parameters
    ----------
    path : str or path-like
        The file to write.
    *results
        Results of the checks, the recalls, `diagnose`, `tune` or `repair`.
    verdict : str, optional
        The headline. By default that of a `Diagnosis` among the results.
    """
    if verdict is None:
        verdict = next((one.verdict() for one in results if isinstance(one, Diagnosis)), None)
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>graphprop report</title>'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        '<meta name="color-scheme" content="light dark">'
        '<body style="max-width:56rem;margin:2rem auto;padding:0 1rem">'
        f"{fragment(*results, verdict=verdict)}</body></html>"
    )
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="xmlcharrefreplace")
