"""A tournament tree, which finds the slot of least |c|^2 k(x, x) in O(log size)."""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport INFINITY

from ..base.memory cimport Buffer

# Under the hinge loss all strengths are equal but for rounding. The oldest then loses.
cdef double TIE = 1 - 1e-9


cdef inline bint is_weaker(const Entrant* a, const Entrant* b) noexcept nogil:
    return (a.strength < TIE * b.strength) | (
        (TIE * a.strength <= b.strength) & (a.birth < b.birth)
    )


@cython.final
cdef class Tournament:
    """A binary tree in which node i holds the weaker of nodes 2i and 2i + 1.

    The `pending` slot's matches are put off, since it is often entered again at once.
    """

    def __cinit__(self):
        self.nodes = Buffer()

    cdef int reset(self, Py_ssize_t n_slots) except -1 nogil:
        """Make room for `n_slots`, all empty."""
        cdef Py_ssize_t i
        cdef Entrant* nodes = <Entrant*>self.nodes.reserve(
            2 * n_slots * sizeof(Entrant)
        )
        self.n_leaves, self.pending = n_slots, -1
        for i in range(2 * n_slots):
            nodes[i] = Entrant(INFINITY, PY_SSIZE_T_MAX, 0)
        return 0

    cdef void enter(
        self, Py_ssize_t slot, double strength, Py_ssize_t birth
    ) noexcept nogil:
        cdef Entrant* nodes = <Entrant*>self.nodes.data
        if slot != self.pending:
            self.replay()
        nodes[self.n_leaves + slot], self.pending = Entrant(strength, birth, slot), slot

    cdef void replay(self) noexcept nogil:
        """Play the pending slot's matches."""
        cdef Entrant* nodes = <Entrant*>self.nodes.data
        cdef Py_ssize_t slot = self.pending, i = self.n_leaves + slot
        cdef const Entrant* weaker
        self.pending = -1
        while slot >= 0 and i > 1:
            i >>= 1
            weaker = &nodes[2 * i + is_weaker(&nodes[2 * i + 1], &nodes[2 * i])]
            if weaker.slot == nodes[i].slot != slot:
                return  # nothing changes from here up
            nodes[i] = weaker[0]

    cdef void withdraw(self, Py_ssize_t slot) noexcept nogil:
        self.enter(slot, INFINITY, PY_SSIZE_T_MAX)

    cdef Py_ssize_t weakest(self) noexcept nogil:
        self.replay()
        return (<Entrant*>self.nodes.data)[1].slot
