"""The errors that graphprop raises. None of them shows a password."""

import re

__all__ = ["InputError", "InputTypeError", "MissingLibraryError", "PointError"]

#: Each pattern's group is what leads up to a password. Where its end is in doubt, more is hidden.
PASSWORDS = (
    # scheme://user:password@host, where a Path keeps only one of the slashes. Without an @, the
    # text may have been cut short, so anything but a port is hidden.
    r"(\w:/+[^\s:/\[]*:)(?:.*(?=@)|(?!\d+(?![^\s/?:,.'\")]))\S+)",
    # user:password@host
    r"(\w:)(?![/\\*])\S+(?=@)",
    # ?password=... in a URL
    r"([?&][\w-]*(?:password|passwd|pwd|secret|token|api[_-]?key)=)\S*",
    # password=... in a connection string, whose dialects quote in many ways, or in a dict
    r"((?:password|passwd|pwd)(?:\s*=|['\"]:))(?!\*\*\*(?:\s|$)).*",
)


def hide_passwords(text: str) -> str:
    """Return text with stars for the password of any URL or connection string in it."""
    for pattern in PASSWORDS:
        text = re.sub(pattern, r"\1***", text, flags=re.IGNORECASE)
    return text


class _HidesPasswords(Exception):
    """Messages quote arguments, and any argument may be a database's address, given by mistake."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(hide_passwords(arg) if isinstance(arg, str) else arg for arg in args))


class InputError(_HidesPasswords, ValueError):
    """An argument or a file holds a value that cannot be used."""


class InputTypeError(_HidesPasswords, TypeError):
    """An argument is of a kind that cannot be used."""


class MissingLibraryError(ImportError):
    """An optional library is not installed."""


class PointError(InputError):
    """One point cannot be used. The core knows its slot; a graph fills in the user's id."""

    def __init__(self, template: str, point: object) -> None:
        super().__init__(template, point)
        self.template, self.point = template, point

    def __str__(self) -> str:
        return hide_passwords(self.template.format(point=f"point {self.point}"))
