"""The command group: exit codes, errors and the progress bar."""

import importlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from .. import __version__, _progress
from ..errors import InputError, InputTypeError, MissingLibraryError

EXIT_FOR_VERDICT = {True: 0, False: 1, None: 3}
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130
#: The module of each command. Only the one that runs is imported.
COMMANDS = {
    "check": "check",
    "diagnose": "health",
    "tune": "health",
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

        token = _progress.listener.set(show)
        try:
            yield
        finally:
            _progress.listener.reset(token)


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

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except KeyboardInterrupt:
            ctx.exit(EXIT_INTERRUPTED)
        except (InputError, InputTypeError, MissingLibraryError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
        except Exception:
            traceback.print_exc()
        ctx.exit(EXIT_BAD_INPUT)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="graphprop")
def main() -> None:
    """Check nearest-neighbour graphs and indexes without ground truth, and classify on them."""
