"""Optional libraries: a missing one is a visible skip, but in CI a failure."""

import importlib
import os

import pytest


def library(name):
    return importlib.import_module(name) if os.environ.get("CI") else pytest.importorskip(name)
