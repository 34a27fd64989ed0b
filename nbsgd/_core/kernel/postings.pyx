"""An inverted index: for each column, the slots whose vector uses it.

The lists live in a hash table, so nothing grows with the number of columns.
"""

cimport cython
from libc.stdint cimport uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from ..base.memory cimport Buffer, fetch_ahead, resize


@cython.final
@cython.no_gc_clear
cdef class Postings:
    """One list for each column and each group of `group_slots` slots."""

    def __cinit__(self, Py_ssize_t group_slots):
        self.group_slots = group_slots
        self.table, self.spare_table, self.slots = Buffer(), Buffer(), Buffer()
        self.rebuild()

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.n_buckets):
            free((<PostingList*>self.table.data)[i].entries)
        for i in range(self.n_slots):
            free((<SlotColumns*>self.slots.data)[i].columns)

    cdef Py_ssize_t hash_of(self, Py_ssize_t column, Py_ssize_t group) noexcept nogil:
        """Where the search for a list begins, by Fibonacci hashing."""
        cdef uint64_t key = <uint64_t>column + (<uint64_t>group << 24)
        return ((key * 0x9E3779B97F4A7C15ULL) >> 28) & (self.n_buckets - 1)

    cdef void find_all(
        self, const Py_ssize_t* columns, Py_ssize_t count, Py_ssize_t group,
        const PostingList** lists,
    ) noexcept nogil:
        """`find` several lists, so that their cache misses overlap."""
        cdef Py_ssize_t k
        for k in range(count):
            fetch_ahead(<PostingList*>self.table.data + self.hash_of(columns[k], group))
        for k in range(count):
            lists[k] = self.find(columns[k], group)
            fetch_ahead(lists[k].entries)

    cdef PostingList* find(self, Py_ssize_t column, Py_ssize_t group) noexcept nogil:
        """The list, or the empty bucket for it, which reads as an empty list."""
        cdef PostingList* table = <PostingList*>self.table.data
        cdef Py_ssize_t bucket = self.hash_of(column, group)
        while True:
            bucket &= self.n_buckets - 1
            if table[bucket].entries == NULL or (
                table[bucket].column == column and table[bucket].group == group
            ):
                return &table[bucket]
            bucket += 1

    cdef int add(
        self, Py_ssize_t column, Py_ssize_t slot, double value
    ) except -1 nogil:
        if 2 * self.n_lists >= self.n_buckets:
            self.rebuild()
        self.slots.reserve((slot + 1) * sizeof(SlotColumns))
        self.n_slots = max(self.n_slots, slot + 1)
        cdef SlotColumns* used = <SlotColumns*>self.slots.data + slot
        if used.count == used.capacity:
            used.columns = <Py_ssize_t*>resize(
                used.columns, (2 * used.count + 16) * sizeof(Py_ssize_t)
            )
            used.capacity = 2 * used.count + 16

        cdef PostingList* postings = self.find(column, slot // self.group_slots)
        if postings.count == postings.capacity:
            postings.entries = <Posting*>resize(
                postings.entries, (2 * postings.count + 1) * sizeof(Posting)
            )
            self.n_lists += postings.capacity == 0
            postings.capacity = 2 * postings.count + 1
            postings.column, postings.group = column, slot // self.group_slots
        postings.entries[postings.count] = Posting(slot, value)
        postings.count += 1
        used.columns[used.count] = column
        used.count += 1
        return 0

    cdef void clear_slot(self, Py_ssize_t slot) noexcept nogil:
        cdef PostingList* postings
        cdef Py_ssize_t k, at
        if slot >= self.n_slots:
            return
        cdef SlotColumns* used = <SlotColumns*>self.slots.data + slot
        for k in range(used.count):
            postings = self.find(used.columns[k], slot // self.group_slots)
            postings.count -= 1
            at = postings.count
            while postings.entries[at].slot != slot:
                at -= 1
            postings.entries[at] = postings.entries[postings.count]
        used.count = 0

    cdef int rebuild(self) except -1 nogil:
        """Drop the empty lists, and leave the table at most a quarter full."""
        cdef Py_ssize_t i, n_lists = 0, n_buckets = 64, n_old = self.n_buckets
        cdef PostingList* old = <PostingList*>self.spare_table.reserve(
            n_old * sizeof(PostingList)
        )
        memcpy(old, self.table.reserve(0), n_old * sizeof(PostingList))
        for i in range(n_old):
            n_lists += old[i].count > 0
        while n_buckets < 4 * n_lists:
            n_buckets *= 2
        self.table.zeroed(n_buckets * sizeof(PostingList))
        self.n_buckets, self.n_lists = n_buckets, n_lists
        for i in range(n_old):
            if old[i].count > 0:
                self.find(old[i].column, old[i].group)[0] = old[i]
            else:
                free(old[i].entries)
        return 0
