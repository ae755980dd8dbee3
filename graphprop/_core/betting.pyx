"""Confidence bounds on a mean of values in [0, 1] that hold at any stopping time.

A gambler bets that each value will exceed a supposed mean. If that mean is the true one, the
game is fair, so the wealth ever reaches 1 / risk with probability at most `risk` (Ville's
inequality). Means that made the gambler that rich are ruled out. The method is that of
Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting"; the
gambler here splits the wealth over a ladder of fixed stakes.
"""

cdef enum:
    STAKES = 16
    ROUNDS_BETWEEN_CAPS = 16


cdef bint ruled_out(const double[::1] values, double mean, double population,
                    double risk) noexcept nogil:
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
                return True
        gain = values[i] / expected - 1
        for j in range(STAKES):
            wealth[j] *= 1 + stakes[j] * gain
        if i % ROUNDS_BETWEEN_CAPS == 0:
            for j in range(STAKES):  # this keeps wealth finite and normal, and can only lower it
                wealth[j] = 0 if wealth[j] < 1e-200 else min(wealth[j], 1e200)
    for j in range(STAKES):
        total += wealth[j]
    return total * risk >= shares


def lower_bound(const double[::1] values, double risk, double population=0):
    """Return a bound that the mean is ever below with probability at most `risk`.

    `values` are in the order drawn: without replacement from `population` values, or
    independently if that is 0.
    """
    cdef double low = 0, high = 1, middle
    with nogil:
        while high - low > 1e-6:
            middle = (low + high) / 2
            if ruled_out(values, middle, population, risk):
                low = middle
            else:
                high = middle
    return low
