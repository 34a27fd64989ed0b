"""Budget maintenance: four ways to remove one support vector, the victim."""

from libc.math cimport exp, fabs, log
from libc.string cimport memcpy

from .expansion cimport Expansion
from .inverse cimport Inverse
from .losses cimport dot
from ..base.memory cimport Buffer
from ..kernel.panel cimport Panel, make_panel
from ..base.rows cimport mix_rows
from ..simd.routines cimport SIMD_PAD, Tile, get_real, padded, real_at, set_real

import numpy as np


cdef enum:
    NEIGHBOURS = 4
    MERGE_ROUNDS = 3

# Times each vector's own k(x, x), so that an outlier's ridge swamps no other.
cdef double RIDGE = 1e-6
cdef double LEAST_DIAGONAL = 1e-194
cdef double LEAST_KERNEL = 1e-30


cdef inline double own_ridge(double share, double diagonal) noexcept nogil:
    return share * max(fabs(diagonal), LEAST_DIAGONAL)


def make_maintenance(str name, Expansion expansion not None):
    """Make the rule of this name. Projections need a float64 kernel."""
    if name.startswith("project") and expansion.kernel.float32:
        raise ValueError("Projection needs kernel values in float64.")
    return {
        "remove": Maintenance,
        "merge": Merging,
        "project": Projection,
        "project_nearest": NearestProjection,
    }[name](expansion)


cdef class Maintenance:
    """Plain removal, which is also the last step of the other strategies."""

    def __cinit__(self, Expansion expansion not None):
        self.expansion, self.scratch = expansion, Buffer()

    cdef Py_ssize_t prepare(self) except -1 nogil:
        return 0

    cdef Py_ssize_t shrink(self, Py_ssize_t victim) except -1 nogil:
        self.expansion.alter(victim, -1, self.expansion.coef(victim))
        self.expansion.remove(victim)
        return self.expansion.kernel.n_features if not self.expansion.kernel.wide else 0

    def export_state(self):
        """Return the arguments of `restore`: what the expansion does not determine."""
        return {}

    def restore(self, inverse, totals):
        pass


cdef class Merging(Maintenance):
    """The victim p and a partner q become z = h p + (1 - h) q, for the RBF kernel.

    With k = k(p, q), c_z = c_p k^((1 - h)^2) + c_q k^(h^2), and h maximises |c_z|
    (Wang, Crammer and Vucetic, 2012). The partner is picked by an estimate of the
    error, so that only one h is searched for. Its sign may differ from the victim's,
    which puts h outside [0, 1]: else coefficients could only ever grow.
    """

    cdef Py_ssize_t shrink(self, Py_ssize_t victim) except -1 nogil:
        cdef void* values = self.expansion.kernel_row(victim)
        cdef Py_ssize_t partner = self.find_partner(victim, values)
        if partner >= 0:
            self.merge(
                victim, partner,
                get_real(values, partner, self.expansion.kernel.float32),
            )
        return Maintenance.shrink(self, victim) * (self.expansion.size + 1)

    cdef Py_ssize_t find_partner(self, Py_ssize_t victim, void* values) except -2 nogil:
        cdef Py_ssize_t n = self.expansion.n_outputs
        cdef Py_ssize_t count = padded(self.expansion.size)
        cdef bint float32 = self.expansion.kernel.float32
        cdef Tile mirror = self.expansion.mirrored()
        cdef double* own = self.expansion.coef(victim)
        cdef void* dots = self.scratch.zeroed(count * self.expansion.kernel.itemsize)
        self.expansion.kernel.routines.combine(
            mirror, n, count, real_at(mirror.data, victim, float32),
            mirror.stride, 0, 1,
            Tile(dots, 0),
        )
        set_real(dots, victim, float32, 0)
        return self.expansion.kernel.routines.best_partner(
            values, dots, real_at(mirror.data, n * mirror.stride, float32),
            dot(own, own, n), count,
        )

    cdef int merge(self, Py_ssize_t p, Py_ssize_t q, double k) except -1 nogil:
        """Replace the partner by z, unless removal degrades w less."""
        cdef Py_ssize_t o, n = self.expansion.n_outputs
        cdef double* c_p = self.expansion.coef(p)
        cdef double* c_q = self.expansion.coef(q)
        cdef double pp = dot(c_p, c_p, n), pq = dot(c_p, c_q, n), qq = dot(c_q, c_q, n)
        cdef double log_k = log(max(k, LEAST_KERNEL)), k_p = 1, k_q = 1
        cdef double h = 0, zz = pp + 2 * pq + qq
        for _ in range(MERGE_ROUNDS + 1):
            h = k_p * (k_p * pp + k_q * pq) / zz
            k_p, k_q = exp(log_k * (1 - h) * (1 - h)), exp(log_k * h * h)
            zz = k_p * k_p * pp + 2 * k_p * k_q * pq + k_q * k_q * qq
        if not qq + 2 * k * pq <= zz:  # the error, pp + qq + 2 k pq - zz, exceeds pp
            return 0
        cdef double* c_z = <double*>self.scratch.reserve(n * sizeof(double))
        for o in range(n):
            c_z[o] = k_p * c_p[o] + k_q * c_q[o]
        mix_rows(
            h, &self.expansion.vectors[p].row, 1 - h, &self.expansion.vectors[q].row,
            &self.expansion.spare,
        )
        self.expansion.alter(q, -1, c_q)
        self.expansion.retire(q)
        self.expansion.set_vector(q, &self.expansion.spare)
        return self.expansion.alter(q, 1, c_z)


