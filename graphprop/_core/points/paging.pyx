"""Tells the kernel which rows of a memory-mapped array are about to be read.

Left to guess, it reads far around each scattered row, and then stops reading ahead for a scan.
"""

import mmap

import numpy as np

from libc.stdint cimport int64_t
from posix.mman cimport POSIX_MADV_RANDOM, POSIX_MADV_WILLNEED, posix_madvise

from .space cimport address

#: An array on disk that is larger than this is not expected to fit in memory.
LARGE_BYTES = 256 * 2**20

cdef size_t PAGE = mmap.PAGESIZE
cdef size_t LONGEST_REQUEST = 128 * 1024  # Linux cuts a request down to the device's read-ahead


def is_mapped(array):
    """Tell whether an array views a memory map."""
    while isinstance(array, (np.ndarray, memoryview)):
        array = array.obj if isinstance(array, memoryview) else array.base
    return isinstance(array, mmap.mmap)


def fetch_rows(points, rows):
    """Start reading these rows' pages, and no others. Advice cannot fault, whatever the rows."""
    cdef const int64_t[::1] wanted = np.ascontiguousarray(rows, np.int64)
    cdef size_t data = <size_t>address(points), length = points.shape[1] * points.itemsize
    cdef size_t start = 0, stop = 0, row
    cdef Py_ssize_t stride = points.strides[0], i
    with nogil:
        for i in range(wanted.shape[0]):
            row = data + stride * wanted[i]
            if not start <= row <= stop + PAGE:
                fetch(start, stop)
                start = stop = row // PAGE * PAGE
            stop = max(stop, row + length)
        fetch(start, stop)


cdef void fetch(size_t start, size_t stop) noexcept nogil:
    while start < stop:
        posix_madvise(<void*>start, min(stop - start, LONGEST_REQUEST), POSIX_MADV_WILLNEED)
        start += LONGEST_REQUEST


def expect_scattered_reads(content):
    """Make each later touch of a contiguous, mapped array read one page only."""
    cdef size_t data = <size_t>address(content), start = data // PAGE * PAGE
    posix_madvise(<void*>start, data - start + content.nbytes, POSIX_MADV_RANDOM)
