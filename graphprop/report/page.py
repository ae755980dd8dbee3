"""Lays results out as HTML. Everything that comes from the user is escaped."""

import os
from collections.abc import Sequence
from html import escape
from typing import Any

from .._utils.files import atomic_path
from .charts import bar_chart, curve_chart
from .parts import Bars, Card, Curve, Describable, Part, Table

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


def _table(table: Table) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    rows = "".join(line("td", row) for row in table.rows)
    return f"<h2>{escape(table.title)}</h2><table>{line('th', table.header)}{rows}</table>"


def _card(card: Card) -> str:
    evidence = "; ".join(
        f"{name.replace('_', ' ')}: {f'{value:.4g}' if isinstance(value, float) else value}"
        for name, value in card.evidence.items()
        if value is not None
    )
    return (
        f'<article class="{"" if card.serious else "benign"}">'
        f"<p><b>{escape(card.title)}</b>: {escape(card.summary)}</p>"
        f"<p>{escape(card.advice)}</p><p><small>{escape(evidence)}</small></p></article>"
    )


def fragment(*results: Describable, verdict: str | None = None) -> str:
    """The verdict, each result's sentence, findings, charts and tables, in that order."""
    titled: dict[str, Part] = {}
    for result in results:
        for part in result.describe():  # where several results offer a part, the first is shown
            titled.setdefault(part.title, part)
    parts = titled.values()
    html = [f"<h1>{escape(verdict)}</h1>"] if verdict else []
    sentences = (str(result).partition("\n")[0].removeprefix(verdict or "") for result in results)
    html += [f"<p>{escape(sentence)}</p>" for sentence in sentences]
    html += [_card(part) for part in parts if isinstance(part, Card)]
    charts = [curve_chart(part) for part in parts if isinstance(part, Curve)]
    charts += [bar_chart(part) for part in parts if isinstance(part, Bars)]
    html += [f'<div class="charts">{"".join(charts)}</div>'] if charts else []
    html += [_table(part) for part in parts if isinstance(part, Table)]
    return f'<style>{STYLE}</style><div class="graphprop">{"".join(html)}</div>'


def write_page(
    path: str | os.PathLike[str], *results: Describable, verdict: str | None = None
) -> None:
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
        verdict = next(filter(None, (result.headline() for result in results)), None)
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>graphprop report</title>'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        '<meta name="color-scheme" content="light dark">'
        '<body style="max-width:56rem;margin:2rem auto;padding:0 1rem">'
        f"{fragment(*results, verdict=verdict)}</body></html>"
    )
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="xmlcharrefreplace")
