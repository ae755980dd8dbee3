"""What both reproductions share: their data, their command line, and their tables."""

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import click
import numpy as np
from benchmarks.data import CACHE, Split, load
from sklearn import datasets
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from graphprop._utils.files import atomic_path

#: One measurement's conditions and figures.
Record = dict[str, Any]
#: Named pieces of work in the order in which they run. A name is "kind.details".
Steps = Mapping[str, Callable[[], list[Record]]]
#: The records of each kind of step.
Results = Mapping[str, list[Record]]

BUNDLED = {"digits": datasets.load_digits, "wine": datasets.load_wine}
TITLES = {
    "mnist": "MNIST",
    "fashion": "Fashion-MNIST",
    "covtype": "Covertype",
    "gtsrb256": "Road signs",
    "isolet": "Isolet",
    "dermatology": "Dermatology",
    "segmentation": "Image Segmentation",
}


def split(name: str, most_rows: int | None = None) -> Split:
    """Return a set, with a random `most_rows` of its training rows in random order."""
    if name in BUNDLED:
        X, y = BUNDLED[name](return_X_y=True)
        X, train = X.astype(np.float32), np.arange(len(y)) % 5 > 0
        data = Split(X[train], y[train], X[~train], y[~train])
    else:
        data = load(name)
    rows = np.random.default_rng(0).permutation(len(data.y))[:most_rows]
    return data._replace(X=data.X[rows], y=data.y[rows])


def pooled(data: Split) -> tuple[Any, Any]:
    return np.vstack([data.X, data.X_test]), np.append(data.y, data.y_test)


def title(name: str) -> str:
    return TITLES.get(name, name)


def where(records: Iterable[Record], **wanted: Any) -> list[Record]:
    return [record for record in records if wanted.items() <= record.items()]


def column(records: Iterable[Record], field: str) -> list[Any]:
    return [record[field] for record in records]


def distinct(records: Iterable[Record], field: str) -> list[Any]:
    return list(dict.fromkeys(column(records, field)))


def table(caption: str, headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return f"{caption}\n\n{tabulate(list(rows), headers, 'github', disable_numparse=True)}\n"


def command(
    name: str, plan: Callable[[bool, Path], Steps], report: Callable[[Results, Path], list[str]]
) -> click.Command:
    """Make a paper's command. `plan` takes whether to be quick, and a folder for its files."""

    @click.command(name, help="Measure, then write tables and plots beside the published figures.")
    @click.option("--quick", is_flag=True, help="Use small, bundled data.")
    @click.option("--only", metavar="PATTERN", help="Measure the matching steps; keep the rest.")
    @click.option("--report-only", is_flag=True, help="Measure nothing.")
    @click.option("--folder", type=click.Path(file_okay=False, path_type=Path), help="For output.")
    def run(quick: bool, only: str | None, report_only: bool, folder: Path | None) -> None:
        folder = folder or CACHE / (f"{name}-quick" if quick else name)
        folder.mkdir(parents=True, exist_ok=True)
        steps = plan(quick, folder)
        chosen = [step for step in steps if fnmatch(step, only or "*")]
        if not chosen:
            raise click.UsageError(f"{only!r} matches none of the steps: {', '.join(steps)}")
        for step in [] if report_only else chosen:
            _measure(step, steps[step], folder)

        results: dict[str, list[Record]] = {step.split(".")[0]: [] for step in steps}
        lacking = [step for step in steps if not (folder / f"{step}.json").exists()]
        for step in (step for step in steps if step not in lacking):
            results[step.split(".")[0]] += json.loads((folder / f"{step}.json").read_text())
        sections = report(results, folder)
        if lacking:
            sections.append(f"Not measured: {', '.join(lacking)}.\n")
        _write(folder / "report.md", "\n".join(sections))
        click.echo("\n".join([*sections, f"The tables and plots are in {folder}."]))

    return run


def _measure(step: str, work: Callable[[], list[Record]], folder: Path) -> None:
    began = time.perf_counter()
    try:
        with threadpool_limits(1):
            _write(folder / f"{step}.json", json.dumps(work()))
    except (NotImplementedError, FileNotFoundError) as lack:  # of data, or of an earlier step
        click.echo(f"{step}: skipped: {lack}", err=True)
    else:
        click.echo(f"{step}: {time.perf_counter() - began:.0f} s", err=True)


def _write(path: Path, text: str) -> None:
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8")
