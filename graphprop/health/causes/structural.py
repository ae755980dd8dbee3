"""Causes that show in the links and points themselves."""

import numpy as np

from ..._core.typing import Slots
from ...audit.source import QuerySource
from ...graph import Graph
from ..findings import Examination, Finding
from ..structure import Structure

MANY_DELETED = 0.2
COMPONENT_QUERIES = 200
EXAMPLES = 5


def _examples(graph: Graph, slots: Slots) -> list[object]:
    return list(graph.ids.of(slots[:EXAMPLES]).tolist())


def unreachable(structure: Structure, case: Examination | None) -> Finding | None:
    lost, n = structure.unreachable, int(structure.live.sum())
    if not len(lost):
        return None
    return Finding(
        "unreachable",
        f"{len(lost):,} of {n:,} points cannot be returned by any search, at any effort.",
        {"count": len(lost), "share": len(lost) / n, "examples": _examples(structure.graph, lost)},
        "Relink them with `repair`, or rebuild with more links a point."
        if structure.repairable
        else "Rebuild with more links a point.",
        len(lost) / n,
        f"no search can reach {len(lost):,} of the {n:,} points",
    )


def deletions(structure: Structure, case: Examination | None) -> Finding | None:
    share = structure.deleted / structure.size
    if share < MANY_DELETED:
        return None
    return Finding(
        "deletions",
        f"{share:.0%} of the index is deleted, yet still takes memory and is walked by searches.",
        {"share": share, "deleted": structure.deleted, "recall": case and case.recall},
        "Rebuild from the live points.",
        max(share / 10, 1 - case.recall if case and case.low else 0),
        f"{share:.0%} of the index is deleted",
    )


def duplicates(structure: Structure, case: Examination | None) -> Finding | None:
    """Copies matter only if they do harm: many data sets have some."""
    copies = structure.copies
    if case is None or not structure.has_links or copies.max() < 2:
        return None
    evidence = {"largest_group": int(copies.max()), "copies": int((copies > 1).sum())}
    if not case.graph.is_index:
        short = structure.out_degrees < structure.capacity(case.k)
        if not short.any() or (copies[short] > 1).mean() < max(0.5, (copies > 1).mean()):
            return None
        return Finding(
            "duplicates",
            f"{(copies[short] > 1).mean():.0%} of the short rows belong to duplicated points.",
            {**evidence, "short_rows_of_copies": int((copies[short] > 1).sum())},
            "Keep the edges of length zero, or remove the duplicates first. "
            "`eliminate_zeros`, `nonzero` and `G + G.T` all drop such edges.",
            (1 - case.recall) / 3,
            "the edges between identical points are missing",
        )
    # A group as large as the result can fill the beam with itself.
    crowd = copies > min(case.k, 16)
    found, recalls = case.now.found, case.now.recalls
    wrong = np.arange(case.k) >= np.rint(recalls * case.wanted)[:, None]  # rows are nearest first
    displaced = float((wrong & crowd[found] & (found >= 0)).mean())
    stranded = int(crowd[structure.unreachable].sum())
    trapped = displaced >= max(0.01, (1 - recalls.mean()) / 4)
    if not trapped and not stranded:
        return None
    summary = f"{crowd.sum():,} points are copies, in groups of up to {copies.max():,}."
    if trapped:
        summary += f" They trap searches, and take the place of {displaced:.0%} of true neighbours."
    if stranded:
        summary += f" {stranded:,} of them are unreachable."
    return Finding(
        "duplicates",
        summary,
        {**evidence, "unreachable_copies": stranded, "neighbours_displaced": displaced},
        "Index one copy of each and map the others to it"
        + ("; or let `repair` link the copies outwards." if structure.repairable else "."),
        max(displaced if trapped else 0, stranded / len(copies)),
        f"{crowd.sum():,} points are copies that link mostly to one another",
    )


