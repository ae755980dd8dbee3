"""`graphprop fit` and `graphprop predict`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from .. import formats
from .._core.points.space import METRICS
from .._core.typing import Array
from .._utils.validation import as_points, column_names, require_finite, require_same_order
from ..classify import distribute, saving
from ..classify.fitted import request_of
from ..classify.model import DEFAULTS, STRATEGIES
from ..errors import InputError
from ..formats.labels import share_correct
from ..formats.writing import Predictions, require_format, write_predictions
from ..graph import as_graph
from . import options
from .app import progress_bar
from .outputs import OUTPUT, WritingCommand, echo_written, protect, refuse_other_format

effort_option = click.option(
    "--effort", type=float, help="More agrees better with exact k-NN; less is faster. [default: 1]"
)


@click.command(cls=WritingCommand, short_help="Fit a classifier, and save it.")
@click.argument("source", type=options.FILE)
@click.argument("labels", type=options.FILE)
@click.option("-o", "--output", type=OUTPUT, required=True, help="The model file to write.")
@click.option("--index", is_flag=True, help="SOURCE is a saved index or graph, to reuse as it is.")
@click.option("--points", type=options.FILE, help="With --index: its vectors, if it stores none.")
@options.key_option("--key", "SOURCE")
@options.key_option("--points-key", "--points")
@options.key_option("--labels-key", "LABELS")
@click.option("--metric", type=click.Choice(METRICS), help="[default: the index's, or euclidean]")
@click.option("-k", "n_neighbors", type=int, help="How many neighbours vote. [default: 1]")
@click.option("--weights", type=click.Choice(["uniform", "distance"]), help="[default: uniform]")
@click.option("--strategy", type=click.Choice(STRATEGIES), help="[default: adaptive]")
@click.option("--backend", help="What builds the graph. [default: auto]")
@effort_option
@options.seed_option
def fit(
    source: Path,
    labels: Path,
    output: Path,
    index: bool,
    points: Path | None,
    key: str | None,
    points_key: str | None,
    labels_key: str | None,
    seed: int | None,
    **given: Any,
) -> None:
    """Fit a classifier to the vectors in SOURCE. Row i of LABELS belongs to row or id i."""
    from ..classify.fitting import Fitter  # which predict need not load

    refuse_other_format(output, "a model")
    chosen = {name: value for name, value in given.items() if value is not None}
    params, rng = {**DEFAULTS, **chosen, "random_state": seed}, np.random.default_rng(seed)
    with progress_bar():
        if index or points is not None:
            keys: dict[str, Any] = {"points_key": points_key} | ({"key": key} if key else {})
            with options.warnings_as_notes():
                graph = as_graph(source, points, metric=given["metric"], **keys)
            protect(graph.about.side_files())
            params["metric"], y = graph.metric, _read_labels(labels, labels_key, graph.ids.size)
            fitted = Fitter(params, rng, _require_classes).to_graph(graph, y, None)
        else:
            X = _dense(formats.read_vectors(source, key, option="--key"), source)
            params["metric"] = given["metric"] or formats.recorded_metric(source) or "euclidean"
            table = require_finite(as_points(X), "points")
            y = _read_labels(labels, labels_key, len(X))
            if len(y) != len(X):
                raise InputError(f"there are {len(y)} labels for {len(X)} points")
            fitter = Fitter(params, rng, _require_classes)
            fitted = fitter.to_points(X, table, y, column_names(X), None)
    saving.save(output, params, fitted)
    contents = f"{fitted.n_features} columns, {len(fitted.classes)} classes"
    echo_written(output, f" ({output.stat().st_size / 1e6:,.1f} MB): {contents}")


@click.command(cls=WritingCommand)
@click.argument("model", type=options.FILE)
@click.argument("queries", type=options.FILE)
@click.option(
    "-o", "--output", type=OUTPUT, help="A .npy, .csv, .tsv, .txt or .parquet file to write."
)
@click.option("--proba", is_flag=True, help="Give each class's share of the vote.")
@click.option("--labels", type=options.FILE, help="The true labels: also report the accuracy.")
@options.key_option("--queries-key", "QUERIES")
@options.key_option("--labels-key", "--labels")
@options.scheduler_option
@click.option("--mmap", is_flag=True, help="Leave the model's points on disk.")
@effort_option
@options.json_option
def predict(
    model: Path,
    queries: Path,
    output: Path | None,
    proba: bool,
    labels: Path | None,
    queries_key: str | None,
    labels_key: str | None,
    scheduler: str | None,
    mmap: bool,
    effort: float | None,
    as_json: bool,
) -> None:
    """Print the class of each vector in QUERIES, one a line."""
    params, classifier = saving.load(model, mmap, None)
    classes = formats.plain_labels(classifier.classes)
    if output is not None:
        require_format(output, classes)
    given = {} if effort is None else {"effort": effort}
    request = request_of(params | given, classifier.metric)
    X = _dense(options.read_queries(queries, queries_key), queries)
    require_same_order(classifier.columns, X)
    truth = None if labels is None else _read_labels(labels, labels_key, len(X), classes)
    if truth is not None and len(truth) != len(X):
        raise InputError(f"there are {len(truth)} labels for {len(X)} queries")
    if scheduler is None:
        votes = classifier.vote(classifier.queries(X), request, proba)
    else:
        options.connect(scheduler)
        lazy = distribute.map_over_chunks(classifier, options.as_dask_array(X), request, proba)
        votes = np.asarray(lazy)
    shares = votes if proba else None
    found = classes[votes.argmax(axis=1)] if proba else formats.plain_labels(votes)
    accuracy = None if truth is None else share_correct(found, truth, classes)

    predictions = Predictions(classes, votes if proba else found)
    if output is not None:
        write_predictions(output, predictions)
    if as_json:
        report = {"classes": classes, "labels": found, "probabilities": shares}
        options.echo_json({**report, "accuracy": accuracy})
    elif output is None:
        click.echo(predictions.text(), nl=False, color=True)  # or click would edit the labels
    if accuracy is not None and not as_json:
        click.echo(f"Accuracy {accuracy:.4f} on {len(found):,} queries.", err=True)


def _read_labels(path: Path, key: str | None, count: int, classes: Array | None = None) -> Array:
    labels = formats.read_labels(path, key, count=count, classes=classes, option="--labels-key")
    if labels.shape[1:] not in ((), (1,)) or not labels.ndim:
        raise InputError(f"{path} must hold one label a row, but has shape {labels.shape}")
    if labels.dtype.kind not in "biufU" or (labels != labels).any():
        raise InputError(f"the labels of {path} must be all numbers or all text, with none missing")
    return labels.ravel()


def _require_classes(labels: Array) -> None:
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == labels.round())).all():
        raise InputError("the labels are continuous; classes are whole numbers or text")


def _dense(vectors: Any, path: Path) -> Array:
    """Load a store's array. One that is already an array keeps its column names."""
    return vectors if isinstance(vectors, np.ndarray) else as_points(vectors, str(path))
