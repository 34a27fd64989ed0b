from .kernels cimport Kernel
from .panel cimport Panel


cdef Panel make_column_panel(Kernel kernel)
cdef Py_ssize_t most_columns(Kernel kernel, Py_ssize_t n_rows) noexcept
