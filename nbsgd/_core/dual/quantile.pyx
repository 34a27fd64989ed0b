"""Quantiles, and the highest few of many values, in linear time."""

cimport cython
from libc.math cimport INFINITY


@cython.final
cdef class TopK:
    """`start`, `offer` each candidate, `cut`, and read the first `size` entries.

    Offers are only appended, with no branch to mispredict. A full list is cut back.
    """

    cdef void start(self, Py_ssize_t wanted) noexcept nogil:
        self.size, self.wanted, self.threshold = 0, wanted, -INFINITY

    cdef void cut(self) noexcept nogil:
        """Keep the best, and among equals the first. Their order stays."""
        cdef Weighted[TOP_K_CAPACITY] points
        cdef Py_ssize_t i, kept = 0, n_ties = self.wanted
        cdef double score
        if self.size <= self.wanted:
            return
        for i in range(self.size):
            points[i] = Weighted(-self.scores[i], 1)
        self.threshold = -weighted_quantile(points, self.size, self.wanted)
        for i in range(self.size):
            n_ties -= self.scores[i] > self.threshold
        for i in range(self.size):
            score = self.scores[i]
            self.scores[kept], self.indices[kept] = score, self.indices[i]
            n_ties -= score == self.threshold
            kept += (score > self.threshold) | (score == self.threshold) & (n_ties >= 0)
        self.size = kept


cdef double weighted_quantile(
    Weighted* points, Py_ssize_t count, double needed
) noexcept nogil:
    """The first position at which the weights add up to `needed`, by quickselect."""
    cdef double pivot, below, equal
    cdef Py_ssize_t n_below, n_equal
    cdef size_t state = 1
    if needed <= 0:
        return -INFINITY
    while count > 0:
        # Scattered pivots keep the time linear on ordered rows.
        state = state * 6364136223846793005ULL + 1
        pivot = points[(state >> 16) % <size_t>count].position
        n_below = partition(points, count, pivot, False, &below)
        if below >= needed:
            count = n_below
            continue
        n_equal = partition(points + n_below, count - n_below, pivot, True, &equal)
        needed -= below + equal
        if needed <= 0:
            return pivot
        points += n_below + n_equal
        count -= n_below + n_equal
    return INFINITY


cdef inline Py_ssize_t partition(
    Weighted* points, Py_ssize_t count, double pivot, bint equal, double* weight
) noexcept nogil:
    """Move the points below (or equal to) `pivot` to the front, without branching."""
    cdef Py_ssize_t i, front = 0
    cdef double total = 0
    cdef Weighted point
    cdef bint taken
    for i in range(count):
        point = points[i]
        taken = point.position == pivot if equal else point.position < pivot
        points[i] = points[front]
        points[front] = point
        front += taken
        total += taken * point.weight
    weight[0] = total
    return front
