"""The SGD step of Le et al. (2016) on lam/2 |w|^2 + mean loss.

At step t, with a the loss's slope at row x: w <- (1 - 1/t) w - a phi(x) / (lam t),
then maintenance, then for the explicit squared error a projection on a ball.
"""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport isfinite, sqrt
from libc.stdint cimport uint64_t

from .maintenance cimport Maintenance
from .expansion cimport INTERCEPT, Expansion
from ..kernel.kernels cimport Batch
from .lookahead cimport Lookahead
from .losses cimport Loss, dot
from ..base.memory cimport Buffer, fetch_ahead
from ..base.rows cimport Rows
from ..base.thread_pool cimport ThreadPool


cdef enum:
    WORK_PER_RUN = 1 << 28  # multiply-adds, or a few hundredths of a second
    TARGETS_AHEAD = 4  # steps; shuffled rows would each wait for their target


cdef inline double uniform(uint64_t seed, uint64_t step) noexcept nogil:
    """A number in [0, 1) from the SplitMix64 hash, which has no state to keep."""
    cdef uint64_t z = seed + step * 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return ((z ^ (z >> 31)) >> 11) / 9007199254740992.0


# Fixed settings. A step's size is `rate` times the row's weight. If it `decays`,
# that is divided by t times `mean_weight` (if 0, the mean so far), and w shrinks.
cdef struct Rules:
    double rate, mean_weight
    double intercept_share  # the square of the constant feature
    bint decays, implicit, ball
    bint revisits  # whether a row may come again, and then adds to its own vector


# What the steps carry from one call to the next, beside the expansion.
cdef struct Progress:
    uint64_t seed
    Py_ssize_t step, n_maintained
    double total_weight, y_max
    # Two sums of the prequential loss (taken before each step), which Python resets.
    double recent_loss, recent_weight, block_loss, block_weight


