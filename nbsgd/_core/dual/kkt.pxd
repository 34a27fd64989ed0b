cimport cython
from libc.math cimport INFINITY


cdef inline double rise_offset(
    double coef, double upper, double epsilon
) noexcept nogil:
    """Added to the residual, the dual's gain per unit that `coef` rises."""
    if coef >= upper:
        return -INFINITY
    return epsilon if coef < 0 else -epsilon


cdef inline double fall_offset(
    double coef, double lower, double epsilon
) noexcept nogil:
    """Added to the residual, the dual's loss per unit that `coef` falls."""
    if coef <= lower:
        return INFINITY
    return -epsilon if coef > 0 else epsilon


cdef inline double loss_of(
    double error, double lower, double upper, double epsilon
) noexcept nogil:
    """A row's term of the primal, C and its weight included."""
    return upper * max(error - epsilon, 0.0) + lower * min(error + epsilon, 0.0)


cdef inline double violation_of(
    double highest_rise, double lowest_fall, bint has_intercept
) noexcept nogil:
    """The KKT violation: an intercept must lie between the two, or else zero must."""
    if has_intercept:
        return highest_rise - lowest_fall
    return max(highest_rise, -lowest_fall)


cdef inline double moved_by(
    double coef, double step, double limit
) noexcept nogil:
    """`coef + step`, landing exactly on `limit` where the step reaches it."""
    return limit if abs(step) >= abs(limit - coef) else coef + step


cdef inline double rise_limit(double coef, double upper) noexcept nogil:
    """The next kink above `coef`."""
    return 0 if coef < 0 else upper


cdef inline double fall_limit(double coef, double lower) noexcept nogil:
    """The next kink below `coef`."""
    return 0 if coef > 0 else lower


cdef inline double rescaled_coef(
    double coef, double ratio, double old_bound, double bound
) noexcept nogil:
    """`ratio * coef`, given the bounds on its side before and after."""
    if coef == old_bound or abs(ratio * coef) > abs(bound):
        return bound
    return ratio * coef


cpdef bint scaling_gains(
    double ratio, double linear_term, double squared_norm
) noexcept nogil


@cython.final
cdef class Box:
    cdef readonly const double[::1] lower, upper
    cdef readonly double epsilon
    cdef readonly bint has_intercept
    cdef Py_ssize_t size

    cdef int check(self, tuple arrays) except -1
    cdef (double, double) extremes(
        self, const double[::1] coef, const double[::1] residual
    ) noexcept nogil
    cdef double kink_quantile(
        self,
        const double[::1] coef,
        const double[::1] residual,
        double shift,
        double low,
        double high,
    ) except? -1 nogil
    cdef double best_intercept(
        self, const double[::1] coef, const double[::1] residual
    ) except? -1 nogil
    cdef (double, double) measure(
        self, const double[::1] coef, const double[::1] residual, double intercept
    ) noexcept nogil
