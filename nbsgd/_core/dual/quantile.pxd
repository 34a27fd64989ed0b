cimport cython


cdef enum:
    SHORTLIST_ROOM = 3072  # three times the most that may be wanted


cdef struct Weighted:
    double position
    double weight


cdef double weighted_quantile(
    Weighted* points, Py_ssize_t count, double needed
) noexcept nogil


@cython.final
cdef class Shortlist:
    cdef Py_ssize_t size, wanted
    cdef double threshold  # that a merit must exceed
    cdef double[SHORTLIST_ROOM] merits
    cdef Py_ssize_t[SHORTLIST_ROOM] places

    cdef void start(self, Py_ssize_t wanted) noexcept nogil
    cdef void cut(self) noexcept nogil

    cdef inline void offer(
        self, double merit, Py_ssize_t place, bint is_eligible
    ) noexcept nogil:
        cdef Py_ssize_t size = self.size
        self.merits[size], self.places[size] = merit, place
        self.size = size + (is_eligible & (merit > self.threshold))
        if self.size == 3 * self.wanted:
            self.cut()
