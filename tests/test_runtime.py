"""Imports, threads, signals and other builds of the core, each in a process of its own."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import pytest

from graphprop._core.kernels import simd

ROOT = Path(__file__).parent.parent


def python(code, cwd=None, **environment):
    command, env = [sys.executable, "-c", code], {**os.environ, **environment}
    done = subprocess.run(command, capture_output=True, text=True, env=env, cwd=cwd, timeout=100)
    return (done.stdout + done.stderr).strip()


def test_import_loads_nothing_heavy():
    slow = {"graphprop_backends", "hnswlib", "networkx", "pynndescent", "scipy", "sklearn", "click"}
    assert python(f"import graphprop, sys; print(sys.modules.keys() & {slow})") == "set()"


def test_a_missing_library_gives_the_install_command():
    output = python(
        "import sys, graphprop; sys.modules['pynndescent'] = None\n"
        "graphprop.build([[0], [1], [2]], backend='pynndescent')"
    )
    assert "pip install pynndescent" in output


@pytest.mark.parametrize("level", simd.levels())
def test_the_environment_forces_a_simd_level(level):
    code = "from graphprop._core.kernels import simd; print(simd.level())"
    assert python(code, GRAPHPROP_SIMD=level) == level
    assert "does not run here" in python(code, GRAPHPROP_SIMD="mmx")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_scan_that_holds_no_gil(n_jobs):
    # The thread that reports can only do so if the scan has released the GIL.
    code = (
        "import numpy as np, graphprop, signal, threading\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # background jobs ignore it
        "signal.alarm(30)\n"
        "x = np.random.default_rng(0).random((60000, 500), 'f4')\n"
        "threading.Timer(0.5, print, ['scanning'], {'flush': True}).start()\n"
        f"graphprop.exact_neighbors(x, None, 5, metric='manhattan', n_jobs={n_jobs})"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        sent = time.monotonic()
        assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
    assert time.monotonic() - sent < 1


def test_a_forked_child_does_not_wait_for_its_parents_threads():
    code = (
        "import numpy as np, graphprop, os\n"
        "x = np.random.default_rng(0).random((3000, 5))\n"
        "run = lambda: graphprop.exact_neighbors(x, None, 2, n_jobs=2)[0].sum()\n"
        "before = run()\n"
        "print(os.wait()[1] if os.fork() else run() == before)"
    )
    assert python(code, PYTHONWARNINGS="ignore").split() == ["True", "0"]


def test_long_work_shows_a_progress_bar_at_a_terminal():
    code = (
        "import time; from graphprop._utils import progress\n"
        "from graphprop.cli.app import progress_bar\n"
        "with progress_bar():\n"
        "    for step in progress.short_steps('searching', 8, 1): time.sleep(0.2)"
    )
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    subprocess.run([sys.executable, "-c", code], stderr=theirs, check=True)
    assert b"searching" in os.read(ours, 10_000)
    assert python(code) == ""


def test_the_core_builds_and_runs_without_openmp(tmp_path):
    shutil.copytree(ROOT / "graphprop", tmp_path / "graphprop")
    core = tmp_path / "graphprop/_core"
    for stale in [*core.glob("threads.*.so"), *set(core.rglob("*.pyx")) - {core / "threads.pyx"}]:
        stale.unlink()  # only this one module uses OpenMP
    subprocess.run(
        [sys.executable, ROOT / "setup.py", "build_ext", "--build-lib", "."],
        env={**os.environ, "GRAPHPROP_NO_OPENMP": "1"},
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    code = (
        "import graphprop as gp, numpy as np; from graphprop._core import threads\n"
        "x = np.arange(1000.0)[:, None] ** 2\n"
        "ids = gp.exact_neighbors(x, None, 1, n_jobs=4)[0]\n"
        "print(threads.OPENMP, (ids[1:, 0] == np.arange(999)).all())"
    )
    assert python(code, cwd=tmp_path) == "False True"


def compile_kernels(compiler, *flags):
    command = [compiler, *flags, "-I", ROOT / "graphprop/_core", ROOT / "tests/kernels_check.c"]
    return subprocess.run([*command, "-lm"], capture_output=True, text=True)


@pytest.mark.skipif(
    not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")),
    reason="needs Debian's gcc-aarch64-linux-gnu and qemu-user",
)
def test_the_neon_kernels_under_emulation(tmp_path):
    compile_kernels("aarch64-linux-gnu-gcc", "-O3", "-static", "-o", tmp_path / "check")
    assert subprocess.check_output(["qemu-aarch64", tmp_path / "check"]) == b"neon: 0 wrong\n"


def test_wider_vectors_give_the_same_answers_or_do_not_compile(tmp_path):
    compile_kernels("cc", "-Og", "-DWIDE_BYTES=64", "-o", tmp_path / "check").check_returncode()
    assert subprocess.check_output([tmp_path / "check"]) == b"wide: 0 wrong\n"
    refused = compile_kernels("cc", "-fsyntax-only", "-DWIDE_BYTES=128")
    assert "a panel must be a whole number of vectors" in refused.stderr
