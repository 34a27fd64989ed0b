from .smo cimport WorkingSet
from .gram cimport Gram
from .kkt cimport Box
from .quantile cimport TopK


cdef class ActiveSet:
    cdef Gram gram
    cdef Box box
    cdef WorkingSet working
    cdef TopK best
    cdef bint shrinking, is_aggressive
    cdef double shrink_threshold  # shrinking's threshold, in violations
    cdef double[::1] coef  # of all rows
    cdef readonly Py_ssize_t size, n_steps
    cdef readonly double violation
    cdef readonly double gain  # of the dual objective
    cdef double highest, lowest  # of residual + rise, and of residual + fall
    cdef double intercept  # an estimate of the intercept
    cdef Py_ssize_t n_rounds

    # One entry for each active row.
    cdef Py_ssize_t[::1] rows, last_chosen
    cdef double[::1] residual, rise, fall

    # One entry for each row of the working set.
    cdef Py_ssize_t[::1] indices, moved
    cdef double[::1] changes
    cdef Py_ssize_t n_moved  # reset when shrinking renumbers the active rows
    cdef Py_ssize_t n_used  # how many rows of the last working set moved

    cdef int activate(
        self, const Py_ssize_t* rows, Py_ssize_t count, const double* residual
    ) except -1 nogil
    cdef int run_rounds(
        self, double goal, Py_ssize_t max_steps, Py_ssize_t max_rounds
    ) except -1 nogil
    cdef Py_ssize_t improve(self, double goal, Py_ssize_t max_steps) except -1 nogil
    cdef Py_ssize_t choose_capacity(self) noexcept nogil
    cdef bint is_whole_cheaper(self) noexcept nogil
    cdef bint fits_one_set(self) noexcept nogil
    cdef void choose_working_set(self) noexcept nogil
    cdef double sampling_intercept(self) noexcept nogil
    cdef void choose_best(
        self, const double* offsets, double sign, double intercept, Py_ssize_t count
    ) noexcept nogil
    cdef void choose(self, Py_ssize_t index) noexcept nogil
    cdef void set_coef(self, Py_ssize_t index, double coef) noexcept nogil
    cdef void measure(self) noexcept nogil
    cdef int shrink(self) except -1 nogil
    cdef inline bint may_move(self, Py_ssize_t index) noexcept nogil
