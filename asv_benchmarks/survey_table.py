"""Runs the survey in one process, and prints its tables: each cell is the worst of its variants."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Callable

import click
from benchmarks.data import CACHE
from benchmarks.survey import Outcome, classifying, run_race, sources, tasks
from benchmarks.survey.inputs import SHAPES, Shape

RESULTS = CACHE / "survey.json"
Outcomes = dict[str, dict[str, Outcome]]


def measure(outcomes: Outcomes, pattern: str, shape: Shape) -> None:
    for task in filter(re.compile(pattern).search, tasks.TASKS):
        try:
            outcome = outcomes[task][repr(shape)] = run_race(task, shape)
        except NotImplementedError:
            continue
        print(shape, task, outcome, file=sys.stderr)
        RESULTS.write_text(json.dumps(outcomes))
    sources.source_of.cache_clear()
    classifying.fitted.cache_clear()


def cell(outcomes: list[Outcome]) -> str:
    if not outcomes:
        return ""
    worst = min(outcomes, key=lambda one: one.peer_seconds / one.seconds)
    ratio = worst.peer_seconds / worst.seconds
    if ratio >= 0.995:
        return f"{ratio:.1f}" if ratio < 10 else f"{ratio:.0f}"
    late = 1000 * (worst.seconds - worst.peer_seconds)
    return f"*{ratio:.2f}*" if late < 100 else f"**{ratio:.2f}**"


def table(outcomes: Outcomes, title: str, row_of: Callable[[str], str | None]) -> str:
    rows = defaultdict(list)
    for task in filter(row_of, tasks.TASKS):
        rows[row_of(task)].append(outcomes[task])
    lines = [[title, *(f"{n:,} x {dim:,}" for n, dim in SHAPES)], ["---"] * (len(SHAPES) + 1)]
    for name, variants in rows.items():
        columns = ([one[key] for one in variants if key in one] for key in map(repr, SHAPES))
        lines.append([name, *map(cell, columns)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def recall_source(task: str) -> str | None:
    function, variant = task.split("/")
    return variant if function == "graph_recall" else None


@click.command()
@click.option("--only", default=".", help="Time the tasks that match; keep the others' figures.")
@click.option("--shape", "shapes", multiple=True, help="Such as 1000x2. [default: all]")
def main(only: str, shapes: tuple[str, ...]) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    outcomes: Outcomes = defaultdict(dict)
    for task, row in (json.loads(RESULTS.read_text()) if RESULTS.exists() else {}).items():
        outcomes[task] = {shape: Outcome(*figures) for shape, figures in row.items()}
    for shape in [Shape(*map(int, one.split("x"))) for one in shapes] or SHAPES:
        measure(outcomes, only, shape)
    print(table(outcomes, "Task", lambda task: task.partition("/")[0]), end="\n\n")
    print(table(outcomes, "graph_recall through", recall_source))


if __name__ == "__main__":
    main()
