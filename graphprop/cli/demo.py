"""`graphprop demo`."""

import click
import numpy as np

from ..graph import build
from .check import audit, audit_lines

HELD_OUT = 300


@click.command(short_help="Build two small indexes, and audit them.")
def demo() -> None:
    """Build two hnswlib indexes of scikit-learn's digits, and audit them."""
    from sklearn.datasets import load_digits

    digits = np.random.default_rng(0).permutation(load_digits().data)
    queries, points = digits[:HELD_OUT], digits[HELD_OUT:]
    for title, links, effort, ef in [("A hasty", 4, 10, 10), ("A careful", 16, 200, 50)]:
        graph = build(points, M=links, ef_construction=effort, ef=ef, rng=0, n_jobs=1)
        click.secho(f"{title} index (M={links}, ef_construction={effort})", bold=True)
        click.echo("\n".join(audit_lines(graph, audit(graph, None, queries, 0.95, 0))) + "\n")
    click.echo("Now try your own: graphprop check index.bin --metric euclidean")
