cimport cython
from cpython.pythread cimport PyThread_type_lock


cdef class Job:
    cdef int work(self, Py_ssize_t task, int worker) except -1 nogil


cdef struct WaitSlot:
    PyThread_type_lock lock
    Py_ssize_t is_waiting


@cython.final
cdef class ThreadPool:
    cdef readonly int size  # worker 0 is the calling thread
    cdef list threads
    cdef object error
    cdef WaitSlot* slots
    cdef void* job
    # Tasks are numbered through all runs, so a late worker cannot claim a stale one.
    cdef Py_ssize_t first, claimed, finished, end
    cdef Py_ssize_t failed, closing

    cdef int run(self, Job job, Py_ssize_t n_tasks) except -1 nogil
    cdef int take_tasks(self, int worker) except -1 nogil
    cdef void await_tasks(self, int worker) noexcept nogil
    cdef bint has_work(self) noexcept nogil
    cdef void wake_workers(self) noexcept nogil
