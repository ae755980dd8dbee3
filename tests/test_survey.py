"""Runs the survey's quick tasks once, so that they do not rot. Nothing is timed."""

import os
import subprocess
import sys
from pathlib import Path

from libraries import library

CHECK = """
from benchmarks.survey.inputs import Data, Shape
from benchmarks.survey.tasks import TASKS

data, count = Data(Shape(1000, 4)), 0
for name, task in TASKS.items():
    if "pynndescent" not in name and not name.startswith("command"):
        ours, rivals = task(data)
        assert rivals, name
        for work in (ours, *rivals.values()):
            work()
        count += 1
print(count)
"""


def test_every_task_and_rival_runs(tmp_path):
    for name in ("anndata", "faiss", "networkx", "nmslib", "usearch"):
        library(name)
    run = subprocess.run(
        [sys.executable, "-c", CHECK],
        cwd=Path(__file__).parents[1] / "asv_benchmarks",
        env={**os.environ, "GRAPHPROP_CACHE": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert int(run.stdout) > 80
