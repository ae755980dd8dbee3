import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphprop as gp
from kgraph_files import kgraph_bytes
from reference import knn, normal

POINTS = normal(0, 200, 5)


@pytest.fixture(scope="module")
def wrap(tmp_path_factory):
    path = tmp_path_factory.mktemp("kgraph") / "index"

    def wrapped(data, points=POINTS, metric="euclidean", **options):
        path.write_bytes(data)
        return gp.as_graph(path, points, metric=metric, **options)

    return wrapped


@given(
    st.lists(st.lists(st.integers(0, 5), max_size=5), min_size=6, max_size=6),
    st.integers(0, 6),
    st.integers(0, 1),
)
def test_uneven_rows_are_read_whole_and_walked_in_part(wrap, rows, walked, flags):
    graph = wrap(kgraph_bytes(rows, walked, flags), POINTS[:6])
    oracle, (layer,) = graph.oracle, graph.layers.layers
    for (offsets, entries), width in (
        ((oracle.offsets, oracle.entries), 5),
        (layer.to_csr(), walked),
    ):
        assert [row.tolist() for row in np.split(entries, offsets[1:-1])] == [
            row[:width] for row in rows
        ]


def test_damaged_files_are_refused(wrap):
    good = kgraph_bytes(knn(POINTS[:4], 2))
    huge = struct.pack("<I", 2**32 - 1)
    cases = [
        *((good[:size], "truncated") for size in range(1, len(good))),
        (good + bytes(4), "do not fit"),
        (good[:16] + huge + good[20:], "do not fit"),
        (good[:24] + huge + good[28:], "do not fit"),
        (good[:28] + huge + good[32:], "out of range"),
        (b"X" + good[1:], "not a KGraph index"),
        (kgraph_bytes([]), "empty"),
        (kgraph_bytes([[0]], version=3), "version 3"),
        (kgraph_bytes([[0]], flags=4), "flags 4"),
    ]
    for data, message in cases:
        with pytest.raises(gp.InputError, match=message):
            wrap(data, POINTS[:4], backend="kgraph")


def test_it_needs_a_metric_and_its_own_points(wrap):
    data = kgraph_bytes(knn(POINTS, 2))
    with pytest.raises(gp.InputError, match="records no metric"):
        wrap(data, metric=None)
    with pytest.raises(gp.InputError, match="no coordinates"):
        gp.check_knn(wrap(data, None))
    with pytest.raises(gp.InputError, match="has no row"):
        wrap(data, POINTS[:100])
