cimport cython


cdef enum:
    TOP_K_CAPACITY = 3072  # three times the most that may be wanted


cdef struct Weighted:
    double position
    double weight


cdef double weighted_quantile(
    Weighted* points, Py_ssize_t count, double needed
) noexcept nogil


@cython.final
cdef class TopK:
    cdef Py_ssize_t size, wanted
    cdef double threshold  # that a score must exceed
    cdef double[TOP_K_CAPACITY] scores
    cdef Py_ssize_t[TOP_K_CAPACITY] indices

    cdef void start(self, Py_ssize_t wanted) noexcept nogil
    cdef void cut(self) noexcept nogil

    cdef inline void offer(
        self, double score, Py_ssize_t index, bint is_eligible
    ) noexcept nogil:
        cdef Py_ssize_t size = self.size
        self.scores[size], self.indices[size] = score, index
        self.size = size + (is_eligible & (score > self.threshold))
        if self.size == 3 * self.wanted:
            self.cut()
