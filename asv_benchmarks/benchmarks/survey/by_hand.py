"""What a user would write instead of calling graphprop. Each function returns rival ways."""

from collections.abc import Callable
from typing import Any

from ..best_settings import MOST_TREE_DIMENSIONS, with_faiss_at_best
from ..data import Array

Rivals = dict[str, Callable[[], Any]]
#: Our call, and the ways to do without it.
Race = tuple[Callable[[], Any], Rivals]


def neighbors(X: Array, queries: Array, k: int, metric: str = "euclidean") -> Rivals:
    """Brute force by faiss and, in few dimensions, SciPy's k-d tree."""
    import faiss
    from scipy.spatial import KDTree

    def rows() -> tuple[Array, Array]:
        if metric != "cosine":
            return X, queries
        unit = X.copy(), queries.copy()
        for part in unit:
            faiss.normalize_L2(part)
        return unit

    def brute() -> Array:
        points, asked = rows()
        kind = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}
        return faiss.knn(asked, points, k, kind.get(metric, faiss.METRIC_INNER_PRODUCT))[1]

    def tree(tidy: bool) -> Array:
        points, asked = rows()
        built = KDTree(points, balanced_tree=tidy, compact_nodes=tidy)
        return built.query(asked, k, p=1 if metric == "manhattan" else 2)[1]

    rivals: Rivals = {}
    has_tree = X.shape[1] <= MOST_TREE_DIMENSIONS and metric != "inner_product"
    if has_tree:
        rivals["k-d tree"] = lambda: tree(False)
        if 100 * len(queries) >= len(X):  # a slower build may repay itself
            rivals["balanced k-d tree"] = lambda: tree(True)
    if not has_tree or len(X) * len(queries) <= 10**9:  # beyond that it loses by far
        rivals["faiss"] = with_faiss_at_best(brute, *queries.shape, k)
    return rivals


def overlap(found: Array, truth: Array) -> float:
    return float((found[:, :, None] == truth[:, None]).any(axis=2).mean())


def with_truth(X: Array, queries: Array, k: int, then: Callable[[Array], Any]) -> Rivals:
    """Find the true neighbours in each way, and pass them on."""
    return {name: lambda find=find: then(find()) for name, find in neighbors(X, queries, k).items()}


def lowest_passing(passes: Callable[[float], bool], value: float, highest: float) -> float:
    """Double a setting until it passes, then bisect to within a tenth, as `tune` does."""
    failing = None
    while not passes(value) and value < highest:
        failing, value = value, 2 * value
    while failing and value > 1.1 * failing:
        middle = type(value)((value + failing) / 2)
        if middle == failing:
            break
        failing, value = (failing, middle) if passes(middle) else (middle, value)
    return value
