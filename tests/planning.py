"""Overrules the classifier's planning."""

import numpy as np

from graphprop.classify import compile, strategy


def prefer_walks(patch, above=strategy.SMALL_DATA):
    """At the sizes that tests can afford, `fit` would rightly prefer exact search."""
    patch.setattr(strategy, "SMALL_DATA", above)
    patch.setattr(strategy, "TREE_NANOSECONDS", 0)
    for module in (compile, strategy):
        patch.setattr(module, "scan_nanoseconds", lambda space, n_rows: np.inf)
