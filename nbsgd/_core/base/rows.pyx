"""The user's matrix, read a row at a time and never copied.

Only this module knows whether X is dense or CSR, float32 or float64.
"""

cimport cython
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from .memory cimport fetch_range, resize
from ..simd.routines cimport SIMD_SLACK, get_real, routines


cdef int reserve_row(Row* row, Py_ssize_t count, bint sparse) except -1 nogil:
    """Make `row` one of `count` entries, whose values are still to be written."""
    if count > row.capacity or row.values == NULL:
        row.values = <double*>resize(row.values, (count + SIMD_SLACK) * sizeof(double))
        row.capacity = count
        free(row.indices)
        row.indices = NULL
    if sparse and row.indices == NULL:
        row.indices = <Py_ssize_t*>resize(NULL, row.capacity * sizeof(Py_ssize_t))
    row.count, row.sparse = count, sparse
    return 0


cdef void free_row(Row* row) noexcept nogil:
    free(row.values)
    free(row.indices)
    row[0] = Row(0, 0, False, NULL, NULL)


cdef int copy_row(const Row* row, Row* out) except -1 nogil:
    reserve_row(out, row.count, row.sparse)
    memcpy(out.values, row.values, row.count * sizeof(double))
    if row.sparse:
        memcpy(out.indices, row.indices, row.count * sizeof(Py_ssize_t))
    return 0


cdef int mix_rows(
    double a, const Row* x, double b, const Row* y, Row* out
) except -1 nogil:
    """Set `out` to `a x + b y`: full if both are, else sparse and without zeros."""
    cdef Py_ssize_t i = 0, j, count = 0, column
    cdef double value
    if not (x.sparse or y.sparse):
        reserve_row(out, x.count, False)
        for i in range(x.count):
            out.values[i] = a * x.values[i] + b * y.values[i]
        return 0
    reserve_row(out, x.count + y.count, True)
    cdef Row left = x[0], mixed = out[0]  # copies, which no store can alias
    for j in range(y.count + 1):
        column = column_of(y, j) if j < y.count else PY_SSIZE_T_MAX
        while i < left.count and column_of(&left, i) < column:
            value = a * left.values[i]
            mixed.indices[count], mixed.values[count] = column_of(&left, i), value
            i, count = i + 1, count + (value != 0)
        if j < y.count:
            value = 0
            if i < left.count and column_of(&left, i) == column:
                i, value = i + 1, a * left.values[i]
            value += b * y.values[j]
            mixed.indices[count], mixed.values[count] = column, value
            count += value != 0
    out.count = count
    return 0


cdef inline Py_ssize_t integer_at(const Py_buffer* array, Py_ssize_t i) noexcept nogil:
    cdef const char* address = <const char*>array.buf + i * array.strides[0]
    return (<int32_t*>address)[0] if array.itemsize == 4 else (<int64_t*>address)[0]


cdef inline void copy_integers(
    const Py_buffer* array, Py_ssize_t start, Py_ssize_t count, Py_ssize_t* out
) noexcept nogil:
    cdef Py_ssize_t k
    if array.strides[0] == array.itemsize == 4:  # the usual case, which vectorises
        for k in range(count):
            out[k] = (<const int32_t*>array.buf)[start + k]
    else:
        for k in range(count):
            out[k] = integer_at(array, start + k)


cdef inline void fetch_items(
    const Py_buffer* array, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef const char* address = <const char*>array.buf + start * array.strides[0]
    fetch_range(address, min(count * array.itemsize + 64, 512))


cdef int borrow(array, Py_buffer* view, int ndim, str kind) except -1:
    dtype = array.dtype
    if not (
        array.ndim == ndim and dtype.kind == kind and dtype.itemsize in (4, 8)
        and dtype.isnative and array.flags.aligned
    ):
        raise TypeError(f"Cannot read a {array.ndim}-D array of {dtype} as a matrix.")
    return PyObject_GetBuffer(array, view, PyBUF_RECORDS_RO)


@cython.final
cdef class Rows:
    """A view of a float array of any layout, or of a CSR matrix in canonical form."""

    def __cinit__(self, X):
        self.sparse = hasattr(X, "indptr")
        self.n_rows, self.n_features = X.shape
        if self.sparse:
            borrow(X.data, &self.values, 1, "f")
            borrow(X.indices, &self.indices, 1, "i")
            borrow(X.indptr, &self.starts, 1, "i")
            self.check_structure()
        else:
            borrow(X, &self.values, 2, "f")
        self.float32 = self.values.itemsize == 4
        self.routines = routines(self.float32)

    def __dealloc__(self):
        PyBuffer_Release(&self.values)
        PyBuffer_Release(&self.indices)
        PyBuffer_Release(&self.starts)

    cdef int read(self, Py_ssize_t i, Row* out) except -1 nogil:
        cdef Py_ssize_t k, count = self.count_entries(i)
        cdef Py_ssize_t start = integer_at(&self.starts, i) if self.sparse else i
        cdef Py_ssize_t stride = self.values.strides[self.values.ndim - 1]
        reserve_row(out, count, self.sparse)
        cdef char* values = <char*>self.values.buf + start * self.values.strides[0]
        if stride == self.values.itemsize:
            self.routines.widen(values, count, out.values)
        else:
            for k in range(count):
                out.values[k] = get_real(values + k * stride, 0, self.float32)
        if self.sparse:
            copy_integers(&self.indices, start, count, out.indices)
        return 0

    cdef Py_ssize_t count_entries(self, Py_ssize_t i) noexcept nogil:
        if not self.sparse:
            return self.n_features
        return integer_at(&self.starts, i + 1) - integer_at(&self.starts, i)

    cdef void prefetch(self, Py_ssize_t i) noexcept nogil:
        """Start to fetch a row that will be read soon."""
        cdef Py_ssize_t start = i, count = self.count_entries(i)
        if self.sparse:
            start = integer_at(&self.starts, i)
            fetch_items(&self.indices, start, count)
        fetch_items(&self.values, start, count)

    cdef int check_structure(self) except -1:
        cdef Py_ssize_t i, k, start, end, previous
        cdef Py_ssize_t stored = min(self.values.shape[0], self.indices.shape[0])
        if self.starts.shape[0] != self.n_rows + 1:
            raise ValueError("The CSR matrix's indptr does not match its shape.")
        for i in range(self.n_rows):
            start, end = integer_at(&self.starts, i), integer_at(&self.starts, i + 1)
            if not 0 <= start <= end <= stored:
                raise ValueError("The CSR matrix's indptr points outside its data.")
            previous = -1
            for k in range(start, end):
                if not previous < integer_at(&self.indices, k) < self.n_features:
                    raise ValueError(
                        "The CSR matrix's indices are out of order or out of range."
                    )
                previous = integer_at(&self.indices, k)
        return 0

    cdef Py_ssize_t count_chosen(self, const Py_ssize_t[::1] chosen) except -1:
        """Count row numbers and check their range. None stands for all rows."""
        cdef Py_ssize_t i
        if chosen is None:
            return self.n_rows
        for i in range(chosen.shape[0]):
            if not 0 <= chosen[i] < self.n_rows:
                raise IndexError(f"There is no row {chosen[i]}.")
        return chosen.shape[0]
