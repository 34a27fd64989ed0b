cimport cython

from .newton cimport NewtonStep
from .gram cimport Gram
from ..base.memory cimport Buffer
from .kkt cimport Box
from ..simd.routines cimport Routines, Scan, Tile


@cython.final
cdef class WorkingSet:
    cdef Gram gram
    cdef Box box
    cdef const Routines* routines
    cdef bint float32
    cdef Buffer storage, block
    cdef Tile matrix
    cdef Scan scan
    cdef bint keeps_nu  # whether a step pairs two rows of one class
    cdef void* idle_rise  # then `scan` has one class's offsets, and these the other's
    cdef void* idle_fall
    cdef double tau, ridge
    cdef NewtonStep newton
    cdef Py_ssize_t smo_work  # multiply-adds in SMO since the last Newton step
    cdef Py_ssize_t steps_to_newton
    cdef Py_ssize_t size
    cdef Py_ssize_t n_filled  # the number of `rows` that the block was filled for
    cdef Py_ssize_t[::1] rows, free
    cdef double[::1] coef, lower, upper
    cdef double gain  # of the dual objective, in the last solve

    cdef void add(self, Py_ssize_t row, double coef, double residual) noexcept nogil
    cdef Py_ssize_t solve(self, double goal, Py_ssize_t max_steps) except -1 nogil
    cdef int prepare(self) except -1 nogil
    cdef int fill_block(self) except -1 nogil
    cdef void subtract_column(
        self, Py_ssize_t i, double weight, double* residual
    ) noexcept nogil
    cdef Py_ssize_t step_singly(self, double goal, Py_ssize_t max_steps) noexcept nogil
    cdef Py_ssize_t step_in_pairs(
        self, double goal, Py_ssize_t max_steps
    ) noexcept nogil
    cdef Py_ssize_t step_within_classes(
        self, double goal, Py_ssize_t max_steps
    ) noexcept nogil
    cdef void separate_classes(self) noexcept nogil
    cdef int take_newton_step(self) except -1 nogil
    cdef void move(self, Py_ssize_t i, double step) noexcept nogil
    cdef void subtract_row(self, Py_ssize_t i, double step) noexcept nogil
    cdef double lowest_fall(self) noexcept nogil
    cdef void set_coef(self, Py_ssize_t i, double coef) noexcept nogil
    cdef double slope(self, const void* offsets, Py_ssize_t i) noexcept nogil
    cdef const void* row(self, Py_ssize_t i) noexcept nogil