cdef class Projection(Maintenance):
    """The others gain c_p d, where (K_rest + ridge diag(K)) d = k(rest, p).

    The inverse may lack the newest vector, so that adding it and deleting the victim
    share a sweep. It is built anew when a pivot shows that it has lost accuracy.
    """

    cdef Inverse inverse
    cdef Py_ssize_t n_swaps
    cdef double ridge

    def __cinit__(self, Expansion expansion not None):
        self.inverse, self.ridge = Inverse(), RIDGE

    cdef Py_ssize_t prepare(self) except -1 nogil:
        cdef Py_ssize_t slot = self.inverse.size
        if slot == self.expansion.size:
            return 0
        if self.solve(slot):
            self.inverse.border()
        return (slot + 1) * (slot + 1)

    cdef bint solve(self, Py_ssize_t slot) except -1 nogil:
        """Get ready to add a vector, or else clear the inverse and return False."""
        cdef double diagonal = self.expansion.vectors[slot].diagonal
        self.inverse.ridge = own_ridge(self.ridge, diagonal)
        self.inverse.solve(<double*>self.expansion.kernel_row(slot), diagonal)
        if self.inverse.pivot >= self.inverse.ridge / 2:
            return True
        if self.n_swaps == 0:  # so a fresh inverse is not accurate enough either
            self.ridge *= 10
        self.inverse.clear()
        self.n_swaps = 0
        return False

    cdef Py_ssize_t shrink(self, Py_ssize_t victim) except -1 nogil:
        cdef Py_ssize_t slot, size = self.expansion.size
        while self.inverse.size < size - 1 or not (
            self.inverse.size == size or self.solve(size - 1)
        ):
            self.prepare()
        cdef double* h = self.inverse.delete(victim, self.inverse.size < size)
        cdef double* c_p = self.expansion.coef(victim)
        self.note_norm(victim, h)
        for slot in range(size):
            if slot != victim:
                self.expansion.add(slot, -h[slot] / h[victim], c_p)
        self.expansion.remove(victim)
        self.n_swaps += 1
        return 4 * size * size

    cdef void note_norm(self, Py_ssize_t victim, const double* h) noexcept nogil:
        """w loses c_p r, where r = sum h_j phi_j / h_p has r.phi_j = -ridge h_j / h_p.

        Only r.phi_p is greater, by 1 / h_p.
        """
        cdef Py_ssize_t slot, o, n = self.expansion.n_outputs
        cdef double* scores = <double*>self.expansion.scores.data
        cdef double ridge, overlap, length = 0
        for o in range(n):
            scores[o] = 0
        for slot in range(self.expansion.size):
            ridge = own_ridge(self.ridge, self.expansion.vectors[slot].diagonal)
            overlap = ((slot == victim) - ridge * h[slot]) / h[victim]
            length += overlap * h[slot] / h[victim]
            for o in range(n):
                scores[o] += overlap * self.expansion.coef(slot)[o]
        self.expansion.note_change(scores, -1, self.expansion.coef(victim), length)

    def export_state(self):
        cdef Py_ssize_t i, size = self.inverse.size
        cdef double[:, ::1] matrix = np.empty((size, size))
        for i in range(size):
            memcpy(&matrix[i, 0], self.inverse.row(i), size * sizeof(double))
        totals = np.array([self.ridge, self.n_swaps])
        return {"inverse": matrix.base, "totals": totals}

    def restore(self, const double[:, ::1] inverse not None, totals):
        cdef Py_ssize_t i, size = inverse.shape[0]
        if not (size == inverse.shape[1] <= self.expansion.size and totals[0] > 0):
            raise ValueError("The inverse does not fit the support vectors.")
        self.inverse.reserve(size + 1)
        for i in range(size):
            memcpy(self.inverse.row(i), &inverse[i, 0], size * sizeof(double))
        self.inverse.size, self.ridge = size, totals[0]
        self.n_swaps = int(totals[1])


