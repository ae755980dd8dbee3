"""Writes results as Prometheus gauges, for node_exporter's textfile collector."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from .._utils.files import atomic_path
from .._utils.validation import require
from ..audit import RecallResult
from ..audit.comparing import Comparison
from ..errors import InputError, hide_passwords
from .outputs import OUTPUT

#: Each gauge's help. Those of a group begin with `graphprop_group_`, and the rest `graphprop_`.
GAUGES = {
    "recall": "The share of the k true neighbours that are found.",
    "recall_low": "The lower end of recall's interval.",
    "recall_high": "The upper end of recall's interval.",
    "recall_samples": "How many queries or points were scored.",
    "recall_estimated": "1 if stored points stood in for queries.",
    "recall_leaked": "How many returned ids the filter forbids.",
    "difference": "Recall after, less recall before.",
    "difference_low": "The lower end of the difference's interval.",
    "difference_high": "The upper end of the difference's interval.",
    "difference_samples": "How many queries or points were scored on both sides.",
    "difference_estimated": "1 if stored points stood in for queries.",
    "difference_leaked": "How many ids that were returned after the change the filter forbids.",
    "exit_code": "0 if it passed or had no gate, 1 if it failed, and 3 if it is undecided.",
}


def _client() -> Any:
    return require("prometheus_client", "prometheus-client")


def _metrics_path(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    if path is not None:
        if path.suffix != ".prom":
            raise InputError(
                f"cannot write {path}: the collector reads only names that end in .prom"
            )
        _client()  # a missing library must not waste the run
    return path


prometheus_option = click.option(
    "--prometheus",
    type=OUTPUT,
    callback=_metrics_path,
    help="Also write gauges to this .prom file.",
)


def _values(result: RecallResult | Comparison) -> Iterator[tuple[str, float]]:
    if isinstance(result, Comparison):
        name, value, leaked = "difference", result.difference, result.after.leaked
    else:
        name, value, leaked = "recall", result.value, result.leaked
    yield name, value
    yield f"{name}_leaked", leaked
    for part in ("low", "high", "samples", "estimated"):
        yield f"{name}_{part}", getattr(result, part)


def write_metrics(
    path: Path | None, source: Path, exit_code: int, *results: RecallResult | Comparison | None
) -> None:
    """The `source` label keeps apart the files of several runs, which the collector merges."""
    if path is None:
        return
    client, gauges = _client(), {}
    registry = client.CollectorRegistry()

    def record(name: str, value: float, **labels: Any) -> None:
        labels["source"] = hide_passwords(str(source))
        full = f"graphprop_{'group_' * ('group' in labels)}{name}"
        if full not in gauges:
            gauges[full] = client.Gauge(full, GAUGES[name], list(labels), registry=registry)
        # A file's name need not be valid UTF-8, which a label must be.
        texts = (str(one).encode(errors="backslashreplace").decode() for one in labels.values())
        gauges[full].labels(*texts).set(value)

    for result in (one for one in results if one is not None):
        for name, value in _values(result):
            record(name, value, kind=result.kind, k=result.k)
        for label, group in (result.groups or {}).items():
            for name, value in _values(group):
                record(name, value, kind=result.kind, k=result.k, group=label)
    record("exit_code", exit_code)
    with atomic_path(path) as draft:
        draft.write_bytes(client.generate_latest(registry))
