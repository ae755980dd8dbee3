"""Runs every example in the README and the manual, each page from the top in an empty folder.

Fence          What happens
python         It runs. If its first line is `# NAME.py`, it is written to that file instead.
text           It must be what the Python block before it printed.
sh, console    Commands that call graphprop or pytest run, and must succeed. A console block
               must also be what they print.

`<!-- skip: next -->` and `<!-- invisible-code-block: python ... -->` are Sybil's. Blocks that wait
for UMAP's compiler run only if GRAPHPROP_SLOW_DOCS is set, and need umap-learn and scanpy.
"""

import contextlib
import io
import os
import re
import subprocess
import sysconfig
from pathlib import Path
from unittest import SkipTest

import pytest
from sybil import Sybil
from sybil.evaluators.python import PythonEvaluator
from sybil.parsers.markdown import CodeBlockParser, SkipParser
from sybil.parsers.markdown.lexers import FencedCodeBlockLexer

import graphprop as gp
from graphprop.cli import main
from libraries import library

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SLOW = bool(os.environ.get("GRAPHPROP_SLOW_DOCS"))

OUR_COMMANDS = ("graphprop ", "pytest ", "python -m pytest ")
NUMBER = r"\d+(?:[.,]\d+)*"
RECALL = r"0\.\d{3}|1\.000"
RECALL_TOLERANCE = 0.03


def matches(shown, printed):
    """Words must be equal and recalls close; other numbers vary, and `...` is anything."""
    pattern, recalls = "", []
    for part in re.split(rf"( ?\.\.\. ?|{NUMBER})", " ".join(shown.split())):
        if re.fullmatch(RECALL, part):
            pattern += r"(\d\.\d+)"
            recalls.append(float(part))
        elif re.fullmatch(NUMBER, part):
            pattern += NUMBER
        else:
            pattern += ".*" if part.strip() == "..." else re.escape(part)
    found = re.fullmatch(pattern, " ".join(printed.split()))
    close = pytest.approx(recalls, abs=RECALL_TOLERANCE)
    return found is not None and list(map(float, found.groups())) == close


def compare(shown, printed):
    """Return Sybil's report of a failure, if there is one."""
    return None if matches(shown, printed) else f"The page shows:\n{shown}\nBut got:\n{printed}"


def run_python(example):
    if name := re.match(r"# (\w+\.py)\n", example.parsed):
        Path(name[1]).write_text(example.parsed)
        return
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        PythonEvaluator()(example)
    example.namespace["_printed"] = printed.getvalue()


def check_printed(example):
    return compare(example.parsed, example.namespace.pop("_printed", ""))


def run_command(command):
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", command],
        env={**os.environ, "PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, f"$ {command}\n{done.stdout}"
    return done.stdout


def run_shell(example):
    for line in example.parsed.replace("\\\n", "").splitlines():
        if line.startswith(OUR_COMMANDS):
            run_command(line)


def run_console(example):
    for step in re.split(r"(?m)^\$ ", example.parsed.replace("\\\n", ""))[1:]:
        command, _, shown = step.partition("\n")
        if command.startswith(OUR_COMMANDS) and (failure := compare(shown, run_command(command))):
            return failure
    return None


EVALUATORS = {"python": run_python, "text": check_printed, "sh": run_shell, "console": run_console}
NOT_EXAMPLES = (
    "cython",
    "json",
    "toml",
    "yaml",
    "{code-block}",
    "{eval-rst}",
    "{toctree}",
    "{include}",
)
SYBIL = Sybil([SkipParser(), *(CodeBlockParser(*pair) for pair in EVALUATORS.items())])


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [one for one in PAGES if list(SYBIL.parse(one))], ids=name_of)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    document = SYBIL.parse(page)
    with contextlib.ExitStack() as cleanup:
        document.namespace.update(__name__="__main__", SLOW=SLOW, cleanup=cleanup)
        for example in document:
            try:
                example.evaluate()
            except SkipTest:  # Sybil's, which skips one block and not the page
                continue
            except ModuleNotFoundError as error:
                library(error.name)
                raise


def test_no_example_hides_in_another_kind_of_fence():
    known = (*EVALUATORS, *NOT_EXAMPLES, "{literalinclude}")
    for page in PAGES:
        for region in FencedCodeBlockLexer(language=".*")(SYBIL.parse(page)):
            language = region.lexemes["language"].partition(" ")[0]
            assert language in known, f"{name_of(page)} has a fence marked {language!r}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    listed = {ROOT / link for link in re.findall(r"\]\((docs/[\w/-]+\.md)", readme)}
    # The API reference has its own table, and an included file is listed under its own name.
    for page in set(PAGES[1:]) - listed:
        assert page.parent.name == "api" or page.read_text().startswith("```{include}"), page


def test_the_manual_names_every_command_and_public_name():
    commands = re.findall(r"(?m)^\| `graphprop (\w+)", (ROOT / "docs/cli.md").read_text())
    assert sorted(commands) == sorted(main.list_commands(None))
    reference = "".join(page.read_text() for page in PAGES if page.parent.name == "api")
    assert set(gp.__all__) <= set(re.findall(r"\.\. auto\w+:: (?:[\w.]+\.)?(\w+)", reference))


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("Recall is 0.951\nfrom 1,200 rows. It reaches 0.9.", True),
        ("Recall is 0.851 from 900 rows. It reaches 0.9.", False),
        ("Recall is 0.950 from 900 queries. It reaches 0.9.", False),
        ("", False),
    ],
)
def test_output_may_differ_only_in_its_counts(printed, expected):
    assert matches("Recall is 0.950 from 900 rows. ...", printed) is expected
