"""Finds the benchmarks' data, and keeps what is slow to derive from it."""

import gzip
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")
CACHE = Path(os.environ.get("GRAPHPROP_CACHE") or Path(__file__).parents[1] / ".asv" / "data")


class Split(NamedTuple):
    X: Array
    y: Array
    X_test: Array
    y_test: Array


def load(name: str) -> Split:
    """Return "fashion", "gaussian", or NAME.npz (X, y, train) from the folder GRAPHPROP_DATA.

    A missing set raises NotImplementedError, which asv shows as a skip.
    """
    if name == "fashion":
        X, y = _fashion()
        train = np.arange(len(X)) < 60_000
    elif name == "gaussian":
        X = np.random.default_rng(0).standard_normal((201_000, 128), np.float32)
        y, train = X[:, 0] > 0, np.arange(len(X)) < 200_000
    else:
        path = Path(os.environ.get("GRAPHPROP_DATA", "."), f"{name}.npz")
        if not path.is_file():
            raise NotImplementedError(f"no {path.name} in the folder named by GRAPHPROP_DATA")
        with np.load(path) as arrays:
            X = arrays["X"].astype(np.float32)
            y, train = arrays.get("y", np.zeros(len(X))), arrays.get("train")
        if name == "covtype":  # its own split trains on too few rows to time
            X, train = (X - X.min(axis=0)) / np.ptp(X, axis=0), None
        if train is None:
            train = np.random.default_rng(0).permutation(len(X)) >= min(10_000, len(X) // 5)
    return Split(X[train].astype(np.float32), y[train], X[~train].astype(np.float32), y[~train])


def _fashion() -> tuple[Array, Array]:
    if not DEBIAN_FASHION.is_dir():
        from sklearn.datasets import fetch_openml

        X, y = fetch_openml("Fashion-MNIST", version=1, return_X_y=True, as_frame=False)
        return X, y.astype(np.uint8)

    def read(kind: str, header: int) -> Array:
        files = (DEBIAN_FASHION / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k"))
        return np.frombuffer(
            b"".join(gzip.decompress(f.read_bytes())[header:] for f in files), "u1"
        )

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)


def saved(name: str, build: Callable[[str], None]) -> str:
    """Return the path of a file, built once and then kept."""
    path = CACHE / name
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        build(f"{path}.part")
        Path(f"{path}.part").replace(path)
    return str(path)


def cached(name: str, make: Callable[[], Any]) -> Array:
    """Return an array, made once and then kept on disk."""

    def write(path: str) -> None:
        with open(path, "wb") as file:
            np.save(file, make())

    return np.load(saved(f"{name}.npy", write))


def build_hnswlib(X: Array, M: int = 16, ef_construction: int = 200) -> Any:
    import hnswlib

    index = hnswlib.Index("l2", X.shape[1])
    index.init_index(len(X), M, ef_construction)
    index.add_items(X, num_threads=1)
    index.set_num_threads(1)
    return index


def saved_hnswlib(name: str) -> Path:
    """Return the file of a set's index, with M=16 and ef_construction=200."""
    return Path(saved(f"{name}.hnswlib", lambda to: build_hnswlib(load(name).X).save_index(to)))


def loaded_hnswlib(name: str, dim: int) -> Any:
    import hnswlib

    index = hnswlib.Index("l2", dim)
    index.load_index(str(saved_hnswlib(name)))
    index.set_num_threads(1)
    return index
