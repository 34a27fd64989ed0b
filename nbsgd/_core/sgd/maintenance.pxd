from .expansion cimport Expansion
from ..base.memory cimport Buffer


cdef class Maintenance:
    cdef readonly Expansion expansion
    cdef Buffer scratch

    # Do a piece of any work that must precede the next step or `shrink`, and return
    # its cost in multiply-adds: 0 when there is none left.
    cdef Py_ssize_t prepare(self) except -1 nogil
    # Take the victim out of the expansion, and return the cost.
    cdef Py_ssize_t shrink(self, Py_ssize_t victim) except -1 nogil
