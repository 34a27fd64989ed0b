"""Packed vectors in numbered slots, against which kernel values are computed."""

from libc.string cimport memset

from .kernels cimport Batch, Kernel
from ..base.memory cimport Buffer
from .postings cimport Posting, PostingList, Postings
from ..base.rows cimport Rows
from ..simd.routines cimport (
    KERNEL_LAPLACIAN,
    SIMD_LINE,
    PackedRows,
    PackedVectors,
    Tile,
    get_real,
    padded,
    real_at,
    set_real,
)

cimport cython


cdef enum:
    FILL_ROWS = 256
    GROUP_SLOTS = 512  # a posting list spans one group of slots
    LISTS_AT_ONCE = 64


cpdef Panel make_panel(
    Kernel kernel, Rows rows=None, const Py_ssize_t[::1] chosen=None
):
    """Make the kind of panel that suits the kernel: empty, or of the chosen rows."""
    cdef Panel panel = InvertedPanel(kernel) if kernel.wide else BlockPanel(kernel)
    cdef Py_ssize_t count = 0 if rows is None else rows.count_chosen(chosen)
    if count:
        with nogil:
            panel.fill(rows, NULL if chosen is None else &chosen[0], count)
    return panel


cdef class Panel:
    """What the two layouts share."""

    def __cinit__(self, Kernel kernel not None):
        self.kernel, self.terms, self.scratch = kernel, Buffer(), Batch(kernel)

    cdef int put(self, Py_ssize_t slot, Batch batch, Py_ssize_t i) except -1 nogil:
        """Copy row `i` of the batch into a slot, growing as needed."""
        self.terms.reserve(padded(slot + 1) * self.kernel.itemsize)
        self.store(slot, batch, i)
        set_real(self.terms.data, slot, self.kernel.float32, batch.term(i))
        self.size = max(self.size, slot + 1)
        return 0

    cdef int fill(
        self, Rows rows, const Py_ssize_t* chosen, Py_ssize_t count
    ) except -1 nogil:
        """Hold just `chosen[:count]`, or the first rows if it is NULL."""
        cdef Py_ssize_t i, first, end = count
        while end > 0:  # last first, so that the storage grows once
            first = max(end - FILL_ROWS, 0)
            self.scratch.load(rows, chosen, first, end - first)
            for i in range(end - first - 1, -1, -1):
                self.put(first + i, self.scratch, i)
            end = first
        self.size = count
        return 0

    cdef void tile(
        self, Batch batch, Py_ssize_t first_row, Py_ssize_t n_rows, Py_ssize_t first,
        Py_ssize_t count, Tile out,
    ) noexcept nogil:
        pass

    cdef int store(self, Py_ssize_t slot, Batch batch, Py_ssize_t i) except -1 nogil:
        return 0


cdef inline void scatter(
    const PackedRows* rows, Py_ssize_t i, cython.floating* out, Py_ssize_t n_features
) noexcept nogil:
    cdef Py_ssize_t k, start = rows.starts[i], step = SIMD_LINE // sizeof(out[0])
    cdef const cython.floating* values = <cython.floating*>rows.values
    if rows.indices == NULL:
        for k in range(n_features):
            out[k * step] = values[start + k]
        return
    for k in range(n_features):
        out[k * step] = 0
    for k in range(start, rows.starts[i + 1]):
        out[rows.indices[k] * step] = values[k]


