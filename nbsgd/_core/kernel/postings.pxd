cimport cython

from ..base.memory cimport Buffer


cdef struct Posting:
    Py_ssize_t slot
    double value


cdef struct PostingList:
    Py_ssize_t column, group, count, capacity
    Posting* entries  # NULL marks an empty bucket in the table


cdef struct SlotColumns:
    Py_ssize_t count, capacity
    Py_ssize_t* columns


@cython.final
cdef class Postings:
    cdef Py_ssize_t group_slots, n_buckets, n_lists, n_slots
    cdef Buffer table, spare_table, slots

    cdef Py_ssize_t hash_of(self, Py_ssize_t column, Py_ssize_t group) noexcept nogil
    cdef void find_all(
        self, const Py_ssize_t* columns, Py_ssize_t count, Py_ssize_t group,
        const PostingList** lists,
    ) noexcept nogil
    cdef PostingList* find(self, Py_ssize_t column, Py_ssize_t group) noexcept nogil
    cdef int add(self, Py_ssize_t column, Py_ssize_t slot, double value) except -1 nogil
    cdef void clear_slot(self, Py_ssize_t slot) noexcept nogil
    cdef int rebuild(self) except -1 nogil
