"""Each command, start-up included, beside a short script that does its work."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable

import numpy as np

from . import sources
from .by_hand import MOST_TREE_DIMENSIONS, Race
from .inputs import Data

LOAD = """
import hnswlib, numpy as np
queries = np.load("queries.npy")
index = hnswlib.Index("l2", queries.shape[1])
index.load_index({index!r})
index.set_ef(24)
index.set_num_threads(1)
"""
RECALL = """
X = np.load("X.npy")
if X.shape[1] <= 8 and len(X) > 10**5:
    from scipy.spatial import KDTree
    truth = KDTree(X, balanced_tree=False, compact_nodes=False).query(queries, 10)[1]
else:
    import faiss
    faiss.cvar.distance_compute_blas_threshold = 0
    truth = faiss.knn(queries, X, 10)[1]
def recall(ef):
    index.set_ef(ef)
    return (index.knn_query(queries, 10)[0][:, :, None] == truth[:, None]).any(axis=2).mean()
"""
BUILD = """
import hnswlib, numpy as np
X = np.load("X.npy")
index = hnswlib.Index("l2", X.shape[1])
index.init_index(len(X), {links}, {beam})
index.add_items(X, num_threads=1)
index.save_index("built.bin")
"""
TREE = """
import pickle, numpy as np
from sklearn.neighbors import KNeighborsClassifier
with open("built.pickle", "wb") as file:
    pickle.dump(KNeighborsClassifier(1).fit(np.load("X.npy"), np.load("y.npy")), file)
"""
INDEX = "{index} --metric euclidean --ef 24 --queries queries.npy --seed 0"


def _command(
    arguments: str, script: str, *, builds: bool = False, before: str = ""
) -> Callable[[Data], Race]:
    def race(data: Data) -> Race:
        if builds and data.shape.n > 10**5:
            raise NotImplementedError  # start-up is lost in the time of the function itself
        folder, index = tempfile.TemporaryDirectory(), sources.hnswlib_path(data)
        for name, array in {"X": data.X, "y": data.y, "queries": data.queries[:1000]}.items():
            np.save(f"{folder.name}/{name}.npy", array)

        def python(*words: str) -> None:
            environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}  # as once installed
            line = [sys.executable, *words]
            subprocess.run(line, cwd=folder.name, env=environment, check=True, capture_output=True)

        def graphprop(line: str) -> None:
            python("-m", "graphprop", *(word.format(index=index) for word in line.split()))

        if before:
            graphprop(before)
        rivals = {"script": lambda: python("-c", script.format(index=index))}
        if arguments.startswith("fit") and data.shape.dim <= MOST_TREE_DIMENSIONS:
            rivals["scikit-learn"] = lambda: python("-c", TREE)
        return lambda: graphprop(arguments), rivals

    return race


COMMANDS = {
    "check": _command(f"check {INDEX}", LOAD + RECALL + "print(recall(24))"),
    "diagnose": _command(
        f"diagnose {INDEX}",
        LOAD + RECALL + "print(recall(24), len(np.unique(X.view('V%d' % X[0].nbytes))))",
    ),
    "tune": _command(
        f"tune {INDEX}",
        LOAD + RECALL + "print(next(ef for ef in (10, 15, 20, 30, 40, 60, 80, 120, 160, 240, 500)"
        " if recall(ef) >= 0.95))",
    ),
    "repair": _command(
        f"repair {INDEX} -o mended.bin",
        BUILD.format(links=sources.M, beam=sources.EF_CONSTRUCTION),
        builds=True,
    ),
    "fit": _command("fit X.npy y.npy -o model", BUILD.format(links=16, beam=200), builds=True),
    "predict": _command(
        "predict model queries.npy -o labels.npy",
        LOAD + "np.save('labels.npy', np.load('y.npy')[index.knn_query(queries, 1)[0][:, 0]])",
        builds=True,
        before="fit X.npy y.npy -o model",
    ),
}
