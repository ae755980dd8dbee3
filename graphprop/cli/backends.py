"""`graphprop backends`."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import click

from .. import __version__
from .._core import threads
from .._core.kernels import simd
from ..graph import registry
from .options import echo_json, json_option

HEADINGS = ("Backend", "From", "Library", "Offers", "Settings")


@click.command()
@json_option
def backends(as_json: bool) -> None:
    """List the installed backends, what each can do, and the SIMD level."""
    from importlib.metadata import packages_distributions

    providers = packages_distributions()
    found = [_describe(plugin, providers) for plugin in registry.installed()]
    core = {
        "version": __version__,
        "simd": simd.level(),
        "simd_levels": simd.levels(),
        "openmp": threads.OPENMP,
        "threads": threads.available_threads(),
    }
    if as_json:
        echo_json({**core, "backends": found})
        return
    table = [HEADINGS, *(_row(backend) for backend in found if backend["error"] is None)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    for backend in found:
        if backend["error"] is not None:
            click.echo(f"Broken: {backend['name']}, from {backend['package']}: {backend['error']}")
    click.echo(f"\nSIMD level: {simd.level()} (this processor runs {', '.join(simd.levels())})")
    click.echo(f"Threads: {core['threads']}, {'with' if threads.OPENMP else 'without'} OpenMP")


def _describe(plugin: registry.Plugin, providers: Mapping[str, list[str]]) -> dict[str, Any]:
    origin = {"name": plugin.name, "package": plugin.entry.dist and plugin.entry.dist.name}
    try:
        adapter = plugin.load()
        adapter.accepts(object())  # one that raises here can never be chosen
        return {
            **origin,
            "library": adapter.library and _library(adapter.library, providers),
            "offers": adapter.capabilities(),
            "settings": list(map(str, adapter.tunable)),
            "error": None,
        }
    except registry.PLUGIN_FAULTS as error:
        cause = error.__cause__ or error
        return {**origin, "error": f"{type(cause).__name__}: {cause}"}


def _library(module: str, providers: Mapping[str, list[str]]) -> dict[str, Any]:
    """Nothing is imported: some libraries take seconds."""
    from importlib.metadata import version

    packages = providers.get(module)
    return {
        "name": module,
        "installed": find_spec(module) is not None,
        "version": version(packages[0]) if packages else None,
    }


def _row(backend: dict[str, Any]) -> tuple[str, ...]:
    needs = "none needed"
    if library := backend["library"]:
        state = (library["version"] or "installed") if library["installed"] else "not installed"
        needs = f"{library['name']} {state}"
    lists = (", ".join(backend[key]) for key in ("offers", "settings"))
    return backend["name"], backend["package"], needs, *lists
