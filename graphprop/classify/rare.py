"""Chooses the rare classes that every query is compared with, as a walk may pass them by."""

import numpy as np

from .._core.typing import Array, Slots

# Half of the 2 points that a class may lose, as validation sets are only samples.
TOLERATED_LOSS = 0.01
# A class is rare below this share of the class that a typical point is in.
RARE_SHARE = 0.2
# Up to this many rare vertices are too few to prove a walk on, and cheap to compare with.
ALWAYS_WATCHED = 512
# With fewer vertices than this, a class that shows no loss may still lose 2 points (rule of three).
FEWEST_TO_JUDGE = 150
# Beyond this many, a wider beam is likely to cost less.
MOST_WATCHED = 4096


class RareClasses:
    """Sizes are counted in vertices, so repeating a class's rows does not make it common."""

    def __init__(self, vertices: Slots, labels: Array) -> None:
        """Take each training row's vertex and label."""
        n_classes = int(labels.max()) + 1
        pairs = np.unique(vertices * n_classes + labels)
        self.members, self.labels = np.divmod(pairs, n_classes)
        self.sizes = np.bincount(self.labels)
        self.rare = self.sizes <= min(RARE_SHARE * np.median(self.sizes[self.labels]), MOST_WATCHED)
        self.watched = self.rare & (self.sizes[self.rare].sum() <= ALWAYS_WATCHED)

    def vertices(self) -> Array:
        return np.unique(self.members[self.watched[self.labels]]).astype(np.int32)

    def watch_losers(self, labels: Array, losses: Array) -> bool:
        """Also watch the rare classes that lose recall in validation. Return whether any is new."""
        lost, tried = (np.bincount(labels, one, len(self.sizes)) for one in (losses, None))
        unwatched = self.rare & ~self.watched
        # Small classes may each hide a loss. All together they show it, diluted by the sound ones.
        small = unwatched & (self.sizes < FEWEST_TO_JUDGE)
        suspect = small & (lost[small].sum() > TOLERATED_LOSS / 4 * tried[small].sum())
        together = lost[unwatched].sum() > TOLERATED_LOSS * tried[unwatched].sum()
        losers = np.flatnonzero(unwatched & (suspect | together | (lost > TOLERATED_LOSS * tried)))
        losers = losers[np.argsort(self.sizes[losers], kind="stable")]
        room = MOST_WATCHED - self.sizes[self.watched].sum()
        losers = losers[self.sizes[losers].cumsum() <= room]
        self.watched[losers] = True
        return len(losers) > 0
