cimport cython


cdef extern from "Python.h":
    # A borrowed item of a list, for loops that do not hold the GIL.
    void* item "PyList_GET_ITEM"(list items, Py_ssize_t i) noexcept nogil
    void fetch_ahead "__builtin_prefetch"(const void* address) noexcept nogil


cdef inline void fetch_range(const void* address, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(n_bytes // 64 + 1):
        fetch_ahead(<const char*>address + 64 * line)


@cython.final
cdef class Buffer:
    cdef void* data
    cdef Py_ssize_t n_bytes

    cdef inline void* reserve(self, Py_ssize_t n_bytes) except NULL nogil:
        """Hold at least `n_bytes`. What was there stays, and the rest is zero."""
        if n_bytes <= self.n_bytes and self.data != NULL:
            return self.data
        return self.grow(n_bytes)

    cdef void* grow(self, Py_ssize_t n_bytes) except NULL nogil
    cdef void* zeroed(self, Py_ssize_t n_bytes) except NULL nogil


cdef void* resize(void* data, Py_ssize_t n_bytes) except NULL nogil
