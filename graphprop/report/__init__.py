"""Results as HTML: one self-contained page, or a fragment for a notebook."""

from typing import TYPE_CHECKING

from .._utils.lazy import on_first_use

if TYPE_CHECKING:
    from .page import write_page

__all__ = ["write_page"]
__getattr__ = on_first_use(__name__, write_page="page")
