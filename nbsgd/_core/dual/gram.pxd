from ..simd.routines cimport SIMD_SCORED_ROWS, Tile
from ..base.thread_pool cimport Job, ThreadPool


cdef enum:
    TASK_ROWS = SIMD_SCORED_ROWS

cdef enum:  # what the tasks of a Gram are doing
    PACK, COLUMNS, BLOCK, PRODUCT, STREAM, MIRROR, LINES, TOUCH


cdef class Gram(Job):
    cdef readonly Py_ssize_t size
    cdef readonly bint float32  # the precision of blocks
    cdef readonly double work_done  # in multiply-adds, roughly
    cdef readonly Py_ssize_t entry_cost  # likewise
    cdef bint is_expensive  # whether a row's first appearance in a block costs much
    cdef bint is_centred  # whether blocks hold only for steps that sum to zero
    cdef ThreadPool pool
    cdef object poll
    cdef bint must_stop  # what `poll` last returned
    cdef const Py_ssize_t[::1] positions  # of the problem's rows in the caller's matrix
    cdef Py_ssize_t task_rows, unpolled, first_task, n_shared
    cdef int stage

    # The arguments of the call in progress, for its tasks.
    cdef const Py_ssize_t* focused
    cdef const Py_ssize_t* columns
    cdef const double* weights
    cdef Py_ssize_t n_focused, n_columns
    cdef double* residual
    cdef Tile block

    # Become the matrix of other positions, at most `size` of them.
    cdef void take_rows(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil
    # Choose the ascending rows that products update. The array must outlive that.
    cdef int focus(self, const Py_ssize_t* rows, Py_ssize_t count) except -1 nogil
    # out = K[rows, rows]. Its padding up to padded(count) must be finite, and stays so.
    cdef int fill_block(
        self, const Py_ssize_t* rows, Py_ssize_t count, Tile out
    ) except -1 nogil
    # lines[j][:] = K[columns[j], focused]
    cdef int fill_lines(
        self, const Py_ssize_t* columns, Py_ssize_t count, void** lines
    ) except -1 nogil
    # residual -= K[focused, columns] @ weights
    cdef int subtract_product(
        self, const Py_ssize_t* columns, const double* weights, Py_ssize_t count,
        double* residual,
    ) except -1 nogil
    # The same for other rows than the focused ones. The focus may be lost.
    cdef int subtract_once(
        self, const Py_ssize_t* rows, Py_ssize_t n_rows, const Py_ssize_t* columns,
        const double* weights, Py_ssize_t count, double* residual,
    ) except -1 nogil

    cdef int check_rows(self, const Py_ssize_t[::1] rows) except -1
    cdef int share(
        self, int stage, Py_ssize_t n_rows, Py_ssize_t width, Py_ssize_t task_rows=*
    ) except -1 nogil
    cdef int spend(self, Py_ssize_t work) except -1 nogil
    cdef void absorb(self, Gram helper) noexcept nogil
    cdef int check_in(self) except -1
    cdef int work_on(
        self, Py_ssize_t first, Py_ssize_t count, int worker
    ) except -1 nogil