cdef class NearestProjection(Maintenance):
    """Projection on the few vectors that are nearest in the kernel's space."""

    cdef Inverse inverse
    cdef Panel panel
    cdef Py_ssize_t[NEIGHBOURS + 1] nearest

    def __cinit__(self, Expansion expansion not None):
        self.inverse, self.panel = Inverse(), make_panel(expansion.kernel)

    cdef Py_ssize_t shrink(self, Py_ssize_t victim) except -1 nogil:
        cdef Py_ssize_t i, count = self.find_nearest(victim)
        cdef double[SIMD_PAD] values
        cdef double[NEIGHBOURS] weights
        cdef double* solution = NULL
        cdef double diagonal
        self.nearest[count] = victim
        self.inverse.clear()
        for i in range(count + 1):
            self.expansion.batch.load_row(&self.expansion.vectors[self.nearest[i]].row)
            self.panel.put(i, self.expansion.batch, 0)
            self.panel.tile(self.expansion.batch, 0, 1, 0, i + 1, Tile(&values[0], 0))
            diagonal = self.expansion.batch.diagonal(0)
            self.inverse.ridge = own_ridge(RIDGE, diagonal)
            solution = self.inverse.solve(values, diagonal)
            if i < count:
                self.inverse.border()
        memcpy(weights, solution, count * sizeof(double))
        for i in range(count):
            self.expansion.alter(
                self.nearest[i], weights[i], self.expansion.coef(victim)
            )
        return Maintenance.shrink(self, victim) * (self.expansion.size + 1)

    cdef Py_ssize_t find_nearest(self, Py_ssize_t victim) except -1 nogil:
        cdef double* values = <double*>self.expansion.kernel_row(victim)
        cdef double[NEIGHBOURS + 1] distances
        cdef double distance, own = self.expansion.vectors[victim].diagonal
        cdef Py_ssize_t slot, i, count = 0
        for slot in range(self.expansion.size):
            # Less a constant, which would swamp the tiny values of a radial kernel.
            distance = (self.expansion.vectors[slot].diagonal - own) - 2 * values[slot]
            if slot == victim:
                continue
            i = count
            while i > 0 and distance < distances[i - 1]:
                distances[i], self.nearest[i] = distances[i - 1], self.nearest[i - 1]
                i -= 1
            distances[i], self.nearest[i] = distance, slot
            count = min(count + 1, <Py_ssize_t>NEIGHBOURS)
        return count
