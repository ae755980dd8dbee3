from ..points.space import Space
from ..typing import Slots
from .walk import Walker

class HidingWalker(Walker):
    def __init__(self, space: Space, hidden: Slots, bridges: bool) -> None: ...
