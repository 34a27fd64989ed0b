cimport cython

from ..base.memory cimport Buffer


cdef struct Entrant:
    double strength
    Py_ssize_t birth, slot


@cython.final
cdef class Tournament:
    cdef Buffer nodes
    cdef Py_ssize_t n_leaves, pending

    cdef int reset(self, Py_ssize_t n_slots) except -1 nogil
    cdef void enter(
        self, Py_ssize_t slot, double strength, Py_ssize_t birth
    ) noexcept nogil
    cdef void replay(self) noexcept nogil
    cdef void withdraw(self, Py_ssize_t slot) noexcept nogil
    cdef Py_ssize_t weakest(self) noexcept nogil
