from ..points.space import Space

class Walker:
    def __init__(self, space: Space) -> None: ...