cdef class BlockPanel(Panel):
    """Every feature of every vector, laid out for the register tiles of routines.h."""

    def __cinit__(self, Kernel kernel not None):
        self.values = Buffer()
        self.block_size = SIMD_LINE // kernel.itemsize

    cdef void* slot_values(self, Py_ssize_t slot) noexcept nogil:
        """A slot's first feature. The next is `block_size` values further."""
        cdef Py_ssize_t within = slot & (self.block_size - 1)
        return real_at(
            self.values.data, (slot - within) * self.kernel.n_features + within,
            self.kernel.float32,
        )

    cdef int store(self, Py_ssize_t slot, Batch batch, Py_ssize_t i) except -1 nogil:
        cdef Py_ssize_t n_features = self.kernel.n_features
        self.values.reserve(padded(slot + 1) * n_features * self.kernel.itemsize)
        self.write(slot, batch, i)
        return 0

    cdef void write(self, Py_ssize_t slot, Batch batch, Py_ssize_t i) noexcept nogil:
        """Copy a row's features into a slot that exists."""
        cdef Py_ssize_t n_features = self.kernel.n_features
        if self.kernel.float32:
            scatter(&batch.packed, i, <float*>self.slot_values(slot), n_features)
        else:
            scatter(&batch.packed, i, <double*>self.slot_values(slot), n_features)

    cdef void tile(
        self, Batch batch, Py_ssize_t first_row, Py_ssize_t n_rows, Py_ssize_t first,
        Py_ssize_t count, Tile out,
    ) noexcept nogil:
        cdef PackedVectors vectors = PackedVectors(
            self.values.data, self.terms.data, self.kernel.n_features, NULL
        )
        self.kernel.routines.tile(
            &self.kernel.formula, &batch.packed, first_row, n_rows, &vectors, first,
            padded(count), out,
        )


cdef inline void add_postings(
    const PostingList* postings, double x, bint absolute, Py_ssize_t first,
    Py_ssize_t count, cython.floating* sums,
) noexcept nogil:
    cdef Py_ssize_t k
    cdef Posting entry
    for k in range(postings.count):
        entry = postings.entries[k]
        if <size_t>(entry.slot - first) < <size_t>count:
            sums[entry.slot - first] += (
                abs(entry.value) - abs(x - entry.value) + abs(x) if absolute
                else x * entry.value
            )


cdef class InvertedPanel(Panel):
    """Non-zero entries only, listed by column: size and cost follow the entries."""

    cdef Postings postings

    def __cinit__(self, Kernel kernel not None):
        self.postings = Postings(GROUP_SLOTS)

    cdef int store(self, Py_ssize_t slot, Batch batch, Py_ssize_t i) except -1 nogil:
        cdef Py_ssize_t k
        self.postings.clear_slot(slot)
        for k in range(batch.packed.starts[i], batch.packed.starts[i + 1]):
            self.postings.add(
                batch.packed.indices[k], slot,
                get_real(batch.packed.values, k, self.kernel.float32),
            )
        return 0

    cdef void tile(
        self, Batch batch, Py_ssize_t first_row, Py_ssize_t n_rows, Py_ssize_t first,
        Py_ssize_t count, Tile out,
    ) noexcept nogil:
        cdef bint float32 = self.kernel.float32
        cdef bint absolute = self.kernel.formula.kind == KERNEL_LAPLACIAN
        cdef Py_ssize_t i, k, group
        cdef void* sums
        for i in range(first_row, first_row + n_rows):
            sums = real_at(out.data, (i - first_row) * out.stride, float32)
            memset(sums, 0, padded(count) * self.kernel.itemsize)
            if absolute:  # as if no column were shared; the postings correct that
                for k in range(count):
                    set_real(sums, k, float32, -batch.term(i))
            for group in range(
                first // GROUP_SLOTS, (first + count - 1) // GROUP_SLOTS + 1
            ):
                self.add_group(&batch.packed, i, group, first, count, sums)
            self.kernel.routines.finish(
                &self.kernel.formula, batch.term(i),
                real_at(self.terms.data, first, float32), padded(count), sums,
            )

    cdef void add_group(
        self, const PackedRows* rows, Py_ssize_t i, Py_ssize_t group, Py_ssize_t first,
        Py_ssize_t count, void* sums,
    ) noexcept nogil:
        """Add what a row shares with those slots of one group that are in range."""
        cdef bint absolute = self.kernel.formula.kind == KERNEL_LAPLACIAN
        cdef const PostingList* lists[LISTS_AT_ONCE]
        cdef Py_ssize_t k, n_lists, start = rows.starts[i]
        cdef double x
        while start < rows.starts[i + 1]:
            n_lists = min(rows.starts[i + 1] - start, <Py_ssize_t>LISTS_AT_ONCE)
            self.postings.find_all(rows.indices + start, n_lists, group, lists)
            for k in range(n_lists):
                x = get_real(rows.values, start + k, self.kernel.float32)
                if self.kernel.float32:
                    add_postings(lists[k], x, absolute, first, count, <float*>sums)
                else:
                    add_postings(lists[k], x, absolute, first, count, <double*>sums)
            start += n_lists
