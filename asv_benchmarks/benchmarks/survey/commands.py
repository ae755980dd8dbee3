"""Each command, start-up included, beside a short script that does its work."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial

import numpy as np

from ..best_settings import MOST_TREE_DIMENSIONS, faiss_setting
from . import sources
from .by_hand import Race
from .classifying import matched_hnswlib
from .inputs import Data, K

QUERIES = 1000
LOAD = """
import hnswlib, numpy as np
queries = np.load("queries.npy")
index = hnswlib.Index("l2", queries.shape[1])
index.load_index({index!r})
index.set_ef({ef})
index.set_num_threads(1)
"""
TRUTH_BY_FAISS = """
import faiss
for name, value in {setting!r}.items():
    setattr(faiss.cvar, name, value)
X = np.load("X.npy")
truth = faiss.knn(queries, X, 10)[1]
"""
TRUTH_BY_TREE = """
from scipy.spatial import KDTree
X = np.load("X.npy")
truth = KDTree(X, balanced_tree=False, compact_nodes=False).query(queries, 10)[1]
"""
RECALL = """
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
#: Makes the rival scripts for some data, by name.
Scripts = Callable[[Data], dict[str, str]]


def _auditing(ending: str) -> Scripts:
    def scripts(data: Data) -> dict[str, str]:
        dim = data.shape.dim
        truths = {"faiss": TRUTH_BY_FAISS.format(setting=faiss_setting(QUERIES, dim, K))}
        if dim <= MOST_TREE_DIMENSIONS:
            truths["k-d tree"] = TRUTH_BY_TREE
        load = LOAD.format(index=sources.hnswlib_path(data), ef=sources.EF)
        return {name: load + truth + RECALL + ending for name, truth in truths.items()}

    return scripts


def _rebuilding(data: Data) -> dict[str, str]:
    return {"hnswlib": BUILD.format(links=sources.M, beam=sources.EF_CONSTRUCTION)}


def _fitting(data: Data) -> dict[str, str]:
    tree = {"scikit-learn": TREE} if data.shape.dim <= MOST_TREE_DIMENSIONS else {}
    return {"hnswlib": BUILD.format(links=16, beam=200), **tree}


def _predicting(data: Data) -> dict[str, str]:
    index, path = matched_hnswlib(data, "euclidean")
    vote = "np.save('labels.npy', np.load('y.npy')[index.knn_query(queries, 1)[0][:, 0]])"
    return {"hnswlib": LOAD.format(index=path, ef=index.ef) + vote}


def _command(
    arguments: str, scripts: Scripts, *, builds: bool = False, before: str = ""
) -> Callable[[Data], Race]:
    def race(data: Data) -> Race:
        if builds and data.shape.n > 10**5:
            raise NotImplementedError  # start-up is lost in the time of the function itself
        folder, index = tempfile.TemporaryDirectory(), sources.hnswlib_path(data)
        for name, array in {"X": data.X, "y": data.y, "queries": data.queries[:QUERIES]}.items():
            np.save(f"{folder.name}/{name}.npy", array)

        def python(*words: str) -> None:
            environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}  # as once installed
            line = [sys.executable, *words]
            subprocess.run(line, cwd=folder.name, env=environment, check=True, capture_output=True)

        def graphprop(line: str) -> None:
            python("-m", "graphprop", *(word.format(index=index) for word in line.split()))

        if before:
            graphprop(before)
        rivals = {name: partial(python, "-c", script) for name, script in scripts(data).items()}
        return lambda: graphprop(arguments), rivals

    return race


COMMANDS = {
    "check": _command(f"check {INDEX}", _auditing("print(recall(24))")),
    "diagnose": _command(
        f"diagnose {INDEX}",
        _auditing("print(recall(24), len(np.unique(X.view('V%d' % X[0].nbytes))))"),
    ),
    "tune": _command(
        f"tune {INDEX}",
        _auditing(
            "print(next(ef for ef in (10, 15, 20, 30, 40, 60, 80, 120, 160, 240, 500)"
            " if recall(ef) >= 0.95))"
        ),
    ),
    "repair": _command(f"repair {INDEX} -o mended.bin", _rebuilding, builds=True),
    "fit": _command("fit X.npy y.npy -o model", _fitting, builds=True),
    "predict": _command(
        "predict model queries.npy -o labels.npy",
        _predicting,
        builds=True,
        before="fit X.npy y.npy -o model",
    ),
}
