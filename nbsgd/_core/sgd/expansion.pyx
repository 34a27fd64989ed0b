"""The iterate w = scale * sum of stored[j] phi(vectors[j]), with its Polyak average.

Shrinking w changes `scale` alone. The sum of the iterates is stored * scale_sum -
offset, so a step updates the mean only where it changes a coefficient. A vector that
maintenance takes away is retired with its share of that sum.
"""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ..kernel.kernels cimport Batch, Kernel
from .losses cimport dot
from ..base.memory cimport Buffer, resize
from ..kernel.panel cimport make_panel
from ..kernel.products cimport BLOCK_ROWS, add_scores
from .rowlist cimport RowList
from ..base.rows cimport Row, Rows, copy_row, free_row, mix_rows, reserve_row
from ..simd.routines cimport SIMD_PAD, Tile, padded, set_real
from .tiles cimport TileJob
from .tournament cimport Tournament

import numpy as np

# Below this the scale is folded in, so that the stored values suit float32.
cdef double LEAST_SCALE = 1.0 / 256


@cython.final
cdef class Expansion:
    """Support vectors in slots 0 to size - 1, and their coefficients.

    `norm` is |w|^2 without the intercept. Maintenance makes it negative, for unknown,
    unless `keeps_norm` asks for the extra kernel rows that it takes to follow it.
    `mirror` holds the stored coefficients in the working precision, an output a row,
    and then a row of their squared norms.
    """

    def __cinit__(self, Kernel kernel not None, Py_ssize_t n_outputs):
        if n_outputs < 1:
            raise ValueError("An expansion needs at least one output.")
        self.kernel, self.n_outputs, self.scale = kernel, n_outputs, 1
        self.panel, self.batch = make_panel(kernel), Batch(kernel)
        self.ranking, self.stored, self.mirror = Tournament(), Buffer(), Buffer()
        self.values, self.scores, self.changed = Buffer(), Buffer(), Buffer()
        self.tiles = TileJob(self.panel)
        self.scores.reserve(n_outputs * sizeof(double))
        self.origin.sparse, self.retired = True, self.new_list()
        self.grow()

    def __dealloc__(self):
        cdef Py_ssize_t slot
        for slot in range(self.capacity):
            free_row(&self.vectors[slot].row)
        free(self.vectors)
        free_row(&self.spare)

    cdef Py_ssize_t append(
        self, const Row* row, Py_ssize_t birth, Py_ssize_t source
    ) except -1 nogil:
        """Add a vector with zero coefficients, and return its slot."""
        cdef Py_ssize_t slot = self.size
        if slot == self.capacity:
            self.grow()
        self.set_vector(slot, row)
        self.vectors[slot].birth, self.vectors[slot].source = birth, source
        self.size += 1
        return slot

    cdef int set_vector(self, Py_ssize_t slot, const Row* row) except -1 nogil:
        """Store a vector in the kernel's one form, so that it always packs alike."""
        cdef Row* own = &self.vectors[slot].row
        cdef Py_ssize_t k
        if self.kernel.wide:
            mix_rows(1, row, 1, &self.origin, own)
        elif row.sparse:
            reserve_row(own, self.kernel.n_features, False)
            memset(own.values, 0, own.count * sizeof(double))
            for k in range(row.count):
                own.values[row.indices[k]] = row.values[k]
        else:
            copy_row(row, own)
        self.vectors[slot].source = -1
        return self.pack(slot)

    cdef int pack(self, Py_ssize_t slot) except -1 nogil:
        self.changed.reserve((self.n_changed + 1) * sizeof(Py_ssize_t))
        (<Py_ssize_t*>self.changed.data)[self.n_changed] = slot
        self.n_changed, self.newest_row = self.n_changed + 1, NULL
        self.batch.load_row(&self.vectors[slot].row)
        self.vectors[slot].diagonal = self.batch.diagonal(0)
        return self.panel.put(slot, self.batch, 0)

    cdef int retire(self, Py_ssize_t slot) except -1 nogil:
        """Take a vector out of the running mean, before its slot gets another."""
        cdef double* total = <double*>self.scores.data
        cdef double* coef = self.coef(slot)
        cdef Py_ssize_t o, n = self.n_outputs
        self.take_sum(slot, total)
        if self.keeps_retired and dot(total, total, n) > 0:
            self.retired.append(&self.vectors[slot].row, total)
        for o in range(n):
            coef[n + o] = coef[o] * self.scale_sum
        return 0

    cdef void take_sum(self, Py_ssize_t slot, double* out) noexcept nogil:
        cdef double* coef = self.coef(slot)
        cdef Py_ssize_t o
        for o in range(self.n_outputs):
            out[o] = coef[o] * self.scale_sum - coef[self.n_outputs + o]

    cdef int remove(self, Py_ssize_t slot) except -1 nogil:
        """Forget a vector, whose slot the last one takes. Leaves `norm` as it is."""
        cdef Py_ssize_t last = self.size - 1
        cdef Vector* vectors = self.vectors
        cdef size_t n_bytes = 2 * self.n_outputs * sizeof(double)
        self.retire(slot)
        if slot != last:
            vectors[slot], vectors[last] = vectors[last], vectors[slot]
            memcpy(self.coef(slot), self.coef(last), n_bytes)
            self.pack(slot)
            self.sync_slot(slot)
        memset(self.coef(last), 0, n_bytes)
        self.size = self.panel.size = last
        self.newest_row = NULL
        self.sync_slot(last)
        return 0

    cdef double* coef(self, Py_ssize_t slot) noexcept nogil:
        """A slot's stored coefficients. Their offsets follow them."""
        return <double*>self.stored.data + 2 * (slot + 1) * self.n_outputs

    cdef void add(self, Py_ssize_t slot, double factor, const double* c) noexcept nogil:
        """stored[slot] += factor * c. Leaves `norm` as it is."""
        cdef double* coef = self.coef(slot)
        cdef double change
        cdef Py_ssize_t o
        for o in range(self.n_outputs):
            change = factor * c[o]
            coef[self.n_outputs + o] += change * self.scale_sum
            coef[o] += change
        if slot != INTERCEPT:
            self.sync_slot(slot)

    cdef int alter(
        self, Py_ssize_t slot, double factor, const double* c
    ) except -1 nogil:
        """Like `add`, but also update `norm`, or mark it as unknown."""
        cdef double* scores = <double*>self.scores.data
        if self.keeps_norm:
            self.newest_row = NULL
            self.score(self.kernel_row(slot), scores)
            self.note_change(scores, factor, c, self.vectors[slot].diagonal)
        else:
            self.norm = -1
        self.add(slot, factor, c)
        return 0

    cdef void note_change(
        self, const double* scores, double factor, const double* c, double diagonal
    ) noexcept nogil:
        """Update `norm` for adding factor * c to a vector with these stored scores."""
        cdef double change = factor * (
            2 * dot(c, scores, self.n_outputs)
            + factor * dot(c, c, self.n_outputs) * diagonal
        )
        if self.norm >= 0:
            self.norm = max(self.norm + self.scale * self.scale * change, 0.0)

    cdef void sync_slot(self, Py_ssize_t slot) noexcept nogil:
        """Copy a slot's coefficients to `mirror`, and update its rank."""
        cdef double* coef = self.coef(slot)
        cdef double norm = dot(coef, coef, self.n_outputs)
        cdef Py_ssize_t o
        for o in range(self.n_outputs + 1):
            set_real(
                self.mirror.data, o * self.capacity + slot, self.kernel.float32,
                coef[o] if o < self.n_outputs else norm,
            )
        if slot < self.size:
            self.ranking.enter(
                slot, norm * self.vectors[slot].diagonal, self.vectors[slot].birth
            )
        else:
            self.ranking.withdraw(slot)

    cdef void rescale(self, double factor) noexcept nogil:
        """Multiply w and the intercept by a factor in [0, 1]."""
        cdef Py_ssize_t slot, o
        cdef double* coef
        self.scale *= factor
        if self.norm > 0:
            self.norm *= factor * factor
        if self.scale >= LEAST_SCALE:
            return
        for slot in range(INTERCEPT, self.size):
            coef = self.coef(slot)
            for o in range(self.n_outputs):
                coef[self.n_outputs + o] -= coef[o] * self.scale_sum
                coef[o] *= self.scale
            if slot != INTERCEPT:
                self.sync_slot(slot)
        self.scale, self.scale_sum = 1, 0

    cdef void count_iterate(self) noexcept nogil:
        """Add the present w to the running mean."""
        self.scale_sum += self.scale
        self.n_summed += 1

    cdef void* kernel_row(self, Py_ssize_t slot) except NULL nogil:
        """One vector's kernel values, valid until the next call."""
        if slot == self.size - 1 and self.newest_row != NULL:
            return self.newest_row
        self.batch.load_row(&self.vectors[slot].row)
        self.tiles.fill(self.batch, 0, 1, Tile(self.values.data, 0))
        return self.values.data

    cdef void score(self, void* values, double* scores) noexcept nogil:
        """Score a row of kernel values by the stored coefficients alone."""
        memset(scores, 0, self.n_outputs * sizeof(double))
        self.kernel.routines.reduce(
            Tile(values, 0), 1, padded(self.size), self.mirrored(), self.n_outputs,
            scores,
        )

    cdef Tile mirrored(self) noexcept nogil:
        return Tile(self.mirror.data, self.capacity)

    cdef int grow(self) except -1 nogil:
        cdef Py_ssize_t slot, capacity = max(2 * self.capacity, <Py_ssize_t>SIMD_PAD)
        self.stored.reserve(2 * (capacity + 1) * self.n_outputs * sizeof(double))
        self.values.reserve(capacity * self.kernel.itemsize)
        self.vectors = <Vector*>resize(self.vectors, capacity * sizeof(Vector))
        memset(
            &self.vectors[self.capacity], 0, (capacity - self.capacity) * sizeof(Vector)
        )
        self.mirror.zeroed((self.n_outputs + 1) * capacity * self.kernel.itemsize)
        self.ranking.reset(capacity)
        self.capacity = capacity
        for slot in range(self.size):
            self.sync_slot(slot)
        return 0

    cdef RowList new_list(self):
        return RowList(self.kernel.n_features, self.n_outputs, self.kernel.wide)

    def score_rows(
        self, Rows rows not None, double offset, double factor,
        double[:, :, ::1] out not None, Py_ssize_t member,
    ):
        """Write factor * f(x) + offset into `out[row, member:]`, as far as it goes."""
        cdef Py_ssize_t i, o, count, first = 0, n = self.n_outputs
        cdef double* f = <double*>self.scores.reserve(BLOCK_ROWS * n * sizeof(double))
        if not (
            rows.n_features == self.kernel.n_features and rows.n_rows == out.shape[0]
            and 0 <= member and n <= (out.shape[1] - member) * out.shape[2]
        ):
            raise ValueError("The rows or the result do not fit the expansion.")
        factor *= self.scale
        while first < rows.n_rows:
            count = min(<Py_ssize_t>BLOCK_ROWS, rows.n_rows - first)
            self.batch.load(rows, NULL, first, count)
            memset(f, 0, count * n * sizeof(double))
            add_scores(self.panel, self.batch, self.mirrored(), n, self.values, f)
            for i in range(count):
                for o in range(n):
                    (&out[first + i, member, 0])[o] = offset + factor * (
                        f[i * n + o] + self.coef(INTERCEPT)[o]
                    )
            first += count

    def copy_vectors(self):
        """Return the vectors in float64: CSR for a wide kernel, else dense."""
        cdef RowList living = self.new_list()
        cdef Py_ssize_t slot
        if not self.kernel.wide:
            living.values.reserve(self.size * self.kernel.n_features * sizeof(double))
        for slot in range(self.size):
            living.append(&self.vectors[slot].row, self.coef(slot))
        return living.copy()[0]

    def copy_stored(self):
        """Return [intercept, *slots] x [coefficients, offsets] x outputs."""
        table = np.empty((self.size + 1, 2, self.n_outputs))
        cdef double[:, :, ::1] view = table
        memcpy(&view[0, 0, 0], self.stored.data, table.nbytes)
        return table

    def mean(self):
        """Return the mean of the one or more iterates since `restart_mean`.

        That is the retired vectors, and [intercept, *slots, *retired] x outputs.
        """
        table = self.copy_stored()
        vectors, sums = self.retired.copy()
        living = table[:, 0] * self.scale_sum - table[:, 1]
        return vectors, np.concatenate([living, sums]) / self.n_summed

    def restart_mean(self):
        cdef Py_ssize_t slot
        cdef size_t n_bytes = self.n_outputs * sizeof(double)
        for slot in range(INTERCEPT, self.size):
            memset(self.coef(slot) + self.n_outputs, 0, n_bytes)
        self.scale_sum, self.n_summed, self.retired.size = 0, 0, 0

    def export_state(self):
        """Return the arguments of `restore`."""
        births = [self.vectors[slot].birth for slot in range(self.size)]
        retired, sums = self.retired.copy()
        return {
            "vectors": self.copy_vectors(),
            "stored": self.copy_stored(),
            "births": np.array(births, np.intp),
            "totals": np.array([self.scale, self.norm, self.scale_sum, self.n_summed]),
            "retired": retired,
            "sums": sums,
        }

    def restore(
        self, vectors, const double[:, :, ::1] stored not None,
        const Py_ssize_t[::1] births not None, totals, retired,
        const double[:, ::1] sums not None,
    ):
        """Fill an empty expansion."""
        cdef Rows rows = Rows(vectors), gone = Rows(retired)
        cdef Py_ssize_t i, n = self.n_outputs
        if not (
            self.size == 0
            and rows.n_features == gone.n_features == self.kernel.n_features
            and rows.n_rows == births.shape[0] == stored.shape[0] - 1
            and gone.n_rows == sums.shape[0] and gone.sparse == self.kernel.wide
            and stored.shape[1] == 2 and stored.shape[2] == sums.shape[1] == n
        ):
            raise ValueError("The coefficients do not fit the support vectors.")
        for i in range(gone.n_rows):
            gone.read(i, &self.spare)
            self.retired.append(&self.spare, &sums[i, 0])
        for i in range(rows.n_rows):
            rows.read(i, &self.spare)
            self.append(&self.spare, births[i], -1)
        memcpy(self.stored.data, &stored[0, 0, 0], stored.nbytes)
        for i in range(self.size):
            self.sync_slot(i)
        self.scale, self.norm, self.scale_sum = totals[:3]
        self.n_summed = int(totals[3])
