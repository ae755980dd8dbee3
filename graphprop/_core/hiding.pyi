from .._typing import Slots
from .space import Space
from .walk import Walker

class HidingWalker(Walker):
    def __init__(self, space: Space, hidden: Slots, bridges: bool) -> None: ...
