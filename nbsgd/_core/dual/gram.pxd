from ..simd.routines cimport SIMD_SCORED_ROWS, Tile
from ..base.thread_pool cimport Job, ThreadPool


cdef enum:
    TASK_ROWS = SIMD_SCORED_ROWS

cdef enum:  # what the tasks of a Gram are doing
    PACK_ROWS, PACK_COLUMNS, BLOCK, PRODUCT, STREAM, MIRROR, FILL, PREFAULT


cdef class Gram(Job):
    cdef readonly Py_ssize_t size
    cdef readonly bint float32  # the precision of blocks
    cdef readonly double work_done  # in multiply-adds, roughly
    cdef readonly Py_ssize_t entry_cost  # likewise
    cdef bint is_expensive  # whether kernel columns are worth caching
    cdef bint is_centred  # whether blocks hold only for steps that sum to zero
    cdef ThreadPool pool
    cdef object poll
    cdef bint must_stop  # what `poll` last returned
    cdef const Py_ssize_t[::1] positions  # of the problem's rows in X
    cdef Py_ssize_t task_rows, unpolled, first_task, n_shared
    cdef int stage

    # The arguments of the call in progress, for its tasks.
    cdef const Py_ssize_t* active_rows
    cdef const Py_ssize_t* columns
    cdef const double* weights
    cdef Py_ssize_t n_active, n_columns
    cdef double* residual
    cdef Tile block

    # Replace `positions` with these rows of X, at most `size` of them.
    cdef void take_rows(self, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil
    # Set the ascending rows that products update. The array is not copied.
    cdef int set_active(self, const Py_ssize_t* rows, Py_ssize_t count) except -1 nogil
    # out = K[rows, rows]. Its padding up to padded(count) must be finite, and stays so.
    cdef int fill_block(
        self, const Py_ssize_t* rows, Py_ssize_t count, Tile out
    ) except -1 nogil
    # column_data[j][:] = K[active_rows, columns[j]]
    cdef int fill_columns(
        self, const Py_ssize_t* columns, Py_ssize_t count, void** column_data
    ) except -1 nogil
    # residual -= K[active_rows, columns] @ weights
    cdef int subtract_product(
        self, const Py_ssize_t* columns, const double* weights, Py_ssize_t count,
        double* residual,
    ) except -1 nogil
    # The same for any rows. This may replace the active rows.
    cdef int subtract_once(
        self, const Py_ssize_t* rows, Py_ssize_t n_rows, const Py_ssize_t* columns,
        const double* weights, Py_ssize_t count, double* residual,
    ) except -1 nogil

    cdef int check_rows(self, const Py_ssize_t[::1] rows) except -1
    cdef int run_tasks(
        self, int stage, Py_ssize_t n_rows, Py_ssize_t width, Py_ssize_t task_rows=*
    ) except -1 nogil
    cdef int count_work(self, Py_ssize_t work) except -1 nogil
    cdef void take_work_of(self, Gram helper) noexcept nogil
    cdef int run_poll(self) except -1
    cdef int work_on(
        self, Py_ssize_t first, Py_ssize_t count, int worker
    ) except -1 nogil