def short_rows(structure: Structure, case: Examination | None) -> Finding | None:
    if case is None or case.leaked:  # forbidden ids are dropped, which leaves any row short
        return None
    if case.source.oracle is not None:
        wanted = structure.capacity(case.k)[structure.live]
        lengths = structure.out_degrees[structure.live].clip(max=wanted)
        what, advice = "rows", structure.remedy_for_rows("Fill them with `repair`.")
    else:
        wanted, lacking = case.wanted, case.shortfall(case.now)
        lengths = wanted - lacking
        what, advice = "sampled searches", f"Check that a search can reach {case.k} points."
        if case.effort and case.shortfall(case.best).sum() < lacking[: len(case.best.found)].sum():
            advice = f"Raise {case.effort.name}, which finds more."
    if not (short := int((lengths < wanted).sum())):
        return None
    missing = float(np.mean((wanted - lengths) / wanted.clip(min=1)))
    empty = int(((lengths == 0) & (wanted > 0)).sum())
    fewer = f"fewer than {case.k} neighbours"
    fewer += ", though their partition has more" * (case.graph.partition is not None)
    return Finding(
        "short_rows",
        f"{short:,} of {len(lengths):,} {what} hold {fewer}; {empty:,} hold none.",
        {"count": short, "empty": empty, "share": short / len(lengths), "missing_share": missing},
        advice,
        missing,
        f"some {what} hold fewer than {case.k} neighbours",
    )


def extra_neighbors(structure: Structure, case: Examination | None) -> Finding | None:
    """Only most rows count, since a copy can push a point out of its own row and so lengthen it."""
    lists = structure.graph.neighbor_lists
    if lists is None or not (k := lists.recorded_k):
        return None
    degrees = structure.out_degrees[structure.live & (structure.copies == 1)]
    if not len(degrees) or (usual := int(np.median(degrees))) <= k:
        return None
    return Finding(
        "extra_neighbors",
        f"The graph records {k} neighbours a point, besides the point itself, but most of its rows "
        f"hold {usual}. Whatever is computed from it differs from a run that stored {k}.",
        {"recorded": k, "stored": usual, "longer_rows": int((degrees > k).sum())},
        structure.remedy_for_rows(f"`repair(graph, k={k})` keeps the {k} nearest in each row."),
        (usual - k) / usual,
        f"its rows hold {usual} neighbours where {k} are recorded",
    )


def disconnected(structure: Structure, case: Examination | None) -> Finding | None:
    sizes = structure.component_sizes
    partition = None if structure.graph.is_index else structure.graph.partition
    if len(sizes) < 2:
        return None
    joined = sizes[0]
    if partition is not None:  # each is meant to be a part of its own
        pairs = np.column_stack([partition.codes, structure.component_of])[structure.live]
        pairs, counts = np.unique(pairs, axis=0, return_counts=True)
        joined = np.maximum.reduceat(counts, np.unique(pairs[:, 0], return_index=True)[1]).sum()
    if not (apart := float(1 - joined / sizes.sum())):
        return None
    reason = f"the graph falls into {len(sizes):,} parts"
    summary = (
        f"No edge joins the graph's {len(sizes):,} parts. The largest has {sizes[0]:,} points."
    )
    evidence: dict[str, object] = {"components": len(sizes), "sizes": sizes[:EXAMPLES].tolist()}
    if case is None:
        advice = "Pass the `points` to learn whether the parts should be joined."
        return Finding("disconnected", summary, evidence, advice, apart, reason)
    crossing = evidence["true_neighbours_across"] = _share_across(structure, case)
    if crossing or len(structure.unreachable):
        remedy = "add them with `repair`" if structure.repairable else "rebuild with more links"
        advice = f"Edges between the parts are missing, so {remedy}."
        return Finding(
            "disconnected", summary, evidence, advice, apart * max(crossing, 0.5), reason
        )
    if partition is not None:
        return None
    advice = (
        "The data has separate clusters, so there is nothing to repair. No point that was checked "
        "has a true neighbour in another part."
    )
    if not case.graph.is_index:
        advice += " A larger k may join them."
    return Finding("disconnected", summary, evidence, advice, 0.0, reason)


def _share_across(structure: Structure, case: Examination) -> float:
    """Return the share of smaller components' points with a true neighbour in another one."""
    component, graph = structure.component_of, case.graph
    source = QuerySource(graph, case.k, None, case.source.n_threads)
    slots = graph.slots_at(np.arange(len(graph)))
    outlying = np.flatnonzero(component[slots] != np.bincount(component[slots]).argmax())
    if not len(outlying):
        return 0.0
    rows = source.rows(case.rng.permutation(outlying)[:COMPONENT_QUERIES])
    misses, missed, _ = source.judge.misses(
        rows, *source.nearest(rows.queries, source.judge.radii(rows))
    )
    across = component[missed] != component[rows.queries.slots][:, None]
    return float((across & (np.arange(case.k) < misses[:, None])).any(axis=1).mean())


CAUSES = (unreachable, deletions, duplicates, short_rows, extra_neighbors, disconnected)
