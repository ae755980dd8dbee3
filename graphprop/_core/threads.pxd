from cpython.ref cimport PyObject


cdef extern from "Python.h" nogil:
    # Reads a tuple without the GIL. The tuple keeps the item alive.
    PyObject* borrow "PyTuple_GET_ITEM"(tuple items, Py_ssize_t index)


cdef class Task:
    cdef int run(self, Py_ssize_t item, int thread) except -1 nogil


cdef int run_all(Task task, Py_ssize_t count, int n_threads) except -1
