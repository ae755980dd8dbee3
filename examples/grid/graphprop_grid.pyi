from graphprop.adapter import Oracle

class GridOracle(Oracle):
    height: int
    width: int
    def __init__(self, height: int, width: int) -> None: ...
