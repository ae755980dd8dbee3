from ..typing import Array, Slots

MAX_VERTICES: int

class Layer:
    size: int
    width: int
    links: Array
    starts: Slots | None
    counts: Array | None
    members: Array | None
    def __init__(
        self,
        size: int,
        links: Array,
        starts: Array | None = None,
        counts: Array | None = None,
        members: Array | None = None,
        width: int = 0,
    ) -> None: ...
    @staticmethod
    def from_csr(offsets: Array, entries: Array) -> Layer: ...
    def to_csr(self, slots: Slots | None = None) -> tuple[Slots, Array]: ...
