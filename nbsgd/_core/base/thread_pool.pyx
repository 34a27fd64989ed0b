"""Parallel loops on short-lived Python threads.

Between loops a worker spins briefly without the GIL and then sleeps, so loops of a
few microseconds are worth sharing. The calling thread takes tasks too, and waits only
for those that were claimed: a worker that the system has not scheduled delays nothing.
"""

cimport cython
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)
from libc.stdlib cimport calloc, free

import threading


cdef extern from * nogil:
    """
    #ifdef _WIN32
    __declspec(dllimport) int __stdcall SwitchToThread(void);
    #define yield_core SwitchToThread
    #else
    #include <sched.h>
    #define yield_core sched_yield
    #endif
    #define atomic_get(p) __atomic_load_n(p, __ATOMIC_SEQ_CST)
    #define atomic_swap(p, v) __atomic_exchange_n(p, v, __ATOMIC_SEQ_CST)
    #if defined(__x86_64__)
    #define relax() __builtin_ia32_pause()
    #else
    #define relax() ((void)0)
    #endif
    """
    Py_ssize_t atomic_get(Py_ssize_t* address)
    Py_ssize_t atomic_swap(Py_ssize_t* address, Py_ssize_t value)
    void atomic_add "__sync_fetch_and_add"(Py_ssize_t* address, Py_ssize_t value)
    bint atomic_replace "__sync_bool_compare_and_swap"(
        Py_ssize_t* address, Py_ssize_t expected, Py_ssize_t value
    )
    void relax()
    int yield_core()


cdef enum:
    SPINS_BEFORE_SLEEP = 16384
    SPINS_BEFORE_YIELD = 1024


cdef class Job:
    """A loop whose tasks may run in any order, on any worker."""

    cdef int work(self, Py_ssize_t task, int worker) except -1 nogil:
        return 0


cdef class MapJob(Job):
    cdef object function
    cdef list items

    cdef int work(self, Py_ssize_t task, int worker) except -1 nogil:
        with gil:
            self.items[task] = self.function(self.items[task])
        return 0


@cython.final
cdef class ThreadPool:
    """The calling thread and, inside a `with` block, `n_threads - 1` more threads."""

    def __cinit__(self, int n_threads):
        self.threads = []
        self.slots = <WaitSlot*>calloc(max(n_threads, 1), sizeof(WaitSlot))
        if self.slots == NULL:
            raise MemoryError
        self.size = max(n_threads, 1)
        for worker in range(1, self.size):
            self.slots[worker].lock = PyThread_allocate_lock()
            if self.slots[worker].lock == NULL:
                raise MemoryError
            PyThread_acquire_lock(self.slots[worker].lock, WAIT_LOCK)

    def __dealloc__(self):
        for worker in range(1, self.size):
            if self.slots[worker].lock != NULL:
                PyThread_free_lock(self.slots[worker].lock)
        free(self.slots)

    def __enter__(self):
        self.closing = False
        try:
            for worker in range(1, self.size):
                thread = threading.Thread(
                    target=self._serve, args=(worker,), name="nbsgd", daemon=True
                )
                thread.start()
                self.threads.append(thread)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        atomic_swap(&self.closing, True)
        self.wake_workers()
        while self.threads:
            self.threads.pop().join()

    def map(self, function, items):
        """Return `[function(item) for item in items]`, computed by all workers."""
        cdef MapJob job = MapJob()
        job.function, job.items = function, list(items)
        cdef Py_ssize_t n_tasks = len(job.items)
        with nogil:
            self.run(job, n_tasks)
        return job.items

    def _serve(self, int worker):
        while not atomic_get(&self.closing):
            try:
                with nogil:
                    while not atomic_get(&self.closing):
                        self.take_tasks(worker)
                        self.await_tasks(worker)
            except BaseException as error:
                self.error = error
                atomic_swap(&self.failed, True)
                atomic_add(&self.finished, 1)

    cdef int run(self, Job job, Py_ssize_t n_tasks) except -1 nogil:
        """Do all tasks, or raise the error of one. Call this without the GIL."""
        cdef Py_ssize_t spins = 0
        cdef bint raised = True
        if n_tasks <= 1:
            return job.work(0, 0) if n_tasks == 1 else 0
        self.job, self.first, self.failed = <void*>job, self.end, False
        atomic_swap(&self.end, self.first + n_tasks)
        self.wake_workers()
        try:
            self.take_tasks(0)
            raised = False
        finally:
            if raised:
                atomic_swap(&self.failed, True)
                atomic_add(&self.finished, 1)
                self.take_tasks(0)
            while atomic_get(&self.finished) < self.end:
                spins += 1
                relax()
                if spins > SPINS_BEFORE_YIELD:
                    yield_core()
        if self.failed:
            with gil:
                error, self.error = self.error, None
                raise error
        return 0

    cdef int take_tasks(self, int worker) except -1 nogil:
        """Work until no task is unclaimed. A task that raises is left unfinished."""
        cdef Py_ssize_t task = atomic_get(&self.claimed)
        while task < atomic_get(&self.end):
            if atomic_replace(&self.claimed, task, task + 1):
                if not atomic_get(&self.failed):
                    (<Job>self.job).work(task - self.first, worker)
                atomic_add(&self.finished, 1)
            task = atomic_get(&self.claimed)
        return 0

    cdef void await_tasks(self, int worker) noexcept nogil:
        cdef WaitSlot* slot = &self.slots[worker]
        for _ in range(SPINS_BEFORE_SLEEP):
            if self.has_work():
                return
            relax()
        atomic_swap(&slot.is_waiting, True)
        # If work came meanwhile and this thread clears its own flag, it need not wait.
        # Otherwise `wake_workers` clears the flag and releases the lock.
        if not (self.has_work() and atomic_swap(&slot.is_waiting, False)):
            PyThread_acquire_lock(slot.lock, WAIT_LOCK)

    cdef bint has_work(self) noexcept nogil:
        return (
            atomic_get(&self.claimed) < atomic_get(&self.end)
            or atomic_get(&self.closing)
        )

    cdef void wake_workers(self) noexcept nogil:
        cdef int worker
        for worker in range(1, self.size):
            if atomic_swap(&self.slots[worker].is_waiting, False):
                PyThread_release_lock(self.slots[worker].lock)
