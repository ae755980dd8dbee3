"""The command group: exit codes, errors and the progress bar."""

import importlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from .. import __version__
from .._utils import progress
from ..errors import InputError, InputTypeError, MissingLibraryError, hide_passwords

EXIT_FOR_VERDICT = {True: 0, False: 1, None: 3}
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130
#: The module of each command. Only the one that runs is imported.
COMMANDS = {
    "check": "check",
    "compare": "compare",
    "diagnose": "health",
    "tune": "tune",
    "repair": "health",
    "fit": "classify",
    "predict": "classify",
    "backends": "backends",
    "demo": "demo",
}


@contextmanager
def progress_bar() -> Iterator[None]:
    """At a terminal, show each stage that lasts long enough to be noticed."""
    if not sys.stderr.isatty():
        yield
        return
    from tqdm import tqdm

    layout = "{desc:10} {percentage:3.0f}% |{bar}| {elapsed}"
    with tqdm(delay=0.5, leave=False, miniters=0, bar_format=layout) as bar:

        def show(stage: str, done: int, total: int) -> None:
            bar.desc, bar.total = stage, total
            bar.update(done - bar.n)

        token = progress.listener.set(show)
        try:
            yield
        finally:
            progress.listener.reset(token)


@contextmanager
def _reporting_errors(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except click.exceptions.Exit:
        raise
    except click.ClickException as error:
        if (hidden := hide_passwords(error.format_message())) != error.format_message():
            raise click.UsageError(hidden, getattr(error, "ctx", None)) from None
        raise
    except KeyboardInterrupt:
        ctx.exit(EXIT_INTERRUPTED)
    except Exception as error:
        if isinstance(error, OSError) and error.filename is None:
            text = f"Error: {error.strerror or error}"
        elif isinstance(error, (InputError, InputTypeError, MissingLibraryError, OSError)):
            text = f"Error: {error}"
        else:
            text = traceback.format_exc().rstrip()
        click.echo(hide_passwords(text), err=True)
        ctx.exit(EXIT_BAD_INPUT)


class Commands(click.Group):
    """Keeps exit code 1 for a failed gate, where click and Python would use it for any error."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f".{COMMANDS[cmd_name]}", __package__)
        command: click.Command = getattr(module, cmd_name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _reporting_errors(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _reporting_errors(ctx):
            return super().invoke(ctx)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="graphprop")
def main() -> None:
    """Check nearest-neighbour graphs and indexes without ground truth, and classify on them."""
