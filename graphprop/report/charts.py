"""Small charts as inline SVG, so that a page needs no script and no plotting library."""

from collections.abc import Sequence
from html import escape

import numpy as np

from .parts import Bars, Curve, Tradeoff, duration

WIDTH, HEIGHT = 420, 230
LEFT, RIGHT, TOP, BOTTOM = 54, 404, 12, 188
MOST_BARS = 50
LABEL_WIDTH = 56  # labels along an axis are at least this far apart
INK, MARK = "#2f6fbd", "#d1432f"


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _chart(title: str, x_label: str, marks: list[str], y_ticks: dict[float, str]) -> str:
    grid = "".join(
        f'<path d="M{LEFT} {y:.1f}H{RIGHT}" stroke="currentColor" opacity=".15"/>'
        + _text(LEFT - 6, y + 4, label, "end")
        for y, label in y_ticks.items()
    )
    return (
        f'<figure><figcaption>{escape(title)}</figcaption><svg viewBox="0 0 {WIDTH} {HEIGHT}" '
        f'role="img" aria-label="{escape(title)}" font-size="12" fill="currentColor">{grid}'
        f"{''.join(marks)}{_text((LEFT + RIGHT) / 2, HEIGHT - 6, x_label)}</svg></figure>"
    )


def _recall_chart(chart: Tradeoff, x_label: str, ticks: Sequence[str]) -> str:
    """Recall, with its interval, on a logarithmic axis. The line joins the best so far."""
    values, recalls, lows, highs = np.array([point[1:5] for point in chart.points], float).T
    positions = np.log(np.maximum(values, values[values > 0].min(initial=np.inf).clip(max=1) / 2))
    shares = (positions - positions.min()) / (np.ptp(positions) or 1)
    xs, floor = LEFT + 14 + (RIGHT - LEFT - 38) * shares, min(np.floor(lows.min() * 25) / 25, 0.96)
    ys, bottoms, tops = np.interp(np.array([recalls, lows, highs]), [floor, 1], [BOTTOM, TOP])
    line: list[str] = []
    marks, labelled, best = [], -np.inf, -np.inf
    for i in np.argsort(values, kind="stable"):
        name, *_, chosen = chart.points[i]
        x, colour = xs[i], MARK if chosen else INK
        marks.append(
            f'<path d="M{x:.1f} {bottoms[i]:.1f}V{tops[i]:.1f}" stroke="{colour}"/>'
            f'<circle cx="{x:.1f}" cy="{ys[i]:.1f}" r="4" fill="{colour}">'
            f"<title>{escape(name)}: {recalls[i]:.3f}</title></circle>"
        )
        if recalls[i] >= best:
            line, best = [*line, f"{x:.1f},{ys[i]:.1f}"], recalls[i]
        if x - labelled > LABEL_WIDTH:
            marks.append(_text(labelled := x, BOTTOM + 16, ticks[i]))
    marks.insert(0, f'<polyline points="{" ".join(line)}" fill="none" stroke="{INK}"/>')
    heights = zip(np.linspace(BOTTOM, TOP, 5), np.linspace(floor, 1, 5), strict=True)
    return _chart(chart.title, x_label, marks, {y: f"{recall:.2f}" for y, recall in heights})


def curve_chart(curve: Curve) -> str:
    ticks = [f"{point[0]:g}" for point in curve.points]
    points = [
        (f"{curve.x_label}={tick}", *point, point[0] == curve.marked)
        for tick, point in zip(ticks, curve.points, strict=True)
    ]
    return _recall_chart(Tradeoff(curve.title, points), f"{curve.x_label} (red: in force)", ticks)


def tradeoff_chart(chart: Tradeoff) -> str:
    chosen = "".join(f" (red: {point[0]})" for point in chart.points if point[-1])
    ticks = [duration(point[1]) for point in chart.points]
    return _recall_chart(chart, f"median time of one query{chosen}", ticks)


def bar_chart(chart: Bars) -> str:
    """Neighbouring bars are merged where there are many."""
    title, x_label, counts = chart
    step = -(-len(counts) // MOST_BARS)
    bars = np.add.reduceat(np.array(counts), np.arange(0, len(counts), step))
    pitch, top, marks = (RIGHT - LEFT) / len(bars), max(int(bars.max()), 1), []
    for i, count in enumerate(bars.tolist()):
        tall = max((BOTTOM - TOP) * count / top, 1.0 if count else 0.0)
        marks.append(
            f'<rect x="{LEFT + (i + 0.1) * pitch:.1f}" y="{BOTTOM - tall:.1f}" fill="{INK}" '
            f'width="{0.8 * pitch:.1f}" height="{tall:.1f}">'
            f"<title>{i * step}: {count:,}</title></rect>"
        )
        if i % -(-len(bars) // 11) == 0:
            marks.append(_text(LEFT + (i + 0.5) * pitch, BOTTOM + 16, str(i * step)))
    ticks = {BOTTOM - (BOTTOM - TOP) * count / top: f"{count:,}" for count in (0, top // 2, top)}
    return _chart(title, x_label, marks, ticks)
