"""Fits the corrections of stand-in queries, and tests them on regimes that played no part in it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import click
import numpy as np
from tabulate import tabulate

from graphprop.audit.scores import Scored
from graphprop.audit.stand_ins import NeedsQueriesError, StandIns

from .cells import Cell, cells
from .regimes import FITTING_DATA, FITTING_INDEXES, TESTING_DATA, TESTING_INDEXES, Regime, regimes

FITTING_SAMPLES = 2500
# The range is fitted to miss this share of the cells on each side, before sampling widens it.
MISSES_A_SIDE = 0.025
LEAST_SLACK = 0.02


def each_cell(chosen: Iterable[Regime], indexes: str = "") -> Iterator[tuple[Regime, Cell, int]]:
    """Yield each cell with a seed of its own. A data set that is not at hand is skipped."""
    for number, regime in enumerate(chosen):
        try:
            for place, cell in enumerate(cells(regime) if re.search(indexes, regime.index) else ()):
                yield regime, cell, 100 * number + place
        except NotImplementedError as error:
            click.echo(f"Skipped {regime.name}: {error}", err=True)


@click.group(help=__doc__)
def study() -> None:
    pass


@study.command()
@click.option("--indexes", default="", help="Only indexes that match this regular expression.")
def fit(indexes: str) -> None:
    """Print each method's correction, as the fitting regimes have it."""
    figures = defaultdict(list)
    for regime, cell, seed in each_cell(regimes(FITTING_DATA, FITTING_INDEXES, 7), indexes):
        rng = np.random.default_rng(seed)
        try:
            reader = StandIns(cell.graph, cell.k, rng, 1)
        except NeedsQueriesError:
            continue
        sample = rng.choice(reader.size, FITTING_SAMPLES, replace=False)
        scored = Scored.join([reader.score(sample[batch]) for batch in reader.batches(len(sample))])
        # The queries of the data with copies have no twins, and those of the other data do.
        side = reader.sides(scored)["copies" not in regime.data]
        error = np.hypot(cell.error, side.spread * side.recalls.std() / len(sample) ** 0.5)
        figures[reader.method.name].append(
            (cell.truth - side.mean, side.slack, 1 - side.mean, error)
        )
    rows = [
        {"method": name, **_correction(*np.transpose(found))} for name, found in figures.items()
    ]
    click.echo(tabulate(rows, "keys", "github", floatfmt=".2f"))


def _correction(more: Any, slack: Any, misses: Any, error: Any) -> dict[str, float]:
    """`more` is what new queries got more than the stand-ins, with a standard `error`."""
    wide = slack >= LEAST_SLACK
    # The least absolute error: a few cells with a huge slack would decide a squared one.
    usual = min(more[wide] / slack[wide], key=lambda one: np.abs(more - one * slack).sum())
    # What one standard error explains is left to the interval for sampling.
    beyond = more - np.clip(more - usual * slack, -error, error)
    least, most = np.quantile(beyond[wide] / slack[wide], [MISSES_A_SIDE, 1 - MISSES_A_SIDE])
    outside = np.maximum(least * slack - beyond, beyond - most * slack).clip(min=0)
    of_misses = np.quantile((outside / misses.clip(min=0.01))[~wide], 1 - 2 * MISSES_A_SIDE)
    return {
        "cells": len(more),
        "least": least,
        "usual": usual,
        "most": most,
        "of_misses": of_misses,
    }


@study.command()
@click.option("--misses", is_flag=True, help="Also list each cell that went wrong.")
def test(misses: bool) -> None:
    """Print how the public function fares on the other regimes, and fail if it fares badly."""
    records = []
    for regime, cell, seed in each_cell(regimes(TESTING_DATA, TESTING_INDEXES, 7)):
        record = {"data": regime.data, "index": regime.index, "k": f"k={cell.k}"}
        records.append(record := record | cell.outcome(seed))
        if misses and not record["asked"] and (record["false pass"] or not record["held"]):
            click.echo(f"{regime.name}: new queries get {cell.truth:.3f}. {record['said']}")
    rows = [
        _summary(name, [record for record in records if record[by] == name])
        for by in ("data", "index", "k")
        for name in dict.fromkeys(record[by] for record in records)
    ]
    click.echo(tabulate([*rows, total := _summary("All", records)], "keys", "github", ".1f"))
    if total["Range holds, %"] < 95 or total["False passes, %"] >= 1:
        raise click.ClickException("the estimates do not keep their promise")


def _summary(name: str, records: list[dict[str, Any]]) -> dict[str, Any]:
    answered = [record for record in records if not record["asked"]]

    def percent(average: Any, key: str) -> float:
        return 100 * float(average([record[key] for record in answered] or [np.nan]))

    return {
        "Cells of": name,
        "Cells": len(records),
        "Asked for queries": len(records) - len(answered),
        "Range holds, %": percent(np.mean, "held"),
        "False passes, %": percent(np.mean, "false pass"),
        "Median error, points": percent(np.median, "error"),
        "Median width, points": percent(np.median, "width"),
    }


study()
