"""Lays results out as HTML. Everything that comes from the user is escaped."""

import os
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from html import escape
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from .._utils.files import atomic_path
from .charts import bar_chart, curve_chart, tradeoff_chart
from .parts import Bars, Card, Curve, Describable, Figure, Part, Table, Tradeoff

ROWS_SHOWN = 12  # the rest of a table is folded away


def _paragraphs(*texts: str, tag: str = "p") -> str:
    """Backticks mark code, once everything has been escaped."""
    marked = (re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)) for text in texts if text)
    return "".join(f"<{tag}>{text}</{tag}>" for text in marked)


def _table(table: Table) -> str:
    def lines(tag: str, rows: Sequence[Sequence[Any]]) -> str:
        cells = ("".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in row) for row in rows)
        return "".join(f"<tr>{row}</tr>" for row in cells)

    shown, rest = (
        f'<div class="wide"><table>{lines("th", [table.header])}{lines("td", rows)}</table></div>'
        for rows in (table.rows[:ROWS_SHOWN], table.rows[ROWS_SHOWN:])
    )
    if (more := len(table.rows) - ROWS_SHOWN) > 0:
        shown += f"<details><summary>{more:,} more</summary>{rest}</details>"
    return f"<h2>{escape(table.title)}</h2>{shown}"


def _facts(facts: Mapping[str, Any]) -> str:
    def shown(value: Any) -> str:
        return escape(f"{value:.4g}" if isinstance(value, float) else str(value))

    items = (
        f"<dt>{escape(name.replace('_', ' '))}</dt><dd>{shown(value)}</dd>"
        for name, value in facts.items()
        if value is not None
    )
    return f"<dl>{''.join(items)}</dl>"


def _card(card: Card) -> str:
    return (
        f'<article class="{"" if card.serious else "benign"}">'
        f"{_paragraphs(card.summary, card.advice)}<details><summary>Evidence for "
        f"{escape(card.title)}</summary>{_facts(card.evidence)}</details></article>"
    )


def _figure(figure: Figure) -> str:
    return (
        f'<section class="figure"><p><b>{escape(figure.value)}</b>{escape(figure.name)}</p>'
        f"<div>{_paragraphs(*figure.explanation)}</div></section>"
    )


def fragment(
    *results: Describable, verdict: str | None = None, about: Mapping[str, str] | None = None
) -> str:
    """The verdict and findings come first, then the recall, what was measured, and the detail."""
    titled: dict[str, Part] = {}
    for result in results:
        for part in result.describe():  # where several results offer a part, the first is shown
            titled.setdefault(part.title, part)
    parts = titled.values()
    html = [_paragraphs(verdict or "", tag="h1")]
    html += [_paragraphs(one.summary().removeprefix(verdict or "").strip()) for one in results]
    html += [_card(part) for part in parts if isinstance(part, Card)]
    facts: dict[str, str] = {}
    for figure in (part for part in parts if isinstance(part, Figure)):
        html.append(_figure(figure))
        facts |= figure.facts
    html.append(_facts({**facts, **(about or {})}))
    charts = [tradeoff_chart(part) for part in parts if isinstance(part, Tradeoff)]
    charts += [curve_chart(part) for part in parts if isinstance(part, Curve)]
    charts += [bar_chart(part) for part in parts if isinstance(part, Bars)]
    html += [f'<div class="charts">{"".join(charts)}</div>'] if charts else []
    html += [_table(part) for part in parts if isinstance(part, Table)]
    style = files(__package__).joinpath("style.css").read_text("utf-8")
    return f'<style>{style}</style><div class="graphprop">{"".join(html)}</div>'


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
    about = {
        "Date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "Made by": f"graphprop {version('graphprop')}",
    }
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>graphprop report</title>'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        '<meta name="color-scheme" content="light dark">'
        '<body style="max-width:56rem;margin:2rem auto;padding:0 1rem">'
        f"{fragment(*results, verdict=verdict, about=about)}</body></html>"
    )
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="xmlcharrefreplace")
