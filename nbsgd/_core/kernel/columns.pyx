"""Panels that pack a few vectors at a time, to be multiplied with many rows.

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
    MAX_COLUMNS = 1024
    MAP_ENTRIES = 1 << 17  # of all strips together, to stay in the second-level cache
    MAP_ENTRIES_PER_ROW = 4  # the limit on those entries, for each row of the problem


cdef ColumnPanel make_column_panel(Kernel kernel, Py_ssize_t n_rows):
    """Make the kind that suits the kernel, of a size that suits so many rows."""
    if not kernel.wide:
        return DensePanel(kernel, MAX_COLUMNS)
    # Faulting in a strip's memory is slow, which pays only for many rows.
    cdef Py_ssize_t n_entries = min(MAP_ENTRIES, MAP_ENTRIES_PER_ROW * n_rows)
    cdef Py_ssize_t n_strips = max(n_entries // kernel.n_features, 1)
    return StripPanel(kernel, min(SIMD_PAD * n_strips, MAX_COLUMNS))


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
        out.values, out.feature_map = self.blocks.slot_values(first), NULL
        out.n_features = self.kernel.n_features
        return ColumnPanel.locate(self, first, out)


@cython.final
cdef class Strip:
    """SIMD_PAD sparse vectors, dense in the features that any of them uses.

    `feature_map` numbers those features from 1, and maps the others to 0, all zeros.
    """

    cdef Buffer values, feature_map, used, filled
    cdef Py_ssize_t n_mapped, n_filled

    def __cinit__(self):
        self.values, self.feature_map = Buffer(), Buffer()
        self.used, self.filled = Buffer(), Buffer()

    cdef int hold(self, Batch batch) except -1 nogil:
        cdef const PackedRows* rows = &batch.packed
        cdef bint float32 = batch.kernel.float32
        cdef Py_ssize_t i, k, first, block = SIMD_LINE // batch.kernel.itemsize
        cdef const uint32_t* feature_map = self.number_features(batch)
        cdef Py_ssize_t n_bytes = self.n_mapped * SIMD_PAD * batch.kernel.itemsize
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
            first = (i - i % block) * self.n_mapped + i % block
            for k in range(rows.starts[i], rows.starts[i + 1]):
                filled[k] = first + feature_map[rows.indices[k]] * block
                set_real(values, filled[k], float32, get_real(rows.values, k, float32))
        return 0

    cdef uint32_t* number_features(self, Batch batch) except NULL nogil:
        cdef Py_ssize_t k, feature, n_entries = batch.packed.starts[batch.size]
        cdef uint32_t* feature_map = <uint32_t*>self.feature_map.reserve(
            batch.kernel.n_features * sizeof(uint32_t)
        )
        cdef Py_ssize_t* used = <Py_ssize_t*>self.used.reserve(
            (n_entries + 1) * sizeof(Py_ssize_t)
        )
        for k in range(1, self.n_mapped):
            feature_map[used[k]] = 0
        self.n_mapped = 1
        for k in range(n_entries):
            feature = batch.packed.indices[k]
            if feature_map[feature] == 0:
                feature_map[feature] = <uint32_t>self.n_mapped
                used[self.n_mapped] = feature
                self.n_mapped += 1
        return feature_map


cdef class StripPanel(ColumnPanel):
    """Wide sparse vectors. Each non-zero of a row costs one SIMD step a strip."""

    cdef list strips

    def __cinit__(self, Kernel kernel not None, Py_ssize_t capacity):
        self.strips = [Strip() for _ in range(capacity // SIMD_PAD)]

    cdef int hold(self, Py_ssize_t first, Batch strip) except -1 nogil:
        (<Strip>item(self.strips, first // SIMD_PAD)).hold(strip)
        return ColumnPanel.hold(self, first, strip)

    cdef Py_ssize_t locate(self, Py_ssize_t first, PackedVectors* out) noexcept nogil:
        cdef void* strip = item(self.strips, first // SIMD_PAD)
        out.values, out.n_features = (<Strip>strip).values.data, (<Strip>strip).n_mapped
        out.feature_map = <uint32_t*>(<Strip>strip).feature_map.data
        return min(ColumnPanel.locate(self, first, out), <Py_ssize_t>SIMD_PAD)
