"""Turns neighbours into classes, as scikit-learn's `KNeighborsClassifier` does."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from .points.space cimport address


cdef class Ballot:
    """`labels` gives each training row's class, below `n_classes`."""

    cdef readonly object labels
    cdef readonly Py_ssize_t n_classes
    cdef const int32_t[::1] label_view

    def __init__(self, labels, Py_ssize_t n_classes):
        if not 0 <= labels.min() <= labels.max() < n_classes:
            raise ValueError("a label is out of range")
        self.label_view, self.labels, self.n_classes = labels, labels, n_classes

    def __reduce__(self):
        return Ballot, (self.labels, self.n_classes)

    def count(self, rows, distances, bint weighted, bint shares):
        """Return each query's winning class, the lowest of any tie; or every class's share."""
        cdef Py_ssize_t count = rows.shape[0], k = rows.shape[1], query, i
        rows = np.ascontiguousarray(rows, np.int64)
        distances = np.ascontiguousarray(distances, np.float64)
        if distances.shape != rows.shape or k == 0:
            raise ValueError("need a distance for each row")
        tallies = np.zeros((count if shares else 1, self.n_classes))
        winners = np.empty(count, np.int64)
        cdef const int64_t* row = <const int64_t*>address(rows)
        cdef const double* distance = <const double*>address(distances)
        cdef double* tally = <double*>address(tallies)
        cdef int64_t* winner = <int64_t*>address(winners)
        with nogil:
            for query in range(count):
                winner[query] = self.tally_one(row + query * k, distance + query * k, k,
                                               weighted, tally)
                if shares:
                    tally += self.n_classes
                else:
                    for i in range(k):
                        tally[self.label_view[row[query * k + i]]] = 0
        return tallies / tallies.sum(axis=1, keepdims=True) if shares else winners

    cdef int64_t tally_one(self, const int64_t* rows, const double* distances, Py_ssize_t k,
                           bint weighted, double* tally) except -1 nogil:
        cdef Py_ssize_t i
        cdef int32_t label, best = 0
        cdef double nearest = distances[0]
        for i in range(k):
            if not 0 <= rows[i] < self.label_view.shape[0]:
                with gil:
                    raise ValueError(f"training row {rows[i]} is out of range")
            nearest = min(nearest, distances[i])
        for i in range(k):
            label = self.label_view[rows[i]]
            if not weighted:
                tally[label] += 1
            elif nearest > 0:
                tally[label] += nearest / distances[i]
            elif distances[i] <= 0:  # neighbours at distance zero take the whole vote
                tally[label] += 1
            if tally[label] > tally[best] or (tally[label] == tally[best] and label < best):
                best = label
        return best
