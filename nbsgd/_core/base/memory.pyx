"""Memory that can grow without the GIL."""

cimport cython
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset
from posix.stdlib cimport posix_memalign

from ..simd.routines cimport SIMD_LINE


@cython.final
cdef class Buffer:
    """Bytes aligned to a cache line."""

    def __dealloc__(self):
        free(self.data)

    cdef void* grow(self, Py_ssize_t n_bytes) except NULL nogil:
        cdef void* grown = NULL
        n_bytes = max(n_bytes, self.n_bytes + self.n_bytes // 2, <Py_ssize_t>SIMD_LINE)
        if posix_memalign(&grown, SIMD_LINE, n_bytes) != 0:
            out_of_memory(n_bytes)
        if self.data != NULL:
            memcpy(grown, self.data, self.n_bytes)
        memset(<char*>grown + self.n_bytes, 0, n_bytes - self.n_bytes)
        free(self.data)
        self.data, self.n_bytes = grown, n_bytes
        return grown

    cdef void* zeroed(self, Py_ssize_t n_bytes) except NULL nogil:
        """Hold at least `n_bytes`, and set that many to zero."""
        return memset(self.reserve(n_bytes), 0, n_bytes)


cdef void* resize(void* data, Py_ssize_t n_bytes) except NULL nogil:
    """`realloc` that raises, leaving `data` as it was."""
    cdef void* resized = realloc(data, max(n_bytes, 1))
    if resized == NULL:
        out_of_memory(n_bytes)
    return resized


cdef int out_of_memory(Py_ssize_t n_bytes) except -1 with gil:
    raise MemoryError(f"Could not allocate {n_bytes:,} bytes.")
