"""Panels for a few vectors at a time, past which many rows then stream.

They are only ever filled whole. Their tiles may leave the padding as it was.
"""

cimport cython
from libc.stdint cimport uint32_t

from .kernels cimport Batch, Kernel
from .panel cimport BlockPanel, Panel
from ..base.memory cimport Buffer, item
from ..base.rows cimport Rows
from ..simd.routines cimport (
    SIMD_LINE,
    SIMD_NARROW,
    SIMD_PAD,
    SIMD_RUN,
    SIMD_TERM_RUN,
    Formula,
    PackedRows,
    PackedVectors,
    Tile,
    get_real,
    padded,
    real_at,
    set_real,
)


cdef enum:
    MOST_COLUMNS = 1024
    MAP_ENTRIES = 1 << 17  # of all strips together, to stay in the second-level cache
    STRIP_LINES = 4  # of all strips together, for each row


cdef Panel make_column_panel(Kernel kernel):
    return StripPanel(kernel) if kernel.wide else NarrowPanel(kernel)


cdef Py_ssize_t most_columns(Kernel kernel, Py_ssize_t n_rows) noexcept:
    """How many vectors such a panel should hold at once, for so many rows."""
    if not kernel.wide:
        return MOST_COLUMNS
    # A strip's memory is slow to touch first, which only many rows make up for.
    cdef Py_ssize_t n_strips = min(
        MAP_ENTRIES // kernel.n_features, STRIP_LINES * n_rows // kernel.n_features
    )
    return min(SIMD_PAD * max(n_strips, 1), MOST_COLUMNS)


def rounding_steps(Py_ssize_t n_summands):
    """Bound the roundings that a summand meets in a dot product, plus in a term."""
    in_lanes = (min(n_summands, SIMD_TERM_RUN) + 3) // 4  # four lanes at the least
    in_product = min(n_summands, SIMD_RUN) + n_summands // SIMD_RUN
    return in_product + in_lanes + n_summands // SIMD_TERM_RUN


cdef inline Formula formula_of(Kernel kernel) noexcept nogil:
    cdef Formula formula = kernel.formula
    formula.in_runs = kernel.single
    return formula


cdef class NarrowPanel(BlockPanel):
    """Dense vectors, with as little work on the padding as the registers allow."""

    cdef void tile(
        self, Batch batch, Py_ssize_t first_row, Py_ssize_t n_rows, Py_ssize_t first,
        Py_ssize_t count, Tile out,
    ) noexcept nogil:
        cdef Formula formula = formula_of(self.kernel)
        cdef PackedVectors vectors = PackedVectors(
            self.values.data, self.terms.data, self.kernel.n_features, NULL
        )
        self.kernel.routines.tile(
            &formula, &batch.packed, first_row, n_rows, &vectors, first,
            (count + SIMD_NARROW - 1) // SIMD_NARROW * SIMD_NARROW, out,
        )


@cython.final
cdef class Strip:
    """SIMD_PAD sparse vectors, dense in the features that any of them uses.

    `lines` sends each such feature to its line, and all others to line 0, of zeros.
    """

    cdef Buffer values, lines, used
    cdef Py_ssize_t n_lines

    def __cinit__(self):
        self.values, self.lines, self.used = Buffer(), Buffer(), Buffer()

    cdef int hold(self, Batch batch) except -1 nogil:
        cdef const PackedRows* rows = &batch.packed
        cdef bint single = batch.kernel.single
        cdef Py_ssize_t i, k, first, block = SIMD_LINE // batch.kernel.itemsize
        cdef const uint32_t* lines = self.number_features(batch)
        cdef void* values = self.values.zeroed(
            self.n_lines * SIMD_PAD * batch.kernel.itemsize
        )
        for i in range(batch.size):
            first = (i - i % block) * self.n_lines + i % block
            for k in range(rows.starts[i], rows.starts[i + 1]):
                set_real(
                    values, first + lines[rows.indices[k]] * block, single,
                    get_real(rows.values, k, single),
                )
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


cdef class StripPanel(Panel):
    """Sparse vectors of many features, which cost a row one vector step an entry."""

    cdef list strips

    def __cinit__(self, Kernel kernel not None):
        self.strips = [Strip() for _ in range(MOST_COLUMNS // SIMD_PAD)]

    cdef int fill(
        self, Rows rows, const Py_ssize_t* chosen, Py_ssize_t count
    ) except -1 nogil:
        cdef void* terms = self.terms.reserve(padded(count) * self.kernel.itemsize)
        cdef Py_ssize_t i, first, strip
        for strip in range(padded(count) // SIMD_PAD):
            first = strip * SIMD_PAD
            self.scratch.load(
                rows, chosen, first, min(count - first, <Py_ssize_t>SIMD_PAD)
            )
            (<Strip>item(self.strips, strip)).hold(self.scratch)
            for i in range(self.scratch.size):
                set_real(terms, first + i, self.kernel.single, self.scratch.term(i))
        self.size = count
        return 0

    cdef void tile(
        self, Batch batch, Py_ssize_t first_row, Py_ssize_t n_rows, Py_ssize_t first,
        Py_ssize_t count, Tile out,
    ) noexcept nogil:
        cdef bint single = self.kernel.single
        cdef Formula formula = formula_of(self.kernel)
        cdef PackedVectors vectors
        cdef void* strip
        cdef Py_ssize_t done = 0
        while done < count:
            strip = item(self.strips, (first + done) // SIMD_PAD)
            vectors = PackedVectors(
                (<Strip>strip).values.data,
                real_at(self.terms.data, first + done, single),
                (<Strip>strip).n_lines,
                <uint32_t*>(<Strip>strip).lines.data,
            )
            self.kernel.routines.tile(
                &formula, &batch.packed, first_row, n_rows, &vectors, 0,
                SIMD_PAD, Tile(real_at(out.data, done, single), out.stride),
            )
            done += SIMD_PAD
