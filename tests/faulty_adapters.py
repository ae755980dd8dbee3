"""Adapters of real hnswlib indexes and networkx graphs, each with one planted fault."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from graphprop.adapter import IdMap, InputError, Layer, Layers
from graphprop_backends.hnswlib_adapter import HnswlibAdapter
from graphprop_backends.networkx_adapter import AdjacencyOracle, NetworkxAdapter

#: For each adapter's name, the check that must fail and part of what it must say.
FAULTS = {}


def fails(check, message):
    def register(adapter):
        adapter.name = adapter.__name__
        FAULTS[adapter.name] = check, message
        return adapter

    return register


class Edited(HnswlibAdapter):
    """Spoils what a sound search found."""

    def search(self, queries, k, **options):
        return self.edit(super().search(queries, k, **options))


@fails("recognition", "it accepts None")
class Greedy(HnswlibAdapter):
    @classmethod
    def accepts(cls, source):
        return True


@fails("recognition", "it accepts a file")
class GreedyForFiles(HnswlibAdapter):
    @classmethod
    def accepts_file(cls, path):
        return True


@fails("lazy_import", "imports hnswlib")
class Eager(HnswlibAdapter):
    @classmethod
    def accepts(cls, source):
        import hnswlib

        return isinstance(source, hnswlib.Index)


@fails("points", "differ from the points")
class ShiftedIds(HnswlibAdapter):
    def __init__(self, source, metric):
        super().__init__(source, metric)
        labels = self.layout.labels.copy()
        labels[self.live] = np.roll(labels[self.live], 1)
        self.ids = IdMap(labels, self.live)


@fails("ids", "299 slots are live, not 300")
class LosesAPoint(HnswlibAdapter):
    def __init__(self, source, metric):
        super().__init__(source, metric)
        self.live[self.live.argmax()] = False


@fails("points", "set `lossy`")
class Rounds(HnswlibAdapter):
    def stored_points(self):
        return self.points.round(1)


@fails("metric", "it is 'inner_product', not 'euclidean'")
class WrongMetric(HnswlibAdapter):
    def __init__(self, source, metric):
        super().__init__(source, metric)
        self.metric = "inner_product"


@fails("links", "as long as random ones")
class ShiftedLinks(HnswlibAdapter):
    def layers(self):
        offsets, entries = super().layers().layers[0].to_csr()
        return Layers((Layer.from_csr(offsets, (entries + 1) % self.ids.size),))


@fails("links", "bottom layer must come first")
class UpsideDown(HnswlibAdapter):
    def layers(self):
        return replace(super().layers(), layers=super().layers().layers[::-1])


@fails("classify", "agrees with exact 1-NN on only")
class OneLinkEach(HnswlibAdapter):
    def layers(self):
        return Layers((Layer(self.ids.size, self.layout.records["links"][:, :1]),), entry=1)


@fails("search", "out of range")
class ReturnsIds(Edited):
    def edit(self, found):
        return self.ids.of(found).astype(np.int64)


@fails("search", "not nearest first")
class FarthestFirst(Edited):
    def edit(self, found):
        return found[:, ::-1]


@fails("search", "a point twice")
class Repeats(Edited):
    def edit(self, found):
        return found[:, np.arange(found.shape[1]) // 2]


@fails("search", "differs from the library's own search")
class DropsTheLast(Edited):
    def edit(self, found):
        found[:, -1] = -1
        return found


@fails("search", "a deleted point")
class RaisesTheDead(Edited):
    def edit(self, found):
        found[:, 0] = self.live.argmin()
        return found


@fails("search", r"shape \(5,\), not \(1, 5\)")
class Squeezes(Edited):
    def edit(self, found):
        return found.squeeze()


@fails("search", "changed the queries")
class Normalises(HnswlibAdapter):
    def search(self, queries, k, **options):
        found = super().search(queries, k, **options)
        queries /= 2 * np.linalg.norm(queries, axis=1, keepdims=True)
        return found


@fails("settings", "at the lowest settings")
class IgnoresSettings(HnswlibAdapter):
    def search(self, queries, k, *, settings, **options):
        return super().search(queries, k, settings=self.settings, **options)


@fails("unchanged", "changed during the search check")
class LeavesItsSetting(HnswlibAdapter):
    def search(self, queries, k, *, settings, **options):
        self.source.set_ef(int(settings["ef"]))
        return super().search(queries, k, settings=settings, **options)


@fails("filter", "not allowed")
class IgnoresFilters(HnswlibAdapter):
    def search(self, queries, k, *, allowed, **options):
        return super().search(queries, k, allowed=None, **options)


@fails("threads", "two threads have other results")
class LosesAThreadsShare(HnswlibAdapter):
    def search(self, queries, k, **options):
        found = super().search(queries, k, **options)
        found[len(found) // options["n_threads"] :] = -1
        return found


@fails("threads", "disturb one another")
class Unlocked(HnswlibAdapter):
    def search(self, queries, k, *, settings, **options):
        self.current = settings
        time.sleep(0.002)
        return super().search(queries, k, settings=self.current, **options)


@fails("build", "a new index at its highest settings has recall")
class BuildsBackwards(HnswlibAdapter):
    @classmethod
    def build(cls, points, metric, **options):
        return super().build(points[::-1], metric, **options)


@fails("rewrite", "the copy has other links")
class KeepsOldLinks(HnswlibAdapter):
    def with_links(self, links):
        return super().with_links(np.sort(links)[:, ::-1])


@fails("truncation", "as a whole file")
class Forgiving(HnswlibAdapter):
    def __init__(self, source, metric):
        try:
            super().__init__(source, metric)
            Forgiving.last = source
        except InputError:
            if metric is None or not isinstance(source, Path):
                raise
            super().__init__(Forgiving.last, metric)


class SortsItsBatch(AdjacencyOracle):
    def neighbors(self, vertices):
        return super().neighbors(np.sort(vertices))


@fails("neighbors", "depends on the batch")
class Unsorted(NetworkxAdapter):
    def __init__(self, source, metric):
        super().__init__(source, metric)
        self.oracle = SortsItsBatch(source)


@fails("neighbors", "are those of `neighbors`")
class Reversed(NetworkxAdapter):
    def __init__(self, source, metric):
        super().__init__(source.reverse(), metric)


@fails("adjacent", "has other links")
class OneWay(NetworkxAdapter):
    def adjacent(self):
        return self.source.successors


@fails("unchanged", "changed during the rewrite check")
class RewritesInPlace(NetworkxAdapter):
    def with_rows(self, slots, distances):
        copy = super().with_rows(slots, distances)
        self.source.clear_edges()
        return copy
