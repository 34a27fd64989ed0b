"""Memory that can grow without the GIL."""

cimport cython
from libc.stdlib cimport realloc
from libc.string cimport memcpy, memset

from ..simd.routines cimport SIMD_LINE


cdef extern from * nogil:
    """
    #ifdef _WIN32
    #include <malloc.h>
    #define allocate_aligned _aligned_malloc
    #define free_aligned _aligned_free
    #else
    #include <stdlib.h>
    static void *allocate_aligned(size_t n_bytes, size_t alignment) {
        void *data;
        return posix_memalign(&data, alignment, n_bytes) ? NULL : data;
    }
    #define free_aligned free
    #endif
    """
    void* allocate_aligned(size_t n_bytes, size_t alignment)
    void free_aligned(void* data)


@cython.final
cdef class Buffer:
    """Bytes aligned to a cache line."""

    def __dealloc__(self):
        free_aligned(self.data)

    cdef void* grow(self, Py_ssize_t n_bytes) except NULL nogil:
        n_bytes = max(n_bytes, self.n_bytes + self.n_bytes // 2, <Py_ssize_t>SIMD_LINE)
        cdef void* grown = allocate_aligned(n_bytes, SIMD_LINE)
        if grown == NULL:
            out_of_memory(n_bytes)
        if self.data != NULL:
            memcpy(grown, self.data, self.n_bytes)
        memset(<char*>grown + self.n_bytes, 0, n_bytes - self.n_bytes)
        free_aligned(self.data)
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
