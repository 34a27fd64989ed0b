# f holds a row's `n_outputs` scores and a gets the loss's slopes along them. y holds
# its `n_targets` targets: -1 or 1 for two classes, the index of the class for more.
# Arrays of targets are flat, row after row.
cdef class Loss:
    cdef readonly Py_ssize_t n_outputs, n_targets
    cdef readonly bint is_smooth

    cdef int check_target(self, const double* y) except -1 nogil
    # The margin violation: the loss if positive, else minus the distance to a loss.
    # Only a loss that is not smooth is asked for it.
    cdef double excess(self, const double* f, const double* y) noexcept nogil
    # Returns the loss.
    cdef double slope(self, const double* f, const double* y, double* a) noexcept nogil
    # The t in [0, 1] that minimises loss(f - t eta_k a) + t^2 eta_k |a|^2 / 2, for the
    # slopes a at f and eta_k = eta k(x, x). `spare` has room for two rows of scores.
    # Outputs with targets of their own each take their own share, by scaling a.
    cdef double implicit_share(
        self, const double* f, const double* y, double* a, double eta_k, double* spare
    ) noexcept nogil
    # The Huber-smoothed loss, for that width. Also gives its mean curvature.
    cdef double smoothed(
        self, const double* f, const double* y, double smoothing, double* a,
        double* curvature,
    ) noexcept nogil


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(n):
        total += a[i] * b[i]
    return total
