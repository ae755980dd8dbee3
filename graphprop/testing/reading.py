"""Checks of what an adapter reads from its source."""

import os
import subprocess
import sys
import tempfile
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from .._core.oracle import Meter
from ..errors import InputError
from .tested import AdapterUnderTest, Fault, K, agreement, applies_if, expect, split

FOREIGN_OBJECTS: tuple[object, ...] = (None, 0, "text", {}, object(), np.zeros((2, 2)))
FOREIGN_BYTES = (b"?", b"not an index\n" * 100)
IMPORT_PROBE = """
import sys
from graphprop.graph import registry
before = set(sys.modules)
adapter = registry.by_name(sys.argv[1])
adapter.accepts(object())
print(adapter.library in sys.modules.keys() - before)
"""
# The mean rank of a random link is a half.
WORST_MEAN_LINK_RANK = 0.4


def recognition(tested: AdapterUnderTest) -> None:
    """It takes the source, and nothing that is not its own."""
    adapter = tested.adapter
    if tested.backend is not None:
        if isinstance(tested.source, Path):
            expect(adapter.accepts_file(tested.source), "it does not accept its own file")
        expect(
            tested.backend in (adapter.name, type(adapter)),
            f"its name is {adapter.name!r}, but its entry point's is {tested.backend!r}",
        )
    for foreign in FOREIGN_OBJECTS:
        expect(not adapter.accepts(foreign), f"it accepts {foreign!r}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "foreign")
        for data in FOREIGN_BYTES:
            path.write_bytes(data)
            expect(not adapter.accepts_file(path), f"it accepts a file that starts {data[:13]!r}")


def lazy_import(tested: AdapterUnderTest) -> None:
    """Any source may be shown to every adapter, which must be cheap and need no library."""
    adapter = tested.adapter
    applies_if(adapter.library and not isinstance(tested.backend, type))
    expect(
        not _imports_its_library(adapter.name),
        f"loading the adapter, or its `accepts`, imports {adapter.library}",
    )


@cache
def _imports_its_library(backend: str) -> bool:
    done = subprocess.run(
        [sys.executable, "-P", "-c", IMPORT_PROBE, backend],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    expect(done.returncode == 0, f"it does not load in a new process: {done.stderr}")
    return done.stdout.split()[-1] == "True"


def ids(tested: AdapterUnderTest) -> None:
    """The live slots have the user's ids, each once."""
    graph = tested.graph
    expect(len(graph) == tested.size, f"{len(graph)} slots are live, not {tested.size}")
    live = graph.ids.of(graph.slots_at(np.arange(len(graph))))
    expect(set(live.tolist()) == tested.row_of_id.keys(), "the live slots have other ids")
    expect(
        np.array_equal(graph.ids.find(tested.ids), tested.slots),
        "an id leads to a deleted slot; give IdMap the `live` mask",
    )


def points(tested: AdapterUnderTest) -> None:
    """Each slot's stored vector is the one that was added under its id."""
    adapter = tested.adapter
    applies_if((vectors := adapter.stored_points()) is not None)
    assert vectors is not None
    rows = tested.slots if adapter.rows is None else adapter.rows[tested.slots]
    stored, added = np.asarray(vectors[rows], np.float64), tested.points.astype(np.float64)
    expect(stored.shape == added.shape, f"they have shape {stored.shape}, not {added.shape}")
    if tested.metric == "cosine":  # a library may keep directions only
        stored, added = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (stored, added))
    if adapter.lossy:
        own, other = (np.mean((stored - np.roll(added, shift, 0)) ** 2) for shift in (0, 1))
        expect(own < 0.8 * other, "lossy vectors are no nearer to their originals than to others")
    else:
        expect(
            np.abs(stored - added).max() <= 1e-4 * np.abs(added).max(),
            "the stored vectors differ from the points; if they are rounded, set `lossy`",
        )


def metric(tested: AdapterUnderTest) -> None:
    """A source that is told no metric gives its own, or asks for one."""
    try:
        graph = tested.wrap(tested.source, metric=None)
    except InputError as error:
        expect("metric" in str(error), f"without a metric it says only: {error}")
    else:
        expect(graph.metric == tested.metric, f"it is {graph.metric!r}, not {tested.metric!r}")


def neighbors(tested: AdapterUnderTest) -> None:
    """The oracle gives the stored rows, however it is asked."""
    graph, oracle = tested.graph, tested.graph.oracle
    applies_if(oracle is not None)
    assert oracle is not None
    expect(oracle.size == graph.ids.size, f"{oracle.size} vertices have {graph.ids.size} ids")
    everything = np.arange(oracle.size)
    offsets, entries = oracle.read_neighbors(everything, Meter())
    rows, lengths = split(offsets, entries), np.diff(offsets)
    expect(
        np.array_equal(oracle.read_degrees(everything, Meter()), lengths),
        "a vertex's degree is not the length of its row",
    )
    for batch in (everything[::-7], everything[[3, 3]], everything[-1:]):
        again = split(*oracle.read_neighbors(batch, Meter()))
        expect(
            all(map(np.array_equal, again, (rows[vertex] for vertex in batch))),
            "a vertex's row depends on the batch in which it is asked for",
        )
    has_self = np.array([vertex in row for vertex, row in enumerate(rows)])
    expect(
        np.array_equal(oracle.survey(), np.bincount(lengths - has_self)),
        "`survey` does not count the rows' lengths",
    )
    stored = tested.stored_rows(graph)
    if tested.own_neighbors is not None:
        share = agreement(stored, tested.from_ids(tested.own_neighbors))
        expect(share == 1, f"only {share:.1%} of its entries are those of `neighbors`")
    k = min(graph.resolve_k(None), K)
    tested.expect_recall(stored, tested.between_points, k, "the stored graph")


def links(tested: AdapterUnderTest) -> None:
    """The layers nest, the entry is in the top one, and links join near points."""
    graph, layers = tested.graph, tested.graph.layers
    applies_if(layers is not None)
    assert layers is not None
    size = graph.ids.size
    expect(all(layer.size == size for layer in layers.layers), f"a layer has not {size} slots")
    members = [np.arange(size) if one.members is None else one.members for one in layers.layers]
    expect(len(members[0]) == size, "the bottom layer must come first, and hold every slot")
    for lower, upper in pairwise(members):
        expect(np.isin(upper, lower).all(), "a layer has a vertex that the one below lacks")
    for layer, own in zip(layers.layers, members, strict=True):
        expect(np.isin(layer.to_csr()[1], own).all(), "a link leads out of its layer")
    expect(layers.entry is None or layers.entry in members[-1], "the entry is not in the top layer")
    if layers.beam_setting is not None:
        expect(layers.entry is not None, "a `beam_setting` needs an entry")
        expect(layers.beam_setting in graph.tunable, "the `beam_setting` is not tunable")
    bottom = split(*layers.layers[0].to_csr())
    rows = tested.from_slots(bottom[slot] for slot in tested.slots)
    ranks = tested.between_points.argsort(axis=1).argsort(axis=1) / tested.size
    linked = [ranks[me, other] for me, row in enumerate(rows) for other in row if other != me]
    expect(linked, "the bottom layer has no links")
    expect(
        np.mean(linked) < WORST_MEAN_LINK_RANK,
        "the links are about as long as random ones; they must hold slots, not ids",
    )


def adjacent(tested: AdapterUnderTest) -> None:
    """`adjacent` gives the links in both directions."""
    graph, around = tested.graph, tested.graph.adjacent()
    applies_if(around is not None and graph.layers is not None)
    assert around is not None
    assert graph.layers is not None
    expected: list[set[int]] = [{slot} for slot in range(graph.ids.size)]
    for layer in graph.layers.layers:
        for slot, row in enumerate(split(*layer.to_csr())):
            for other in row.tolist():
                expected[slot].add(other)
                expected[other].add(slot)
    for slot, others in enumerate(expected):
        expect({slot, *around(slot)} == others, f"slot {slot} has other links, in or out")


def truncation(tested: AdapterUnderTest) -> None:
    """A file that was cut short is refused with an `InputError`."""
    applies_if(isinstance(tested.source, Path))
    whole = tested.source.read_bytes()
    for size in (1, len(whole) // 2, len(whole) - 4):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, tested.source.name)
            path.write_bytes(whole[:size])
            try:
                tested.wrap(path)
            except InputError:
                continue
        raise Fault(f"it read the first {size:,} of {len(whole):,} bytes as a whole file")
