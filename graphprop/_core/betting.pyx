"""Confidence bounds on a mean of values in [0, 1] that hold at any stopping time.

A gambler bets that each value will exceed a supposed mean. If that mean is the true one, the
game is fair, so the wealth ever reaches 1 / risk with probability at most `risk` (Ville's
inequality). Means that made the gambler that rich are ruled out. The method is that of
Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting"; the
gambler here splits the wealth over a ladder of fixed stakes.
"""

from libc.math cimport INFINITY, isfinite, log, sqrt

cdef enum:
    STAKES = 16
    ROUNDS_BETWEEN_CAPS = 16
    STEPS = 1 << 20  # a bound is a whole number of steps from 0 to 1
    MOST_GUESSES = 12  # then bisection takes over, which cannot be slow


cdef double evidence(const double[::1] values, double mean, double population) noexcept nogil:
    """Return the root of the logarithm of the wealth, which is nearly linear in the mean."""
    cdef double stakes[STAKES]
    cdef double wealth[STAKES]
    cdef double seen = 0, total = 0, shares = 0, expected = mean, gain
    cdef Py_ssize_t i, j
    for j in range(STAKES):
        stakes[j] = 0.98 * 0.6 ** j
        wealth[j] = 1.0 / (j + 1)  # bold stakes decide small samples, so they get more
        shares += wealth[j]
    for i in range(values.shape[0]):
        if population:  # without replacement, the rest must make up the supposed mean
            expected = (population * mean - seen) / (population - i)
            seen += values[i]
            if expected <= 0:
                return INFINITY
        gain = values[i] / expected - 1
        for j in range(STAKES):
            wealth[j] *= 1 + stakes[j] * gain
        if i % ROUNDS_BETWEEN_CAPS == 0:
            for j in range(STAKES):  # this keeps wealth finite and normal, and can only lower it
                wealth[j] = 0 if wealth[j] < 1e-200 else min(wealth[j], 1e200)
    for j in range(STAKES):
        total += wealth[j]
    return sqrt(log(max(total / shares, 1.0)))


def lower_bound(const double[::1] values, double risk, double population=0):
    """Return a bound that the mean is ever below with probability at most `risk`.

    `values` are in the order drawn: without replacement from `population` values, or
    independently if that is 0.
    """
    cdef int low = 0, high = STEPS, at, guesses = 0
    cdef double needed = sqrt(-log(risk)), before = 0, earlier = 0, now, guess
    cdef Py_ssize_t i
    with nogil:
        for i in range(values.shape[0]):  # at the values' own mean there is hardly any evidence
            before += values[i]
        before *= <double>STEPS / max(values.shape[0], 1)
        guess = before / (1 + needed / sqrt(values.shape[0] + 1) / 2)
        while high - low > 1:  # the evidence falls as the mean rises, so secants find the bound
            at = (low + high) // 2
            if low <= guess <= high and guesses < MOST_GUESSES:
                at, guesses = min(max(<int>guess, low + 1), high - 1), guesses + 1
            now = evidence(values, <double>at / STEPS, population)
            low, high = (at, high) if now >= needed else (low, at)
            guess = -1
            if isfinite(now):
                guess = at + (needed - now) * (at - before) / (now - earlier)
                before, earlier = at, now
    return <double>low / STEPS
