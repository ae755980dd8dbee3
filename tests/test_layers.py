"""The rules of .importlinter, for the imports that it cannot see."""

import re
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "graphprop"
IMPORT = re.compile(r"^\s*(?:from ([\w.]+) c?import|c?import ([\w.]+))", re.M)
LIBRARIES = {"anndata", "faiss", "hnswlib", "networkx", "nmslib", "pynndescent", "usearch"}


def imported_by(*patterns):
    files = [path for pattern in patterns for path in PACKAGE.rglob(pattern)]
    return {"".join(names) for path in files for names in IMPORT.findall(path.read_text())}


def test_the_core_imports_nothing_above_itself():
    names = imported_by("*.pyx", "*.pxd")
    assert ".space" in names
    assert {name for name in names if name.startswith(("graphprop", "..."))} <= {"graphprop.errors"}


def test_only_adapters_import_a_backends_library():
    packages = {name.partition(".")[0] for name in imported_by("*.py", "*.pyx")}
    assert "numpy" in packages
    assert not packages & {*LIBRARIES, "graphprop_backends"}
