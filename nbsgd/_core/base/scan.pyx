"""Single passes over the user's arrays, made before the solvers trust them.

NumPy would need a temporary array or several passes for each, and some microseconds
a call, which is much of the cost of predicting one row.
"""

from cython cimport floating
from libc.math cimport fabs, fabsf
from libc.stdint cimport int32_t, int64_t

ctypedef fused index_t:
    int32_t
    int64_t


cdef inline bint _values_within(
    const floating* values, Py_ssize_t length, Py_ssize_t step, floating limit
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t within = 1
    for i in range(length):
        if floating is float:
            within &= fabsf(values[i * step]) <= limit
        else:
            within &= fabs(values[i * step]) <= limit
    return within


cdef bint _all_within(const floating[:, :] X, floating limit) noexcept nogil:
    # Walk along the axis whose entries lie closest together.
    cdef int inner = X.shape[1] > 1 and not 0 < X.strides[0] < X.strides[1]
    cdef Py_ssize_t size = sizeof(floating)
    cdef Py_ssize_t step = X.strides[inner] // size
    cdef const floating* values
    cdef Py_ssize_t i
    for i in range(X.shape[1 - inner]):
        values = &X[0, 0] + i * (X.strides[1 - inner] // size)
        # The literal 1 gives the compiler a contiguous copy to vectorise.
        if step == 1:
            if not _values_within(values, X.shape[inner], 1, limit):
                return False
        elif not _values_within(values, X.shape[inner], step, limit):
            return False
    return True


def all_within(X, double limit):
    """Tell whether a 2-D float array has no NaN and nothing beyond +-limit."""
    if X.size == 0:
        return True
    if X.itemsize == 4:
        return _all_within[float](X, limit)
    return _all_within[double](X, limit)


def inspect_compressed(
    const index_t[::1] indptr, const index_t[::1] indices, Py_ssize_t width
):
    """Return whether a CSR structure is in bounds, and whether it is canonical."""
    cdef Py_ssize_t row, k, previous
    cdef bint canonical = True
    if indptr.shape[0] == 0 or indptr[0] != 0:
        return False, False
    for row in range(indptr.shape[0] - 1):
        if not indptr[row] <= indptr[row + 1] <= indices.shape[0]:
            return False, False
        previous = -1
        for k in range(indptr[row], indptr[row + 1]):
            if not 0 <= indices[k] < width:
                return False, False
            canonical &= indices[k] > previous
            previous = indices[k]
    return True, canonical


cdef inline void _add_four_rows(
    const floating** rows,
    const double* weights,
    Py_ssize_t width,
    Py_ssize_t step,
    const double* origin,
    double* sums,
    double* squares,
) noexcept nogil:
    cdef Py_ssize_t j, k
    cdef double offset, total, square
    cdef double weight[4]
    for k in range(4):  # a local copy, which the stores below cannot alias
        weight[k] = weights[k]
    for j in range(width):
        total = square = 0
        for k in range(4):
            offset = rows[k][j * step] - origin[j]
            total += weight[k] * offset
            square += weight[k] * offset * offset
        sums[j] += total
        squares[j] += square


def add_dense_moments(
    const floating[:, :] X,
    const double[::1] weight,
    const double[::1] origin,
    double[::1] sums,
    double[::1] squares,
):
    """Add each column's weighted sum of x - origin, and of its square."""
    cdef Py_ssize_t n_rows = X.shape[0], width = X.shape[1], group, k, i
    cdef Py_ssize_t step = X.strides[1] // <Py_ssize_t>sizeof(floating)
    cdef const floating* rows[4]
    cdef double weights[4]
    with nogil:
        for group in range((n_rows + 3) // 4):
            for k in range(4):
                i = 4 * group + k
                rows[k] = &X[min(i, n_rows - 1), 0]
                weights[k] = weight[i] if i < n_rows else 0
            if step == 1:
                _add_four_rows(
                    rows, weights, width, 1, &origin[0], &sums[0], &squares[0]
                )
            else:
                _add_four_rows(
                    rows, weights, width, step, &origin[0], &sums[0], &squares[0]
                )


def add_sparse_moments(
    const floating[::1] data,
    const index_t[::1] indices,
    const index_t[::1] indptr,
    const double[::1] weight,
    const double[::1] origin,
    double[::1] sums,
    double[::1] squares,
    double[::1] stored,
):
    """Do the same for the stored entries of CSR rows, and return the rows' weight.

    `stored` gains each column's weight of stored entries. It is summed in the same
    order as the result, so the two are equal to the bit for a full column.
    """
    cdef Py_ssize_t i, j, k
    cdef double offset, total = 0
    with nogil:
        for i in range(indptr.shape[0] - 1):
            total += weight[i]
            for k in range(indptr[i], indptr[i + 1]):
                j = indices[k]
                offset = data[k] - origin[j]
                sums[j] += weight[i] * offset
                squares[j] += weight[i] * offset * offset
                stored[j] += weight[i]
    return total
