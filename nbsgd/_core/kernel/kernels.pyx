"""A kernel in a working precision, and rows packed for it.

Packing centres a row, folds gamma into it and notes its norm (simd/kernels.h has the
formulas). Distances come from norms and dot products, which lose digits far from the
origin; the centre brings the data back to it.
"""

cimport cython
from libc.math cimport M_LOG2E, pow, sqrt

from ..base.memory cimport Buffer
from ..base.rows cimport Row, Rows, free_row, mix_rows
from ..simd.routines cimport (
    KERNEL_LAPLACIAN,
    KERNEL_LINEAR,
    KERNEL_POLY,
    KERNEL_RBF,
    SIMD_SLACK,
    get_real,
    real_at,
    routines,
    set_real,
)

import numpy as np


cdef enum:
    PREFETCH_DISTANCE = 6
    # Beyond this many features a strip of vectors outgrows the first-level cache, and
    # a row that skips its zeros pays more for each of the others.
    LONG_ROW = 160


@cython.final
cdef class Kernel:
    """A kernel function and the way in which it is computed.

    `centre` is a matrix of one row, of zeros unless the kernel depends on differences
    alone. `wide` stores vectors as inverted lists, for sparse data of many columns.
    """

    def __cinit__(
        self, str name, double gamma, Py_ssize_t degree, double coef0, centre,
        bint float32, bint wide,
    ):
        cdef Rows centre_rows = Rows(centre)
        cdef Py_ssize_t k
        if degree < 0 or centre_rows.n_rows != 1:
            raise ValueError("A kernel needs a degree of at least 0 and one centre.")
        self.formula.kind, self.scale = {
            "rbf": (KERNEL_RBF, sqrt(2 * M_LOG2E * gamma)),
            "laplacian": (KERNEL_LAPLACIAN, M_LOG2E * gamma),
            "poly": (KERNEL_POLY, sqrt(gamma)),
            "linear": (KERNEL_LINEAR, 1.0),
        }[name]
        self.formula.degree, self.formula.coef0 = degree, coef0
        self.float32, self.wide = float32, wide
        self.itemsize = 4 if float32 else 8
        self.routines = routines(float32)
        self.n_features = centre_rows.n_features

        cdef Row given = Row(0, 0, False, NULL, NULL)
        cdef Row origin = Row(0, 0, True, NULL, NULL)
        try:
            centre_rows.read(0, &given)
            mix_rows(1, &given, 1, &origin, &self.centre)
        finally:
            free_row(&given)
        self.full_centre = Buffer()
        if not wide:
            self.full_centre.reserve((self.n_features + SIMD_SLACK) * sizeof(double))
            for k in range(self.centre.count):
                set_real(
                    self.full_centre.data, self.centre.indices[k], False,
                    self.centre.values[k],
                )

    def __dealloc__(self):
        free_row(&self.centre)

    @property
    def dtype(self):
        return np.dtype(np.float32 if self.float32 else np.float64)

    cdef double diagonal(self, double term) noexcept nogil:
        """k(x, x) for a row with this term."""
        if self.formula.kind == KERNEL_LINEAR:
            return 2 * term
        if self.formula.kind == KERNEL_POLY:
            return pow(2 * term + self.formula.coef0, <double>self.formula.degree)
        return 1


