"""What a caller wants from a file, and the messages that every format shares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

from ..errors import InputError

Role: TypeAlias = Literal["points", "queries", "neighbors", "labels"]

MOST_NAMES_LISTED = 12  # about a line of a message


def listing(names: Sequence[str]) -> str:
    shown = [repr(name) for name in names]
    if len(shown) > MOST_NAMES_LISTED:
        shown[MOST_NAMES_LISTED - 2 : -2] = ["..."]
    return ", ".join(shown)


@dataclass(frozen=True)
class Request:
    path: Path
    role: Role
    #: The user's choice among the file's arrays or columns, and what they call that option.
    key: str | None
    option: str
    #: For labels, how many there should be, if that is known.
    count: int | None = None
    #: For labels, the classes of the model that they are for, if those are text.
    classes: tuple[str, ...] = ()

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path} {problem}")

    def refuse_key(self) -> None:
        if self.key is not None:
            raise self.error(f"holds one array, so leave out {self.option}")

    def choose(self, arrays: Mapping[str, Any]) -> str:
        """Return the name of the array to read. Each has a `shape` and a `dtype`."""
        if self.key is not None:
            if (name := self.key.lstrip("/")) not in arrays:
                raise self.error(f"has no array {self.key!r}; it has {listing(list(arrays))}")
            return name
        fitting = [name for name, array in arrays.items() if self._fits(array)]
        if len(fitting) == 1 or len(arrays) == 1:
            return (fitting or list(arrays))[0]
        if not arrays:
            raise self.error("holds no array")
        choices = ", ".join(f"{name!r} {arrays[name].shape}" for name in fitting or arrays)
        raise self.error(
            f"holds several arrays: pick the {self.role} with {self.option}: {choices}"
        )

    def _fits(self, array: Any) -> bool:
        if self.role == "labels":
            return len(array.shape) == 1 or array.shape[1:] == (1,)
        kinds = "iu" if self.role == "neighbors" else "biuf"
        return len(array.shape) == 2 and array.dtype.kind in kinds
