"""Plugins as separate packages, each test's in a folder and a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from graphprop._core.kernels import simd

EXAMPLES = Path(__file__).parent.parent / "examples"
HEAD = "from graphprop.adapter import Adapter\n"
#: For each broken plugin, its name, its module's code, and what is said of it.
BROKEN = [
    ("absent", "import no_such_library", "No module named 'no_such_library'"),
    ("accepts", HEAD + "class Plugin(Adapter):\n accepts = lambda source: 1 / 0", "ZeroDivision"),
    ("bare", "", "has no attribute 'Plugin'"),
    ("braces", "class Plugin {", "SyntaxError"),
    ("class", "class Plugin: pass", "not a subclass"),
    ("crash", "raise SystemExit('no licence')", "SystemExit: no licence"),
    ("constant", "Plugin = 3", "not a subclass"),
    ("hnswlib", HEAD + "class Plugin(Adapter): pass", "name is taken by graphprop_backends"),
    ("delaunay", HEAD + "class Plugin(Adapter): pass", "name is taken by graphprop_delaunay"),
]


def python(site, *arguments, check=True):
    """Run Python with one more folder of packages."""
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-P", *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": path},
        cwd=site,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done.stdout + done.stderr * (not check)


def install(package, site):
    options = ["--no-build-isolation", "--no-deps", "--no-index", "--target", site]
    python(site, "-m", "pip", "install", *options, package)


def install_example(name, site, tmp_path_factory):
    """pip builds in place, so it gets a copy."""
    junk = shutil.ignore_patterns("build", "*.egg-info", "__pycache__")
    copy = shutil.copytree(EXAMPLES / name, tmp_path_factory.mktemp(name) / name, ignore=junk)
    install(copy, site)
    shutil.rmtree(copy)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The Delaunay backend among broken plugins, most of which are tried before it."""
    site, package = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("package")
    install_example("delaunay", site, tmp_path_factory)
    unready = HEAD + "class Plugin(Adapter):\n name, library = 'unready', 'no_such_library'"
    plugins = {**{name: code for name, code, _ in BROKEN}, "unready": unready}
    (package / "ruin").mkdir()
    for name, code in plugins.items():
        (package / f"ruin/{name}_.py").write_text(code)
    (package / "pyproject.toml").write_text(
        '[project]\nname = "ruin"\nversion = "1"\n[project.entry-points."graphprop.backends"]\n'
        + "".join(f'{name} = "ruin.{name}_:Plugin"\n' for name in plugins)
    )
    install(package, site)
    return site


def passes_its_tests(name, site):
    test = shutil.copy(EXAMPLES / name / f"test_{name}.py", site)
    return "3 passed" in python(site, "-m", "pytest", "-q", test)


def test_the_example_backend_works_among_broken_plugins(site):
    assert passes_its_tests("delaunay", site)


def test_the_example_oracle_builds_against_ours(tmp_path, tmp_path_factory):
    install_example("grid", tmp_path, tmp_path_factory)
    assert passes_its_tests("grid", tmp_path)


def test_bundled_backends_keep_their_names_and_load_no_plugin(site):
    code = (
        "import sys, numpy as np, graphprop as gp\n"
        "index = gp.build(np.arange(40.0)[:, None], ef=40).source\n"
        "print(gp.graph_recall(index).value, 'ruin' in sys.modules)"
    )
    assert python(site, "-c", code).split() == ["1.0", "False"]


def test_asking_for_a_broken_backend_says_why_it_is(site):
    code = "import graphprop as gp; gp.build([[0], [1]], backend='absent')"
    message = python(site, "-c", code, check=False).splitlines()[-1]
    assert "InputError: the absent backend (ruin.absent_:Plugin) is broken" in message
    assert "No module named 'no_such_library'" in message


def test_an_unknown_source_names_the_plugins_that_failed(site):
    message = python(site, "-c", "import graphprop as gp; gp.as_graph(3)", check=False)
    assert "cannot read a graph from a int" in message
    assert "accepts, which failed with ZeroDivisionError" in message
    assert "crash, which failed with SystemExit('no licence')" in message


def test_the_command_lists_what_works_and_what_is_broken(site):
    report = json.loads(python(site, "-m", "graphprop", "backends", "--json"))
    found = {(one["package"], one["name"]): one for one in report["backends"]}
    for name, _, message in BROKEN:
        assert message in found["ruin", name]["error"]
    assert found["graphprop-delaunay", "delaunay"] == {
        "name": "delaunay",
        "package": "graphprop-delaunay",
        "library": {"name": "scipy", "installed": True, "version": version("scipy")},
        "offers": ["objects", "build", "search", "filter", "links"],
        "settings": ["ef"],
        "error": None,
    }
    assert found["graphprop", "kgraph"]["offers"] == ["files", "links", "repair"]
    assert "filter" not in found["graphprop", "usearch"]["offers"]
    assert report["simd"] == simd.level()

    lines = [" ".join(x.split()) for x in python(site, "-m", "graphprop", "backends").splitlines()]
    offers = "objects, files, build, search, filter, links, repair"
    assert f"hnswlib graphprop hnswlib {version('hnswlib')} {offers} ef" in lines
    assert any(line.startswith("unready ruin no_such_library not installed") for line in lines)
    assert "Broken: crash, from ruin: SystemExit: no licence" in lines
    assert any(line.startswith(f"SIMD level: {simd.level()}") for line in lines)


def test_the_suite_costs_nothing_until_it_is_used_and_needs_no_pytest(tmp_path):
    code = (
        "import sys, graphprop.testing\n"
        "print('graphprop.testing.conformance' in sys.modules)\n"
        "graphprop.testing.check_adapter\n"
        "print('pytest' in sys.modules)"
    )
    assert python(tmp_path, "-c", code).split() == ["False", "False"]
