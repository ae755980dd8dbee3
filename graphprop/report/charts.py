"""Two small charts as inline SVG, so that a page needs no script and no plotting library."""

from html import escape

import numpy as np

from .parts import Bars, Curve

WIDTH, HEIGHT = 420, 230
LEFT, RIGHT, TOP, BOTTOM = 54, 404, 12, 188
MOST_BARS = 50
INK = "#2f6fbd"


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


def curve_chart(curve: Curve) -> str:
    """Recall, with its interval, against the setting on a logarithmic axis."""
    values, recalls, lows, _ = np.array(curve.points, float).T
    positions = np.log(np.maximum(values, values[values > 0].min(initial=1) / 2))
    xs = LEFT + 14 + (RIGHT - LEFT - 28) * (positions - positions[0]) / (np.ptp(positions) or 1)
    floor = min(np.floor(lows.min() * 25) / 25, 0.96)

    def height(recall: float) -> float:
        return float(BOTTOM - (BOTTOM - TOP) * (recall - floor) / (1 - floor))

    line = " ".join(f"{x:.1f},{height(recall):.1f}" for x, recall in zip(xs, recalls, strict=True))
    marks, labelled = [f'<polyline points="{line}" fill="none" stroke="{INK}"/>'], -np.inf
    for x, (value, recall, low, high) in zip(xs, curve.points, strict=True):
        colour = "#d1432f" if value == curve.marked else INK
        marks.append(
            f'<path d="M{x:.1f} {height(low):.1f}V{height(high):.1f}" stroke="{colour}"/>'
            f'<circle cx="{x:.1f}" cy="{height(recall):.1f}" r="4" fill="{colour}">'
            f"<title>{escape(curve.x_label)}={value:g}: {recall:.3f}</title></circle>"
        )
        if x - labelled > 32:
            marks.append(_text(x, BOTTOM + 16, f"{value:g}"))
            labelled = x
    ticks = {height(recall): f"{recall:.2f}" for recall in np.linspace(floor, 1, 5)}
    return _chart(curve.title, f"{curve.x_label} (red: in force)", marks, ticks)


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
