"""Panels for a few vectors at a time, past which many rows then stream.

They are only ever filled whole. Their tiles may leave the padding as it was.
"""

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from .kernels cimport Batch, Kernel
from .panel cimport BlockPanel
from ..base.memory cimport Buffer, item
from ..simd.routines cimport (
    SIMD_LINE,
    SIMD_PAD,
    SIMD_RUN,
    SIMD_SCORE_ROUNDINGS,
    SIMD_TERM_RUN,
    PackedRows,
    PackedVectors,
    Tile,
    get_real,
    narrowly_padded,
    padded,
    real_at,
    set_real,
)


cdef enum:
    MOST_COLUMNS = 1024
    MAP_ENTRIES = 1 << 17  # of all strips together, to stay in the second-level cache
    STRIP_LINES = 4  # of all strips together, for each row


cdef ColumnPanel make_column_panel(Kernel kernel, Py_ssize_t n_rows):
    """Make the kind that suits the kernel, of a size that suits so many rows."""
    if not kernel.wide:
        return DensePanel(kernel, MOST_COLUMNS)
    # A strip's memory is slow to touch first, which only many rows make up for.
    cdef Py_ssize_t n_entries = min(MAP_ENTRIES, STRIP_LINES * n_rows)
    cdef Py_ssize_t n_strips = max(n_entries // kernel.n_features, 1)
    return StripPanel(kernel, min(SIMD_PAD * n_strips, MOST_COLUMNS))


def count_roundings(Kernel kernel not None, Py_ssize_t n_summands):
    """Bound the roundings of a summand in a dot product plus a term, and in a score."""
    in_product = min(n_summands, SIMD_RUN) + n_summands // SIMD_RUN
    in_lane = min(n_summands, SIMD_TERM_RUN) // kernel.routines.lanes + 1
    return in_product + in_lane + n_summands // SIMD_TERM_RUN, SIMD_SCORE_ROUNDINGS


cdef class ColumnPanel:
    """What the two layouts share."""

    def __cinit__(self, Kernel kernel not None, Py_ssize_t capacity):
        self.kernel, self.capacity, self.terms = kernel, capacity, Buffer()
        self.formula = kernel.formula
        self.formula.in_runs = kernel.float32

    cdef int resize(self, Py_ssize_t count) except -1 nogil:
        self.terms.reserve(padded(count) * self.kernel.itemsize)
        self.size = count
        return 0

    cdef int hold(self, Py_ssize_t first, Batch strip) except -1 nogil:
        memcpy(
            real_at(self.terms.data, first, self.kernel.float32), strip.packed.terms,
            strip.size * self.kernel.itemsize,
        )
        return 0

    cdef void tile(
        self, Batch batch, Py_ssize_t first, Py_ssize_t count, Tile out
    ) noexcept nogil:
        cdef PackedVectors vectors
        cdef Py_ssize_t width, done = 0
        while done < count:
            width = min(self.locate(first + done, &vectors), count - done)
            self.kernel.routines.tile(
                &self.formula, &batch.packed, 0, batch.size, &vectors, 0,
                narrowly_padded(width),
                Tile(real_at(out.data, done, self.kernel.float32), out.stride),
            )
            done += width

    cdef void add_scores(
        self, Batch batch, const void* weights, double* scores
    ) noexcept nogil:
        cdef PackedVectors vectors
        cdef Py_ssize_t width, done = 0
        while done < self.size:
            width = self.locate(done, &vectors)
            self.kernel.routines.score(
                &self.formula, &batch.packed, batch.size, &vectors,
                real_at(weights, done, self.kernel.float32), narrowly_padded(width),
                scores,
            )
            done += width

    cdef Py_ssize_t locate(self, Py_ssize_t first, PackedVectors* out) noexcept nogil:
        out.terms = real_at(self.terms.data, first, self.kernel.float32)
        return self.size - first


cdef class DensePanel(ColumnPanel):
    """Every feature of every vector."""

    cdef BlockPanel blocks

    def __cinit__(self, Kernel kernel not None, Py_ssize_t capacity):
        self.blocks = BlockPanel(kernel)

    cdef int resize(self, Py_ssize_t count) except -1 nogil:
        self.blocks.values.reserve(
            padded(count) * self.kernel.n_features * self.kernel.itemsize
        )
        return ColumnPanel.resize(self, count)

    cdef int hold(self, Py_ssize_t first, Batch strip) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(strip.size):
            self.blocks.write(first + i, strip, i)
        return ColumnPanel.hold(self, first, strip)

    cdef Py_ssize_t locate(self, Py_ssize_t first, PackedVectors* out) noexcept nogil:
        out.values, out.lines = self.blocks.slot_values(first), NULL
        out.n_features = self.kernel.n_features
        return ColumnPanel.locate(self, first, out)


@cython.final
cdef class Strip:
    """SIMD_PAD sparse vectors, dense in the features that any of them uses.

    `lines` sends each such feature to its line, and all others to line 0, of zeros.
    """

    cdef Buffer values, lines, used, filled
    cdef Py_ssize_t n_lines, n_filled

    def __cinit__(self):
        self.values, self.lines = Buffer(), Buffer()
        self.used, self.filled = Buffer(), Buffer()

    cdef int hold(self, Batch batch) except -1 nogil:
        cdef const PackedRows* rows = &batch.packed
        cdef bint float32 = batch.kernel.float32
        cdef Py_ssize_t i, k, first, block = SIMD_LINE // batch.kernel.itemsize
        cdef const uint32_t* lines = self.number_features(batch)
        cdef Py_ssize_t n_bytes = self.n_lines * SIMD_PAD * batch.kernel.itemsize
        if n_bytes > self.values.n_bytes:  # the next vectors may need a little more
            self.values.reserve(n_bytes + n_bytes // 8)
        cdef void* values = self.values.data
        cdef Py_ssize_t* filled = <Py_ssize_t*>self.filled.reserve(
            rows.starts[batch.size] * sizeof(Py_ssize_t)
        )
        for k in range(self.n_filled):  # nearly all values are zero already
            set_real(values, filled[k], float32, 0)
        self.n_filled = rows.starts[batch.size]
        for i in range(batch.size):
            first = (i - i % block) * self.n_lines + i % block
            for k in range(rows.starts[i], rows.starts[i + 1]):
                filled[k] = first + lines[rows.indices[k]] * block
                set_real(values, filled[k], float32, get_real(rows.values, k, float32))
        return 0

    cdef uint32_t* number_features(self, Batch batch) except NULL nogil:
        cdef Py_ssize_t k, feature, n_entries = batch.packed.starts[batch.size]
        cdef uint32_t* lines = <uint32_t*>self.lines.reserve(
            batch.kernel.n_features * sizeof(uint32_t)
        )
        cdef Py_ssize_t* used = <Py_ssize_t*>self.used.reserve(
            (n_entries + 1) * sizeof(Py_ssize_t)
        )
        for k in range(1, self.n_lines):
            lines[used[k]] = 0
        self.n_lines = 1
        for k in range(n_entries):
            feature = batch.packed.indices[k]
            if lines[feature] == 0:
                lines[feature], used[self.n_lines] = <uint32_t>self.n_lines, feature
                self.n_lines += 1
        return lines


cdef class StripPanel(ColumnPanel):
    """Sparse vectors of many features, which cost a row one vector step an entry."""

    cdef list strips

    def __cinit__(self, Kernel kernel not None, Py_ssize_t capacity):
        self.strips = [Strip() for _ in range(capacity // SIMD_PAD)]

    cdef int hold(self, Py_ssize_t first, Batch strip) except -1 nogil:
        (<Strip>item(self.strips, first // SIMD_PAD)).hold(strip)
        return ColumnPanel.hold(self, first, strip)

    cdef Py_ssize_t locate(self, Py_ssize_t first, PackedVectors* out) noexcept nogil:
        cdef void* strip = item(self.strips, first // SIMD_PAD)
        out.values, out.n_features = (<Strip>strip).values.data, (<Strip>strip).n_lines
        out.lines = <uint32_t*>(<Strip>strip).lines.data
        return min(ColumnPanel.locate(self, first, out), <Py_ssize_t>SIMD_PAD)
