"""HDF5 and Zarr: named arrays, left on disk until their rows are asked for."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.validation import require
from ..errors import InputError
from .request import Request

#: The metrics of ann-benchmarks and of VIBE that graphprop has.
BENCHMARK_METRICS = {
    "euclidean": "euclidean",
    **dict.fromkeys(("angular", "cosine", "normalized"), "cosine"),
    "ip": "inner_product",
}
OLDEST_ZARR = "3.1"
BENCHMARK_ARRAYS = {"points": "train", "queries": "test"}


def benchmark_distance(path: Path) -> str | None:
    """Return the distance that an ann-benchmarks file names, or None for any other HDF5 file."""
    with require("h5py").File(path, "r") as file:
        if not ("train" in file and "test" in file and "distance" in file.attrs):
            return None
        name = file.attrs["distance"]
    return name.decode() if isinstance(name, bytes) else str(name)


def read_hdf5(request: Request) -> Any:
    h5py, arrays = require("h5py"), {}

    def collect(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            arrays[name] = item

    h5py.File(request.path, "r").visititems(collect)  # it closes with its last dataset
    name = None
    if request.key is None and benchmark_distance(request.path) is not None:
        if request.role == "neighbors":
            raise request.error(
                "is an ann-benchmarks set, whose neighbours belong to its test queries and are "
                "no graph: pass your index as the source, and this file as the points"
            )
        name = BENCHMARK_ARRAYS.get(request.role)
    dataset = arrays[name or request.choose(arrays)]
    require_written(dataset)
    if h5py.check_string_dtype(dataset.dtype):
        return dataset.asstr("utf-8")[()].astype(str)
    offset = dataset.id.get_offset()
    if (
        offset is None
        or not dataset.size
        or dataset.id.get_type() != h5py.h5t.py_create(dataset.dtype)
    ):
        return dataset
    return np.asarray(np.memmap(request.path, dataset.dtype, "r", offset, dataset.shape))


def require_written(dataset: Any) -> None:
    """HDF5 would invent zeros for whatever is not."""
    if dataset.is_virtual:
        whole = (
            sum(_mapped_count(dataset, one) for one in dataset.virtual_sources()) >= dataset.size
        )
    else:
        whole = not dataset.size or dataset.external or _is_written(dataset)
    if not whole:
        raise InputError(
            f"{dataset.file.filename} lacks data for part of {dataset.name}, "
            f"of shape {dataset.shape}"
        )


def _mapped_count(dataset: Any, source: Any) -> int:
    """Return how many values one source gives a virtual dataset, once it is known to exist."""
    h5py, own = require("h5py"), Path(dataset.file.filename)
    if "%b" in source.file_name + source.dset_name:  # a series, which ends at its first gap
        return int(dataset.size)
    name = own if source.file_name == "." else Path(source.file_name)
    # Where HDF5 looks, in its order.
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(own.parent))
    folders = [*filter(None, prefixes.split(os.pathsep)), str(own.parent), "."]
    places = [Path(folder, name.name if name.is_absolute() else name) for folder in folders]
    if name.is_absolute() or name is own:
        places.insert(0, name)
    if (path := next(filter(Path.is_file, places), None)) is not None:
        with h5py.File(path, "r") as file:
            if isinstance(part := file.get(source.dset_name), h5py.Dataset):
                require_written(part)
                try:
                    return min(int(source.vspace.get_select_npoints()), int(part.size))
                except RuntimeError:  # an unlimited selection takes all that there is
                    return int(part.size)
    raise InputError(
        f"{own} lacks data for part of {dataset.name}: "
        f"it takes {source.dset_name!r} from {name}, which is missing"
    )


def _is_written(dataset: Any) -> bool:
    if dataset.chunks is None:
        return bool(dataset.id.get_storage_size())
    across = (-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
    return bool(dataset.id.get_num_chunks() >= math.prod(across))


def read_zarr(request: Request) -> Any:
    zarr = require("zarr", at_least=OLDEST_ZARR)
    array = zarr.open(request.path, mode="r")
    if isinstance(array, zarr.Array):
        request.refuse_key()
    else:
        arrays = _zarr_arrays(array)
        array = arrays[request.choose(arrays)]
    _refuse_pickle(array, request.path)
    return array


def is_anndata(path: Path, key: str | None) -> bool:
    """Tell whether a store is an AnnData, and `key` does not pick a plain array out of it."""

    def fits(root: Any) -> bool:
        is_array = isinstance(key, str) and key in root and hasattr(root[key], "shape")
        return root.attrs.get("encoding-type") == "anndata" and not is_array

    if path.suffix.lower() != ".zarr":
        with require("h5py").File(path, "r") as file:
            return fits(file)
    root = require("zarr", at_least=OLDEST_ZARR).open(path, mode="r")
    if hasattr(root, "shape") or not fits(root):
        return False
    for array in _zarr_arrays(root).values():
        _refuse_pickle(array, path)
    return True


def _zarr_arrays(group: Any) -> dict[str, Any]:
    members = sorted(group.members(max_depth=None), key=lambda member: member[0])
    return {name: item for name, item in members if hasattr(item, "shape")}


def _refuse_pickle(array: Any, path: Path) -> None:
    metadata = array.metadata.to_dict()
    codecs = [metadata.get(part) for part in ("codecs", "filters", "compressor")]
    if "pickle" in str(codecs).lower():
        raise InputError(f"{path} is stored with pickle, which graphprop never loads")
