"""Finds adapters by entry point, loading each only when it is needed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._utils.validation import one_of
from ..adapter import Adapter
from ..errors import InputError, InputTypeError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

BUNDLED = ("graphprop.", "graphprop_backends.")
PLUGIN_FAULTS = (Exception, SystemExit)  # some libraries exit when they cannot start


@dataclass
class Plugin:
    """An entry point, which may turn out to be broken."""

    entry: "EntryPoint"
    #: An earlier entry point with the same name.
    rival: "EntryPoint | None" = None

    @property
    def name(self) -> str:
        return self.entry.name

    def load(self) -> type[Adapter]:
        if isinstance(outcome := self._outcome, BaseException):
            raise InputError(
                f"the {self.name} backend ({self.entry.value}) is broken: "
                f"{type(outcome).__name__}: {outcome}"
            ) from outcome
        return outcome

    @cached_property
    def _outcome(self) -> type[Adapter] | BaseException:
        """A failure is kept too, so that a slow, failing import runs only once."""
        if self.rival is not None:
            return ValueError(f"its name is taken by {self.rival.value}")
        try:
            adapter = self.entry.load()
        except PLUGIN_FAULTS as error:
            return error
        if isinstance(adapter, type) and issubclass(adapter, Adapter):
            return adapter
        return TypeError("it is not a subclass of graphprop.adapter.Adapter")


@cache
def installed() -> tuple[Plugin, ...]:
    """Return the bundled backends first, so that no plugin takes their names or their sources."""
    from importlib.metadata import entry_points

    entries = sorted(
        entry_points(group="graphprop.backends"),
        key=lambda entry: (not entry.value.startswith(BUNDLED), entry.name, entry.value),
    )
    first = {entry.name: entry for entry in reversed(entries)}
    return tuple(
        Plugin(entry, None if first[entry.name] is entry else first[entry.name])
        for entry in entries
    )


def by_name(name: str | type[Adapter]) -> type[Adapter]:
    """Return the adapter class that is installed under a name, or the one that is given."""
    if isinstance(name, type) and issubclass(name, Adapter):
        return name
    plugins = {plugin.name: plugin for plugin in installed() if plugin.rival is None}
    return plugins[one_of("backend", name, tuple(plugins))].load()


def for_object(source: Any) -> type[Adapter]:
    adapter, hint = _first(lambda adapter: adapter.accepts(source))
    if adapter is None:
        raise InputTypeError(
            f"cannot read a graph from a {type(source).__name__}: pass an index, an array of ids, "
            f"a sparse matrix, a path or a search callable ({hint})"
        )
    return adapter


def for_file(path: Path) -> type[Adapter]:
    adapter, hint = _first(lambda adapter: adapter.accepts_file(path))
    if adapter is None:
        raise InputError(f"{path} is in no known index format, or is corrupt or truncated ({hint})")
    return adapter


def _first(wanted: Callable[[type[Adapter]], bool]) -> tuple[type[Adapter] | None, str]:
    """Return the first adapter that is wanted, or else a list of those tried."""
    tried = []
    for plugin in installed():
        try:
            if wanted(adapter := plugin.load()):
                return adapter, ""
            tried.append(plugin.name)
        except PLUGIN_FAULTS as error:  # one broken plugin must not hide the others
            tried.append(f"{plugin.name}, which failed with {error.__cause__ or error!r}")
    return None, "backends tried: " + ", ".join(tried)