@cython.final
cdef class Batch:
    """Packed rows. Whether their zeros are skipped changes no kernel value."""

    def __cinit__(self, Kernel kernel not None):
        self.kernel = kernel
        self.values, self.indices = Buffer(), Buffer()
        self.starts, self.terms = Buffer(), Buffer()

    def __dealloc__(self):
        free_row(&self.raw[0])
        free_row(&self.raw[1])
        free_row(&self.centred)

    cdef int load(
        self, Rows rows, const Py_ssize_t* chosen, Py_ssize_t first, Py_ssize_t count
    ) except -1 nogil:
        """Hold the rows `chosen[first:first + count]`, or that range if it is NULL."""
        cdef Py_ssize_t i, n_entries = SIMD_SLACK
        if rows.n_features != self.kernel.n_features:
            with gil:
                raise ValueError("The rows do not have the kernel's width.")
        self.size = 0
        for i in range(first, first + count):  # grow once
            n_entries += rows.count_entries(i if chosen == NULL else chosen[i])
        if rows.sparse:
            n_entries += count * self.kernel.centre.count
            self.indices.reserve(n_entries * sizeof(Py_ssize_t))
        self.values.reserve(n_entries * self.kernel.itemsize)
        # Pack each row one iteration after reading it, since vector loads stall on
        # recent stores.
        for i in range(count + 1):
            if chosen != NULL and i + PREFETCH_DISTANCE < count:
                rows.prefetch(chosen[first + i + PREFETCH_DISTANCE])
            if i < count:
                rows.read(
                    first + i if chosen == NULL else chosen[first + i], &self.raw[i & 1]
                )
            if i == 1:
                self.clear(self.is_mostly_zero(&self.raw[0]))
            if i > 0:
                self.append(&self.raw[(i - 1) & 1])
        return 0

    cdef int load_row(self, const Row* row) except -1 nogil:
        """Hold this row alone."""
        self.clear(True)
        return self.append(row)

    cdef void clear(self, bint skips_zeros) noexcept nogil:
        """Hold nothing. Sparse rows, and wide kernels, need `skips_zeros`."""
        self.size, self.skips_zeros = 0, skips_zeros

    cdef int append(self, const Row* row) except -1 nogil:
        cdef PackedRows* packed = &self.packed
        cdef const double* centre = <double*>self.kernel.full_centre.data
        cdef bint float32 = self.kernel.float32
        cdef Py_ssize_t k, itemsize = self.kernel.itemsize
        if row.sparse and self.kernel.centre.count == 0:
            centre = NULL
        elif row.sparse or self.kernel.wide:
            mix_rows(1, row, -1, &self.kernel.centre, &self.centred)
            row, centre = &self.centred, NULL

        packed.starts = <Py_ssize_t*>self.starts.reserve(
            (self.size + 2) * sizeof(Py_ssize_t)
        )
        cdef Py_ssize_t start = packed.starts[self.size], count = row.count
        packed.terms = self.terms.reserve((self.size + 1) * itemsize)
        packed.values = self.values.reserve((start + count + SIMD_SLACK) * itemsize)
        packed.indices = NULL
        cdef void* values = real_at(packed.values, start, float32)
        cdef double term = self.kernel.routines.pack(
            self.kernel.formula.kind, row.values, centre, self.kernel.scale, count,
            values,
        )
        set_real(packed.terms, self.size, float32, term)
        if self.skips_zeros:
            packed.indices = <Py_ssize_t*>self.indices.reserve(
                (start + count + SIMD_SLACK) * sizeof(Py_ssize_t)
            )
            if row.sparse:
                for k in range(count):
                    packed.indices[start + k] = row.indices[k]
            else:
                count = self.kernel.routines.compress(
                    values, count, packed.indices + start
                )
        self.size += 1
        packed.starts[self.size] = start + count
        return 0

    cdef bint is_mostly_zero(self, const Row* row) noexcept nogil:
        cdef const double* centre = <double*>self.kernel.full_centre.data
        cdef Py_ssize_t k, non_zero = 0
        if row.sparse or self.kernel.wide:
            return True
        for k in range(row.count):
            non_zero += row.values[k] != centre[k]
        return non_zero * (4 if row.count > LONG_ROW else 2) < row.count

    cdef double term(self, Py_ssize_t i) noexcept nogil:
        """Half the squared norm of a packed row; its 1-norm for the Laplacian."""
        return get_real(self.packed.terms, i, self.kernel.float32)

    cdef double diagonal(self, Py_ssize_t i) noexcept nogil:
        return self.kernel.diagonal(self.term(i))
