"""Tries faiss factory strings, live and saved, each in a child process, since faiss can crash.

    python tests/faiss_sweep.py [--wide]

Each must give the recall of its own search or a clear refusal, and leave the index as it was.
"""
# ruff: noqa: SIM905  (as lists, the strings would take a line each)

import gc
import itertools
import json
import os
import re
import signal
import sys
import tempfile
from pathlib import Path

import faiss
import numpy as np

import graphprop as gp
from reference import normal, row_recalls

POINTS, QUERIES = normal(0, 640, 16) + 0.5, normal(1, 40, 16) + 0.5
METRICS = {"euclidean": faiss.METRIC_L2, "inner_product": faiss.METRIC_INNER_PRODUCT}
SECONDS = 60

QUICK = (
    "Flat FlatL2Panorama4 LSH RaBitQ RaBitQfs PQ4x4fs HNSW8,FlatPanorama4 HNSW8,RaBitQ NSG16 "
    "PiPNN16 IVF8,FlatDedup IVF8,FlatPanorama4 IVF8,PQ4x4fs IVF8,RQ2x4fs_Nrq2x4 IVF8,RaBitQfs "
    "IVF8,ITQ16,SH1 IVF16_HNSW4,SQ8 IMI2x2,Flat PCA16,L2norm,Flat PCAW16,HNSW8 HNSW8_SQ4,RFlat "
    "IDMap,RR16,IVF8,PQ4x4fs,RFlat IDMap2,IVF8,SQ8 PQ4x4np,Refine(PCA12,SQ8)"
).split()
CODES = (
    "Flat SQ4 SQ6 SQ8 SQfp16 SQbf16 SQ8_direct_signed SQ4fs PQ4x4np PQ8x4fs PQ8x4fs_64 RQ2x4 "
    "RQ2x4_Nqint8 LSQ2x4 PRQ2x2x4 RQ2x4fs_Nrq2x4 LSQ2x4fs_Nlsq2x4 RaBitQ RaBitQ4 RaBitQfs "
    "RaBitQfs4 EDEN"
).split()
ONLY_IN_LISTS = "FlatDedup FlatPanorama4 PQ8x4fsr RQ2x4fsr_Nrq2x4 PQ2+2 ITQ16,SH1 PCA8,SH2c".split()
OTHERS = (
    "LSH LSH32rt FlatL2Panorama4 FlatIPPanorama4 ZnLattice2x4_6 HNSW8 HNSW8_SQ8 HNSW8_PQ4x4np "
    "HNSW8,FlatPanorama4 HNSW8,RaBitQ HNSW8_8+PQ2 NSG16 NSG16,SQ8 NSG16,PQ4x4np PiPNN16 "
    "PiPNN16,SQ8 OPQ4,PQ4x4np MinMax,SQ8 MinMaxFP16,SQ8"
).split()
QUANTISERS = "IVF16_HNSW4 IVF16_PiPNN8 IVF128_NSG16 IMI2x2 IVF16(PQ4x4fs) IVF16(RCQ2x2)".split()
PREFIXES = "IDMap IDMap2 L2norm PCA8 PCAR16 PCAW16 RR16 HR16 ITQ16 Pad24 PCA16,L2norm".split()
SUFFIXES = "RFlat Refine(SQ8) Refine(PCA12,SQ8) RefinePanorama(FlatL2Panorama4_1)".split()
WRAPPED = "Flat PQ4x4fs HNSW8 NSG16 IVF8,Flat IVF8,PQ4x4fs".split()


def wide():
    yield from CODES + OTHERS
    yield from (f"IVF8,{code}" for code in CODES + ONLY_IN_LISTS)
    for parts in [
        (QUANTISERS, ["Flat", "PQ4x4np"]),
        (PREFIXES, WRAPPED),
        (WRAPPED, SUFFIXES),
        (["IDMap", "PCA8"], WRAPPED, ["RFlat"]),
    ]:
        yield from map(",".join, itertools.product(*parts))


def built(factory, metric):
    index = faiss.index_factory(16, factory, metric)
    index.train(POINTS)
    # A refiner finds its codes by row number, and faiss crashes if one is given other ids.
    if factory.startswith("IDMap") or re.fullmatch("IVF8[^R+]*", factory):
        ids = np.arange(len(POINTS)) * 3 + 2**40
        index.add_with_ids(POINTS, ids)
        return index, ids
    index.add(POINTS)
    return index, np.arange(len(POINTS))


def judge(source, index, ids, metric):
    """`index` is the source itself, or what faiss loads from it."""
    before = index.search(QUERIES, 10)[1]
    rows = np.where(before < 0, -1, np.searchsorted(ids, before))
    truth = row_recalls(POINTS, rows, 10, metric, QUERIES).mean()
    try:
        graph = gp.as_graph(source, POINTS, ids=ids, metric=metric)
        recall = gp.query_recall(graph, queries=QUERIES, samples=40, n_jobs=1).value
        assert abs(recall - truth) < 1e-9, f"{recall} for {truth}"
        outcome, graph = "measured", gp.as_graph(source)
        if not graph.has_distances:
            outcome = "measured, given points"
        else:
            stored = gp.query_recall(graph, queries=QUERIES, samples=40, n_jobs=1)
            truth = row_recalls(POINTS, rows, 10, stored.metric, QUERIES).mean()
            assert stored.lossy_vectors or abs(stored.value - truth) < 0.003, "wrong vectors"
        highest = {name: one.ceiling for name, one in graph.tunable.items()}
        graph.with_settings(**highest).search(QUERIES[:2], 10, 1)
    except gp.InputError as error:
        outcome = f"refused: {error}"
    assert "corrupt" not in outcome, outcome
    graph = None
    gc.collect()
    assert np.array_equal(index.search(QUERIES, 10)[1], before), "the index was changed"
    return outcome


def outcomes(factory, metric, folder):
    try:
        index, ids = built(factory, METRICS[metric])
        index.search(QUERIES, 10)
    except RuntimeError:
        return ["faiss cannot"] * 2
    live, path = judge(index, index, ids, metric), Path(folder, "index")
    try:
        faiss.write_index(index, str(path))
        loaded = faiss.read_index(str(path))
    except RuntimeError:
        return [live, "faiss cannot"]
    return [live, judge(path, loaded, ids, metric)]


def in_a_child(factory, metric, folder):
    answer = Path(folder, "answer")
    if not (child := os.fork()):
        signal.alarm(SECONDS)
        try:
            found = outcomes(factory, metric, folder)
        except BaseException as error:
            found = [f"FAILED: {error!r}"] * 2
        answer.write_text(json.dumps(found))
        os._exit(0)
    status = os.waitpid(child, 0)[1]
    return [f"FAILED: status {status}"] * 2 if status else json.loads(answer.read_text())


if __name__ == "__main__":
    faiss.omp_set_num_threads(1)
    gp.graph_recall(gp.build(POINTS, backend="faiss", n_jobs=1), n_jobs=1)  # import only once
    cases = [(factory, "euclidean") for factory in QUICK]
    with tempfile.TemporaryDirectory() as folder:
        for case in itertools.product(wide(), METRICS) if "--wide" in sys.argv else cases:
            print(json.dumps([*case, *in_a_child(*case, folder)]), flush=True)
