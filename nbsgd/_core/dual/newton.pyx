"""Newton steps on the coefficients that lie between their bounds.

Where the kernel matrix of those few rows is nearly singular, as for a linear kernel
or a large C, pairwise steps zigzag for millions of steps. A Newton step goes straight
to the optimum of their face of the box, or along a flat direction to its edge.
"""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from ..base.memory cimport Buffer


@cython.final
cdef class NewtonStep:
    """`resize`, set `kernel`, `slope`, `low`, `high`; `maximise`; read `change`."""

    def __cinit__(self):
        self.storage = Buffer()

    cdef int resize(self, Py_ssize_t size) except -1 nogil:
        self.size = size
        self.kernel = <double*>self.storage.reserve(
            (2 * size + 6) * size * sizeof(double)
        )
        self.inverse = self.kernel + size * size
        self.slope = self.inverse + size * size
        self.low, self.high = self.slope + size, self.slope + 2 * size
        self.change, self.direction = self.slope + 3 * size, self.slope + 4 * size
        self.scratch = self.slope + 5 * size
        return 0

    cdef double maximise(self, double ridge, bint has_intercept) noexcept nogil:
        """Step, fixing each coefficient that hits a bound. Return the dual's gain.

        The ridge changes only the direction. The line search is exact, so the dual
        never falls.
        """
        cdef Py_ssize_t i, blocker, _step, size = self.size
        cdef double slope, curvature, length, distance, gain = 0
        memset(self.change, 0, size * sizeof(double))
        self.invert(ridge)
        for _step in range(size):
            self.find_direction(has_intercept)
            multiply(self.kernel, self.direction, size, self.scratch)
            slope = dot(self.direction, self.slope, size)
            curvature = dot(self.direction, self.scratch, size)
            if not 0 < slope < INFINITY:
                break
            length, blocker = slope / curvature if curvature > 0 else INFINITY, -1
            for i in range(size):
                distance = self.high[i] if self.direction[i] > 0 else self.low[i]
                distance = abs(distance - self.change[i])
                if distance < length * abs(self.direction[i]):
                    length, blocker = distance / abs(self.direction[i]), i
            add(length, self.direction, size, self.change)
            add(-length, self.scratch, size, self.slope)
            gain += length * (slope - length * curvature / 2)
            if blocker < 0:
                break
            i = blocker
            self.change[i] = self.high[i] if self.direction[i] > 0 else self.low[i]
            self.eliminate(blocker)
        return gain

    cdef void invert(self, double ridge) noexcept nogil:
        """Invert `kernel + ridge` by bordering, skipping rows of too small a pivot."""
        cdef Py_ssize_t i, j, size = self.size
        cdef double* solved = self.scratch
        cdef double pivot
        memset(self.inverse, 0, size * size * sizeof(double))
        for j in range(size):
            for i in range(j):
                solved[i] = dot(self.inverse + i * size, self.kernel + j * size, j)
            pivot = self.kernel[j * size + j] + ridge
            pivot -= dot(solved, self.kernel + j * size, j)
            if pivot > ridge / 2:
                solved[j] = -1
                for i in range(j + 1):
                    add(solved[i] / pivot, solved, j + 1, self.inverse + i * size)

    cdef void eliminate(self, Py_ssize_t pivot) noexcept nogil:
        """Make the inverse that of the other rows, with zeros for this one."""
        cdef Py_ssize_t i, size = self.size
        cdef double* row = self.scratch
        memcpy(row, self.inverse + pivot * size, size * sizeof(double))
        for i in range(size):
            add(-row[i] / row[pivot], row, size, self.inverse + i * size)
            self.inverse[i * size + pivot] = 0
        memset(self.inverse + pivot * size, 0, size * sizeof(double))

    cdef void find_direction(self, bint has_intercept) noexcept nogil:
        """Find the Newton direction, whose entries sum to zero if `has_intercept`."""
        cdef Py_ssize_t i, n_moving = 0, size = self.size
        cdef double excess
        multiply(self.inverse, self.slope, size, self.direction)
        if not has_intercept:
            return
        for i in range(size):
            self.scratch[i] = total(self.inverse + i * size, size)
            n_moving += self.inverse[i * size + i] != 0
        excess = total(self.direction, size) / total(self.scratch, size)
        add(-excess, self.scratch, size, self.direction)
        # Once more without the inverse, whose rounding errors are large.
        excess = total(self.direction, size) / n_moving
        for i in range(size):
            if self.inverse[i * size + i] != 0:
                self.direction[i] -= excess


cdef inline double total(const double* values, Py_ssize_t size) noexcept nogil:
    cdef double result = 0
    cdef Py_ssize_t i
    for i in range(size):
        result += values[i]
    return result


cdef inline void add(
    double factor, const double* values, Py_ssize_t size, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        out[i] += factor * values[i]


cdef inline void multiply(
    const double* matrix, const double* vector, Py_ssize_t size, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        out[i] = dot(matrix + i * size, vector, size)
