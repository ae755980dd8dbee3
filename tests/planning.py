"""Overrules the classifier's planning."""

from graphprop.classify import compile, strategy
from graphprop.planning.costs import scan_nanoseconds


def prefer_walks(patch, above=strategy.SMALL_DATA):
    """At the sizes that tests can afford, `fit` would rightly prefer exact search."""
    patch.setattr(strategy, "SMALL_DATA", above)
    patch.setattr(strategy, "TREE_NANOSECONDS", 0)
    for module in (compile, strategy):  # a scan costs what it would on far more rows
        patch.setattr(module, "scan_nanoseconds", lambda space, _: scan_nanoseconds(space, 500_000))
