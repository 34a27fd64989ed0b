cimport cython

from ..base.memory cimport Buffer


@cython.final
cdef class NewtonStep:
    cdef Buffer storage
    cdef Py_ssize_t size
    cdef double* kernel  # size x size
    cdef double* slope
    cdef double* low  # the least and the greatest change of each coefficient
    cdef double* high
    cdef double* change
    cdef double* inverse
    cdef double* direction
    cdef double* scratch

    cdef int resize(self, Py_ssize_t size) except -1 nogil
    cdef double maximise(self, double ridge, bint has_intercept) noexcept nogil
    cdef void invert(self, double ridge) noexcept nogil
    cdef void eliminate(self, Py_ssize_t pivot) noexcept nogil
    cdef void find_direction(self, bint has_intercept) noexcept nogil


cdef inline double dot(
    const double* first, const double* second, Py_ssize_t size
) noexcept nogil:
    """A dot product in four interleaved sums, which compilers can vectorise."""
    cdef double[4] sums = [0, 0, 0, 0]
    cdef Py_ssize_t k, lane
    for k in range(size // 4):
        for lane in range(4):
            sums[lane] += first[4 * k + lane] * second[4 * k + lane]
    for k in range(size - size % 4, size):
        sums[0] += first[k] * second[k]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])
