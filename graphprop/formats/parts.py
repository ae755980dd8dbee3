"""Finds the other files in which a data file keeps part of its contents."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._utils.validation import require

HDF5_BASED = (".h5", ".hdf5", ".h5ad")
#: The variables that name folders in which HDF5 looks for the files that another refers to.
HDF5_PREFIXES = ("HDF5_EXT_PREFIX", "HDF5_EXTFILE_PREFIX", "HDF5_VDS_PREFIX")


def parts_of(path: Path) -> set[Path]:
    """Return the real paths of a file or store, and of all the files and folders it refers to."""
    found: set[Path] = set()
    pending = [(path, path.suffix.lower())]
    while pending:
        part, suffix = pending.pop()
        if (real := Path(os.path.realpath(part))) in found:
            continue
        found.add(real)
        if suffix == ".zarr":
            pending += [(link, suffix) for link in _links_under(real)]
        elif suffix in HDF5_BASED and os.path.isfile(real):
            pending += [(source, suffix) for source in _hdf5_sources(part)]
    return found


def _links_under(store: Path) -> Iterator[Path]:
    if os.path.isdir(store):
        with os.scandir(store) as entries:
            for entry in entries:
                if entry.is_symlink():
                    yield Path(entry)
                elif entry.is_dir():
                    yield from _links_under(Path(entry))


def _hdf5_sources(path: Path) -> Iterator[Path]:
    """Yield every file that HDF5 may take for an external link, external data or virtual source."""
    h5py = require("h5py")
    names: list[str] = []

    def collect(name: str, link: Any) -> None:
        if isinstance(link, h5py.ExternalLink):
            names.append(link.filename)
        elif isinstance(link, h5py.HardLink) and isinstance(item := file[name], h5py.Dataset):
            names.extend(source for source, _, _ in item.external or ())
            if item.is_virtual:
                layout = item.id.get_create_plist()
                names.extend(map(layout.get_virtual_filename, range(layout.get_virtual_count())))

    try:
        with h5py.File(path, "r") as file:
            file.visititems_links(collect)
    except (OSError, KeyError, RuntimeError, ValueError):
        pass  # raw external data refers to nothing, and the reader reports a damaged file
    prefixes = os.pathsep.join(os.environ.get(name, "") for name in HDF5_PREFIXES)
    prefixes = prefixes.replace("${ORIGIN}", str(path.parent))
    folders = {path.parent, path.resolve().parent, *map(Path, prefixes.split(os.pathsep))}
    for name in set(names) - {"."}:
        for folder in (Path(), *folders):
            for place in (folder / name, folder / Path(name).name):
                # In a virtual source's name, %b stands for each of a series of numbers.
                pattern = glob.escape(str(place)).replace("%b", "[0-9]*").replace("%%", "%")
                yield from map(Path, glob.glob(pattern))
