"""H = (K + ridge I)^-1 for a changing set of vectors, at O(size^2) a change.

With d = H k, u = [d, -1] and pivot s = k(x, x) + ridge - k.d, a new vector makes
H' = pad(H) + u u' / s. With h = H'[:, p], deleting vector p makes H' - h h' / h_p.
A swap is both, as one rank-2 sweep. Unlike Woodbury's formula for it, this stays
accurate when vectors repeat.
"""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memcpy, memmove, memset

from .losses cimport dot
from ..base.memory cimport Buffer
from ..simd.routines cimport Tile, padded, routines


@cython.final
cdef class Inverse:
    """Entries outside size x size are zero. `terms` has the two rows u and h."""

    def __cinit__(self):
        self.routines = routines(False)
        self.matrix, self.terms = Buffer(), Buffer()

    cdef void clear(self) noexcept nogil:
        if self.size:
            memset(self.matrix.data, 0, self.size * self.stride * sizeof(double))
        self.size = 0

    cdef double* row(self, Py_ssize_t i) noexcept nogil:
        return <double*>self.matrix.data + i * self.stride

    cdef double* solve(self, const double* k, double diagonal) except NULL nogil:
        """Return H k, and get ready to add the vector with these kernel values."""
        self.reserve(self.size + 1)
        cdef double* u = <double*>self.terms.zeroed(self.stride * sizeof(double))
        self.routines.reduce(
            Tile(self.matrix.data, self.stride), self.size, padded(self.size),
            Tile(<void*>k, 0), 1, u,
        )
        self.pivot = diagonal + self.ridge - dot(k, u, self.size)
        u[self.size] = -1
        return u

    cdef void border(self) noexcept nogil:
        """Add the vector of the last `solve`."""
        self.size += 1
        self.sweep(self.size, 0, 1, 0)

    cdef double* delete(self, Py_ssize_t slot, bint bordering) noexcept nogil:
        """Delete a vector, after adding that of the last `solve` if `bordering`.

        The last vector takes the slot. Returns h, in the order before that: the
        deleted vector projects on the others with the weights -h / h[slot].
        """
        cdef double* u = <double*>self.terms.data
        cdef double* h = u + self.stride
        cdef Py_ssize_t i, last = self.size + bordering - 1
        memcpy(h, self.row(slot), self.stride * sizeof(double))
        if bordering:
            for i in range(last + 1):
                h[i] += u[i] * u[slot] / max(self.pivot, self.ridge)
            if slot == last:
                return h
        cdef double pivot = max(h[slot], 1e-300)
        self.sweep(last + 1, not bordering, 2, pivot)
        for i in range(last + 1):
            h[i] *= sqrt(pivot)
        for i in range(last + 1):
            self.row(slot)[i], self.row(last)[i] = self.row(last)[i], 0
        for i in range(last + 1):
            self.row(i)[slot], self.row(i)[last] = self.row(i)[last], 0
        self.size = last
        return h

    cdef void sweep(
        self, Py_ssize_t size, Py_ssize_t first, Py_ssize_t end, double pivot
    ) noexcept nogil:
        """Add the terms from `first` to `end` of [u u' / s, -h h' / pivot]."""
        cdef double* terms = <double*>self.terms.data
        cdef double[2] weights
        cdef Py_ssize_t i, term
        # Scaled by roots, each term is symmetric to the last bit. Asymmetry would grow.
        for term in range(first, end):
            for i in range(size):
                terms[term * self.stride + i] /= sqrt(
                    pivot if term else max(self.pivot, self.ridge)
                )
        for i in range(size):
            weights[0], weights[1] = terms[i], -terms[self.stride + i]
            self.routines.combine(
                Tile(terms + first * self.stride, self.stride), end - first,
                padded(size), &weights[first], 1, 0, 1, Tile(self.row(i), 0),
            )

    cdef int reserve(self, Py_ssize_t size) except -1 nogil:
        cdef Py_ssize_t i, old = self.stride, stride = padded(size)
        if stride <= old:
            return 0
        self.terms.reserve(2 * stride * sizeof(double))
        cdef double* data = <double*>self.matrix.reserve(
            stride * stride * sizeof(double)
        )
        for i in range(old - 1, -1, -1):
            memmove(data + i * stride, data + i * old, old * sizeof(double))
            memset(data + i * stride + old, 0, (stride - old) * sizeof(double))
        self.stride = stride
        return 0
