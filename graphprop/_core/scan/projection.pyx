"""Matrix products on the core's own kernel and threads.

Unlike BLAS they follow `n_jobs`, leave no idle threads spinning against the scan's, and never
let a row's result depend on the other rows.
"""

import numpy as np

from libc.math cimport sqrt

from ..kernels.simd cimport GP_F64, GP_INNER_PRODUCT, GP_PANEL, gp_exact_fn, kernels, round_up
from ..threads cimport Task, run_all

cdef enum:
    BLOCK_ROWS = 48  # eight tiles, which stay in the cache while each panel passes


def to_panels(matrix):
    """Return a (dim, columns) matrix as float32 panels of shape (dim, 16), padded with zeros."""
    dim, columns = matrix.shape
    padded = np.zeros((dim, round_up(columns, GP_PANEL)), np.float32)
    padded[:, :columns] = matrix
    return np.ascontiguousarray(padded.reshape(dim, -1, GP_PANEL).transpose(1, 0, 2))


cdef class Product(Task):
    cdef const float[:, ::1] rows
    cdef const float[:, :, ::1] panels
    cdef float[:, ::1] out

    cdef int run(self, Py_ssize_t item, int thread) except -1 nogil:
        cdef Py_ssize_t start = item * BLOCK_ROWS, dim = self.rows.shape[1]
        cdef Py_ssize_t count = min(<Py_ssize_t>BLOCK_ROWS, self.rows.shape[0] - start)
        kernels().project(&self.rows[start, 0], count, dim, dim, &self.panels[0, 0, 0],
                          self.out.shape[1], &self.out[start, 0], self.out.shape[1])
        return 0


def multiply(rows, matrix, int n_threads):
    """Return `rows @ matrix` in float32."""
    cdef Product task = Product()
    if rows.shape[1] != matrix.shape[0]:
        raise ValueError(f"cannot multiply shapes {rows.shape} and {matrix.shape}")
    task.rows, task.panels = np.ascontiguousarray(rows, np.float32), to_panels(matrix)
    task.out = out = np.empty((len(rows), GP_PANEL * task.panels.shape[0]), np.float32)
    run_all(task, round_up(len(rows), BLOCK_ROWS) // BLOCK_ROWS, n_threads)
    return out[:, :matrix.shape[1]]


def orthonormal(matrix):
    """Return the columns after Gram-Schmidt, in float64. A dependent column becomes zero."""
    cdef double[:, ::1] axes = np.array(matrix.T, np.float64, order="C")
    cdef gp_exact_fn minus_dot = kernels().exact[GP_INNER_PRODUCT][GP_F64]
    cdef Py_ssize_t dim = axes.shape[1], i, j, coordinate
    cdef double before, after, weight
    cdef double* axis
    with nogil:
        for i in range(axes.shape[0]):
            axis = &axes[i, 0]
            before = -minus_dot(axis, axis, dim)
            for j in range(i):
                weight = minus_dot(axis, &axes[j, 0], dim)
                for coordinate in range(dim):
                    axis[coordinate] += weight * axes[j, coordinate]
            after = -minus_dot(axis, axis, dim)
            # What is left of a column must be far above the rounding of what was removed.
            weight = 1 / sqrt(after) if after > 1e-12 * before else 0
            for coordinate in range(dim):
                axis[coordinate] = axis[coordinate] * weight if weight else 0
    return np.asarray(axes).T
