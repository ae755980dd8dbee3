"""Files that commands write. Each is checked before any work, and none may touch an input."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

import click

from .. import formats
from .._utils.files import require_writable
from ..errors import InputError, hide_passwords
from ..formats.parts import parts_of
from ..results import Result

OUTPUT = click.Path(path_type=Path, readable=False)
#: Where the context keeps the outputs of the command that runs.
OUTPUTS_KEY = "graphprop.outputs"
#: Where it keeps the arguments as they were typed.
TYPED_KEY = "graphprop.typed"
HTML_SUFFIXES = (".html", ".htm")


class WritingCommand(click.Command):
    """Checks its outputs against every other path as it was typed, before any file is read."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        typed = ctx.meta[TYPED_KEY] = self.make_parser(ctx).parse_args(list(args))[0]
        inputs: list[Path] = []
        outputs = ctx.meta[OUTPUTS_KEY] = []
        for param in self.params:
            if isinstance(param.type, click.Path) and isinstance(typed.get(param.name), str):
                (outputs if param.type is OUTPUT else inputs).append(Path(typed[param.name]))
        protect(inputs)
        if len(set(map(os.path.realpath, outputs))) < len(outputs):
            raise InputError(f"{outputs[-1]} is named twice; choose another name")
        for output in outputs:
            require_writable(output)
        return super().parse_args(ctx, args)


def line_to_run(command: click.Command) -> str:
    """Return a line that runs another command on the inputs that this one was given."""
    typed, words = click.get_current_context().meta[TYPED_KEY], ["graphprop", str(command.name)]
    for param in command.params:
        given = typed.get(param.name)
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, str) and param.type is not OUTPUT:
                words += [value] if isinstance(param, click.Argument) else [param.opts[0], value]
    return hide_passwords(shlex.join(words))


def protect(inputs: Iterable[Path]) -> None:
    """Refuse to go on if an output of this command is one of these inputs, or any part of one."""
    if not (outputs := click.get_current_context().meta.get(OUTPUTS_KEY)):
        return
    for source in inputs:
        parts = parts_of(source)
        for output in outputs:
            if _lies_in(output, [source]):
                relation = "part of an input" if os.path.isdir(source) else "an input"
            elif _lies_in(output, parts):
                relation = f"part of the input {source}"
            else:
                continue
            raise InputError(f"{output} is {relation}; choose another name for the output")


def _lies_in(path: Path, places: Iterable[Path]) -> bool:
    """Files are compared by identity, which sees through links and differences of case."""
    # A link is followed when it is written to, but it may itself belong to a store.
    ends = Path(os.path.realpath(path)), Path(os.path.realpath(path.parent))
    around = {_identity(one) for end in ends for one in (end, *end.parents)}
    return not around.isdisjoint(map(_identity, places))


def _identity(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def refuse_other_format(path: Path, contents: str) -> None:
    """Models and indexes have no suffix of their own, but must not take that of another format."""
    if formats.is_data_file(path) or path.suffix.lower() in (*HTML_SUFFIXES, ".h5ad", ".json"):
        raise InputError(
            f"cannot write {path}: {contents} is no {path.suffix} file. "
            "Choose another suffix, such as .bin"
        )


def _html_path(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    if path is not None and path.suffix.lower() not in (*HTML_SUFFIXES, ""):
        raise InputError(f"cannot write {path}: the report is HTML, so end its name in .html")
    return path


html_option = click.option(
    "--html", type=OUTPUT, callback=_html_path, help="Also write a self-contained report."
)


def write_report(path: Path | None, *results: Result, verdict: str | None = None) -> None:
    if path is not None:
        from ..report import write_page

        write_page(path, *results, verdict=verdict)


def echo_written(path: Path, details: str = "") -> None:
    click.echo(hide_passwords(f"Wrote {path}") + f"{details}.")
