from ..typing import Array, Floats, Slots
from .space import Space

class HvdmSpace(Space):
    points: Floats
    def __init__(self, points: Array, categorical: Array, profiles: Array) -> None: ...
    def vectors(self, slots: Slots) -> Floats: ...
