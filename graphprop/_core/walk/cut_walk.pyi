from ..points.space import Space
from ..typing import Array
from .walk import Walker

class CodeWalker(Walker):
    def __init__(self, space: Space, codes: Array | None) -> None: ...

class CutWalker(CodeWalker): ...
