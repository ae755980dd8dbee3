"""Chooses the kernels' instruction set at run time."""

import os

from graphprop.errors import InputError


cdef extern from "kernels/levels.h":
    const gp_kernels** gp_levels
    enum: GP_LEVELS "(sizeof gp_levels / sizeof *gp_levels)"


cdef const gp_kernels* current
cdef dict runnable = {
    gp_levels[i].name.decode(): i for i in range(GP_LEVELS) if gp_levels[i].runs_here()
}


cdef const gp_kernels* kernels() noexcept nogil:
    return current


def levels():
    """Return the levels that this processor runs, fastest last."""
    return tuple(runnable)


def level():
    """Return the level in use."""
    return current.name.decode()


def set_level(name):
    """Use the kernels of one level from now on."""
    global current
    if name not in levels():
        raise InputError(f"SIMD level {name!r} does not run here; choose from {levels()}")
    current = gp_levels[runnable[name]]


set_level(os.environ.get("GRAPHPROP_SIMD") or max(runnable, key=runnable.get))
