"""The heterogeneous value difference metric of Wilson and Martinez (1997)."""

import numpy as np

from graphprop.errors import InputError

from libc.math cimport isinf, isnan, sqrt
from libc.stdint cimport int64_t

from .space cimport Queries, Space


cdef class HvdmSpace(Space):
    """Encoded rows: a numeric column is divided by 4 standard deviations, and NaN is missing.

    Where `categorical` is set, a value is the row of `profiles` that holds its category's
    class probabilities.
    """

    cdef readonly object points
    cdef const double[:, ::1] rows, profiles
    cdef const unsigned char[::1] categorical

    def __init__(self, points, categorical, profiles):
        cdef Py_ssize_t row
        self.rows = self.points = np.ascontiguousarray(points, np.float64)
        self.profiles = np.ascontiguousarray(profiles, np.float64)
        self.categorical = np.ascontiguousarray(categorical, np.uint8)
        super().__init__(self.rows.shape[0], self.rows.shape[1], True)
        if self.categorical.shape[0] != self.dim:
            raise InputError(f"rows have {self.dim} columns, not {self.categorical.shape[0]}")
        for row in range(self.size):
            self.prepare(<double*>&self.rows[row, 0], row)

    def vectors(self, slots):
        return self.points[slots]

    cdef int prepare(self, double* vector, Py_ssize_t row) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(self.dim):
            if isinf(vector[i]) or (
                self.categorical[i] and (vector[i] < 0 or vector[i] >= self.profiles.shape[0])
            ):
                with gil:
                    raise InputError(f"row {row} holds infinity, or a category out of range")
        return 0

    cdef int distances(self, Queries queries, Py_ssize_t query, const int64_t* slots,
                       Py_ssize_t count, double* out) except -1 nogil:
        cdef const double* vector = queries.vector(query)
        cdef Py_ssize_t i, column, label
        cdef double total, gap, value
        for i in range(count):
            total = 0
            for column in range(self.dim):
                value = self.rows[slots[i], column]
                gap = vector[column] - value
                if isnan(gap):
                    total += 1
                elif not self.categorical[column]:
                    total += gap * gap
                elif gap != 0:
                    for label in range(self.profiles.shape[1]):
                        gap = (self.profiles[<Py_ssize_t>vector[column], label]
                               - self.profiles[<Py_ssize_t>value, label])
                        total += gap * gap
            out[i] = min(sqrt(total), 1e300)
        return 0