@cython.final
cdef class Descent:
    """Takes steps on an expansion, by `rules`: a dict of the fields of `Rules`."""

    cdef readonly Expansion expansion
    cdef readonly Maintenance maintenance
    cdef readonly Py_ssize_t budget, cap
    cdef double beta
    cdef Rules rules
    cdef Progress state
    cdef Loss loss
    cdef Lookahead ahead
    cdef Batch batch
    cdef Buffer scratch
    cdef Py_ssize_t work

    def __cinit__(
        self, Maintenance maintenance not None, Loss loss not None, dict rules not None
    ):
        self.maintenance, self.expansion = maintenance, maintenance.expansion
        if loss.n_outputs != self.expansion.n_outputs:
            raise ValueError("The loss and the expansion differ in their outputs.")
        self.loss, self.rules = loss, rules
        self.expansion.keeps_norm = self.rules.ball
        self.budget = self.cap = PY_SSIZE_T_MAX
        self.ahead = Lookahead(self.expansion)
        self.batch, self.scratch = self.ahead.batch, Buffer()
        self.scratch.reserve(5 * loss.n_outputs * sizeof(double))

    @property
    def step(self):
        return self.state.step

    @property
    def n_maintained(self):
        return self.state.n_maintained

    def limit(self, Py_ssize_t budget, Py_ssize_t cap, double beta):
        """Maintain with probability beta / t above `budget`, and always above `cap`."""
        self.budget, self.cap, self.beta = budget, cap, beta

    def export_state(self):
        """Return the fields of `Progress`, by name."""
        return self.state

    def restore(self, **fields):
        """Set some or all of the fields of `Progress`."""
        state = self.export_state()
        if unknown := fields.keys() - state.keys():
            raise TypeError(f"A descent has no state named {sorted(unknown)}.")
        self.state = state | fields

    def run(
        self, Rows rows not None, const double[::1] targets not None,
        const double[::1] weights, const Py_ssize_t[::1] order, Py_ssize_t first,
        Py_ssize_t end, ThreadPool pool=None,
    ):
        """Step on the rows `order[first:end]`, or on that range if `order` is None.

        Returns after a bounded amount of work, with the index to resume from.
        """
        cdef Py_ssize_t n_chosen = rows.n_rows if order is None else order.shape[0]
        cdef Py_ssize_t width = self.loss.n_targets
        if not (
            0 <= first <= end <= n_chosen and targets.shape[0] == width * rows.n_rows
            and (weights is None or weights.shape[0] == rows.n_rows)
        ):
            raise ValueError("The targets, weights or order do not fit the rows.")
        cdef const Py_ssize_t* chosen = NULL
        if order is not None and first < end:
            rows.count_chosen(order[first:end])
            chosen = &order[0]
        cdef Py_ssize_t row, loaded = first
        self.work, self.batch.size, self.expansion.tiles.pool = 0, 0, pool
        with nogil:
            while self.work < WORK_PER_RUN and not self.is_busy() and first < end:
                if first == loaded + self.batch.size:
                    loaded = first
                    self.ahead.load(rows, chosen, first, end)
                row = first if chosen == NULL else chosen[first]
                if chosen != NULL and first + TARGETS_AHEAD < end:
                    fetch_ahead(&targets[width * chosen[first + TARGETS_AHEAD]])
                self.learn(
                    rows, row, first - loaded, &targets[width * row],
                    1 if weights is None else weights[row],
                )
                first += 1
        return first

    def settle(self):
        """Run a bounded amount of maintenance. Return whether the size fits `cap`."""
        cdef bint busy
        self.work, self.expansion.tiles.pool = 0, None
        with nogil:
            busy = self.is_busy()
        return not busy

    cdef bint is_busy(self) except -1 nogil:
        """Catch up on maintenance, and tell whether that used up the run's work."""
        cdef Py_ssize_t work
        while self.work < WORK_PER_RUN:
            work = self.maintenance.prepare()
            self.work += work
            if work == 0:
                if self.expansion.size <= self.cap:
                    return False
                self.maintain()
        return True

    cdef int learn(
        self, Rows rows, Py_ssize_t row, Py_ssize_t i, const double* y, double weight
    ) except -1 nogil:
        """One step, on `rows[row]`, which is row i of the batch."""
        cdef Py_ssize_t o, n = self.loss.n_outputs
        cdef double* scores = <double*>self.scratch.data
        cdef double* f = scores + n
        cdef double* a = f + n
        cdef double old_scale = self.expansion.scale
        self.loss.check_target(y)
        cdef void* values = self.ahead.kernel_row(i)
        self.expansion.score(values, scores)
        for o in range(n):
            f[o] = old_scale * (scores[o] + self.expansion.coef(INTERCEPT)[o])
            if not isfinite(f[o]):
                with gil:
                    raise OverflowError
        self.work += (self.expansion.size + 64) * (
            self.batch.packed.starts[i + 1] - self.batch.packed.starts[i] + n + 16
        )
        self.state.step += 1
        self.state.total_weight += weight
        self.note_loss(self.loss.slope(f, y, a), weight)

        cdef double size = self.rules.rate * weight, shrink = 1
        if self.rules.decays:
            size /= self.state.step * self.rules.mean_weight or self.state.total_weight
            shrink = 1 - 1.0 / self.state.step
        if self.rules.implicit:
            size *= self.implicit_share(f, y, a, shrink, size, self.batch.diagonal(i))
        self.expansion.rescale(shrink)
        if size * dot(a, a, n) > 0:
            for o in range(n):  # the scale may have been folded in
                scores[o] *= old_scale * shrink / self.expansion.scale
            self.descend(rows, row, values, scores, -size / self.expansion.scale, a)
        if self.expansion.keeps_norm:
            self.keep_in_ball(y)
        self.expansion.count_iterate()
        return 0

    cdef void note_loss(self, double loss, double weight) noexcept nogil:
        self.state.recent_loss += weight * loss
        self.state.recent_weight += weight
        self.state.block_loss += weight * loss
        self.state.block_weight += weight

    cdef double implicit_share(
        self, double* f, const double* y, double* a, double shrink, double size,
        double diagonal,
    ) noexcept nogil:
        """Take the slopes after shrinking, and the share of the step to take."""
        cdef Py_ssize_t o, n = self.loss.n_outputs
        if shrink != 1:
            for o in range(n):
                f[o] *= shrink
            self.loss.slope(f, y, a)
        if dot(a, a, n) == 0:
            return 0
        return self.loss.implicit_share(
            f, y, a, size * (diagonal + self.rules.intercept_share), a + n
        )

    cdef int descend(
        self, Rows rows, Py_ssize_t row, void* values, const double* scores,
        double factor, const double* a,
    ) except -1 nogil:
        """Add factor * a to the row's stored coefficients, and keep to the budget."""
        cdef Py_ssize_t slot = 0, size = self.expansion.size, step = self.state.step
        if self.rules.revisits:
            while slot < size and self.expansion.vectors[slot].source != row:
                slot += 1
        if slot == size or not self.rules.revisits:
            rows.read(row, &self.expansion.spare)
            slot = self.expansion.append(&self.expansion.spare, step, row)
        self.expansion.note_change(
            scores, factor, a, self.expansion.vectors[slot].diagonal
        )
        self.expansion.add(slot, factor, a)
        self.expansion.add(INTERCEPT, factor * self.rules.intercept_share, a)
        if slot == size and size >= self.budget and (
            size >= self.cap or uniform(self.state.seed, step) * step < self.beta
        ):
            if not rows.sparse:  # a sparse row's norm rounds differently
                self.expansion.newest_row = values  # it is the likeliest victim
            self.maintain()
        return 0

    cdef int maintain(self) except -1 nogil:
        self.work += self.expansion.size
        self.work += self.maintenance.shrink(self.expansion.ranking.weakest())
        self.state.n_maintained += 1
        return 0

    cdef void keep_in_ball(self, const double* y) noexcept nogil:
        """Keep |w|^2 within y_max^2 / lam. A constant step is like lam = 1 / (C t)."""
        cdef Py_ssize_t o, n = self.loss.n_targets
        self.state.y_max = max(self.state.y_max, sqrt(dot(y, y, n)))
        cdef double limit = self.state.y_max * self.state.y_max * self.rules.rate * (
            1 if self.rules.decays else self.state.total_weight
        )
        cdef double intercept, norm = self.expansion.norm
        for o in range(n if self.rules.intercept_share else 0):
            intercept = self.expansion.scale * self.expansion.coef(INTERCEPT)[o]
            norm += intercept * intercept / self.rules.intercept_share
        if norm > limit:
            self.expansion.rescale(sqrt(limit / norm))
