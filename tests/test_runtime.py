"""Imports, threads, signals and other builds of the core, each in a process of its own."""

import os
import platform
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
X86_LEVELS = ["baseline", "avx2", "avx_vnni", "avx512_vnni"]
ARM_TOOLS = ["aarch64-linux-gnu-gcc", "qemu-aarch64"]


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


def compile_kernels(compiler, output, *flags):
    source, include = ROOT / "tests/kernels_check.c", ROOT / "graphprop/_core"
    subprocess.run([compiler, *flags, "-I", include, source, "-lm", "-o", output], check=True)
    return output


def assert_all_right(command, levels):
    report = subprocess.check_output(command, text=True)
    assert report.splitlines() == [f"{level}: 0 wrong" for level in levels]


def needs(packages, found):
    """Skip without some of Debian's packages, except in CI, which must check every level."""
    skip = platform.machine() != "x86_64" or not (found or os.environ.get("CI"))
    return pytest.mark.skipif(skip, reason=f"needs x86-64, and Debian's {packages}")


@needs("gcc-aarch64-linux-gnu and qemu-user", all(map(shutil.which, ARM_TOOLS)))
def test_the_arm_kernels_under_emulation(tmp_path):
    compiler, emulator = ARM_TOOLS
    check = compile_kernels(compiler, tmp_path / "check", "-O3", "-static")
    assert_all_right([emulator, "-cpu", "cortex-a76", check], ["neon", "neon_dotprod"])
    assert_all_right([emulator, "-cpu", "cortex-a72", check], ["neon"])


@needs("libsimde-dev", Path("/usr/include/simde").is_dir())
def test_the_x86_kernels_under_emulation(tmp_path):
    check = compile_kernels("cc", tmp_path / "check", "-Og", "-DEMULATED", "-Wno-psabi")
    assert_all_right([check], X86_LEVELS)


@pytest.mark.skipif(platform.machine() != "x86_64" or sys.platform != "linux", reason="reads /proc")
def test_every_level_of_this_processor_is_offered():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    assert simd.levels() == ("baseline", *(level for level in X86_LEVELS if level in flags))
