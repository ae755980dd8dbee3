"""Takes a fitted classifier apart into arrays and JSON values, and puts it together again."""

import os
from functools import partial
from typing import Any

import numpy as np

from .._core.points.paging import expect_scattered_reads, is_mapped
from .._core.typing import Array, Metric
from .._core.vote import Ballot
from ..errors import InputError
from ..graph.spaces import make_space
from . import storage
from .adaptive import AdaptiveModel
from .exhaustive import ExhaustiveModel, PrecomputedModel
from .fitted import Fitted
from .hvdm import Hvdm
from .layered import LayeredModel
from .model import Model, Request

MODELS: dict[str, type[Model]] = {
    model.kind: model for model in (AdaptiveModel, ExhaustiveModel, LayeredModel, PrecomputedModel)
}


def save(path: str | os.PathLike[str], params: dict[str, Any], fitted: Fitted) -> None:
    params = {**params, "metric": None if callable(fitted.metric) else fitted.metric}
    if not isinstance(params["random_state"], (int, np.integer)):
        params["random_state"] = None  # the model holds all that was drawn from it
    fields = {
        "kind": fitted.model.kind,
        "classes": fitted.classes,
        "labels": fitted.ballot.labels.astype(np.min_scalar_type(len(fitted.classes))),
        "ids": fitted.ids,
        "columns": fitted.columns,
        "n_features": fitted.n_features,
        "feature_names": fitted.feature_names,
    }
    sections = {"params": params, "fitted": fields, "model": fitted.model.state}
    if fitted.hvdm is not None:
        sections["hvdm"] = fitted.hvdm.state
    storage.write(path, sections)


def load(
    path: str | os.PathLike[str], mmap: bool, metric: Metric | None
) -> tuple[dict[str, Any], Fitted]:
    """Return the estimator's parameters, and what it had learnt."""
    try:
        sections = storage.read(path, mmap)
        params, fields = sections["params"], sections["fitted"]
        if (params["metric"] is None) != callable(metric):
            raise InputError(
                f"{path} was fitted with a callable metric: pass it to load as `metric`"
                if params["metric"] is None
                else f"{path} records its metric, so load takes none"
            )
        params["metric"] = metric = metric or params["metric"]
        hvdm = Hvdm(sections["hvdm"]) if "hvdm" in sections else None
        maker = hvdm.space if hvdm else partial(make_space, metric=metric)
        model = MODELS[fields["kind"]](sections["model"], maker)
        classes = _as_array(fields["classes"])
        ids, names = (
            None if fields[name] is None else _as_array(fields[name])
            for name in ("ids", "feature_names")
        )
        ballot = Ballot(fields["labels"].astype(np.int32), len(classes))
        rows, lowest = sections["model"].get("rows"), -(fields["kind"] == LayeredModel.kind)
        if rows is not None and not lowest <= rows.min() <= rows.max() < len(fields["labels"]):
            raise InputError(f"{path} is damaged: it names a training row that it lacks")
        if fields["kind"] != ExhaustiveModel.kind:
            # Short of memory, reading ahead of a walk would evict what it needs next.
            for array in filter(is_mapped, sections["model"].values()):
                expect_scattered_reads(array)
        # One trial finds any value that does not fit the rest.
        width = fields["n_features"]
        model.neighbors(np.zeros((1, width)), Request(1, False, 1, 1, 0, 1))
        columns = fields["columns"]
        return params, Fitted(model, metric, classes, ballot, width, ids, columns, names, hvdm)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is damaged: {error!r}") from None


def _as_array(values: Array | list[Any]) -> Array:
    """Arrays of objects travel as JSON lists, which is also what becomes of a tuple."""
    if isinstance(values, np.ndarray):
        return np.array(values)
    return np.fromiter(map(_hashable, values), object, len(values))


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
