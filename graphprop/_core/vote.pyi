from .typing import Array, Floats, Slots

class Ballot:
    labels: Array
    n_classes: int
    def __init__(self, labels: Array, n_classes: int) -> None: ...
    def count(self, rows: Slots, distances: Floats, weighted: bool, shares: bool) -> Array: ...
