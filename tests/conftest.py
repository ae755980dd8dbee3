import inspect
from pathlib import Path

import pytest
from hypothesis import settings

from graphprop._core.kernels import simd
from graphprop.planning.search import preferring_walks

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def xdist_group(item):
    """A file's tests share a worker. So do all that use pynndescent, which compiles for minutes."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    pages = [one.read_text() for one in parameters if isinstance(one, Path) and one.suffix == ".md"]
    texts = [item.nodeid, inspect.getsource(item.function), *pages]
    return "numba" if any("pynndescent" in text for text in texts) else item.path.stem


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        groups = {item: xdist_group(item) for item in items}
        for item, group in groups.items():
            item.add_marker(pytest.mark.xdist_group(group))
        items.sort(key=lambda item: groups[item] != "numba")  # the longest starts first


@pytest.fixture(params=simd.levels())
def simd_level(request):
    """Run a test at each SIMD level that this processor has."""
    before = simd.level()
    simd.set_level(request.param)
    yield request.param
    simd.set_level(before)


@pytest.fixture
def always_walk():
    """Make repair walk. At the sizes that tests can afford, it would rightly prefer a scan."""
    with preferring_walks(as_if_rows=10**7):
        yield
