"""An index as a flat mapping of arrays and JSON values. The names are part of the model file."""

from typing import Any, TypeAlias

from .._core.walk.codes import Coder, Router, aligned_zeros
from .._core.walk.layer import Layer
from .coding import Codes
from .index import NeighborIndex
from .remoteness import even_starts
from .vertices import Members, SpaceMaker

State: TypeAlias = dict[str, Any]

CODER_FIELDS = ("centre", "gain", "basis", "normalize", "residual_mean", "correlation")
# Format 1 lacks these, so its models trust every walk.
REMOTENESS_FIELDS = ("cluster_starts", "spacings", "unit")


def state_of(index: NeighborIndex) -> State:
    state: State = {name: getattr(index, name) for name in ("points", "starts", *REMOTENESS_FIELDS)}
    state.update(row_starts=index.members.starts, rows=index.members.rows)
    if index.layer.starts is None:
        state["links"] = index.layer.links
    else:
        state["offsets"], state["links"] = index.layer.to_csr()
    if index.codes and index.router:
        coder, state["codes"], state["noise"], state["coded"] = index.codes
        state.update({name: getattr(coder, name) for name in CODER_FIELDS})
        state.update(centroids=index.router.centroids, spans=index.router.spans)
        state["node_radii"] = index.router.radii
    return state


def index_of(state: State, make_space: SpaceMaker) -> NeighborIndex:
    """The index shares the state's arrays, which are moved onto cache lines if need be."""
    for name in ("links", "codes", "centroids", "basis"):
        if (array := state.get(name)) is not None and array.ctypes.data % 64:
            state[name] = aligned_zeros(array.shape, array.dtype)
            state[name][...] = array
    space, links, codes, router = make_space(state["points"]), state["links"], None, None
    if "codes" in state:
        coder = Coder(*(state[name] for name in CODER_FIELDS))
        codes = Codes(coder, state["codes"], state["noise"], state["coded"])
        router = Router(state["centroids"], state["spans"], state.get("node_radii"))
    return NeighborIndex(
        space,
        Layer.from_csr(state["offsets"], links) if "offsets" in state else Layer(space.size, links),
        Members(state["row_starts"], state["rows"]),
        codes,
        router,
        starts=state.get("starts", even_starts(space.size)),
        points=state["points"],
        make_space=make_space,
        **{name: state[name] for name in REMOTENESS_FIELDS if name in state},
    )
