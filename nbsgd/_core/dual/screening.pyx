"""Safe screening: proofs that a row's coefficient is already at its optimal value.

Each rule finds a region that holds the optimal weight vector w. The functions here
turn a region into an interval for each row's score ``w.phi(x)``, and the intervals into
a mask of screened rows. They see a vector of the feature space only through its scores
on the rows, and a row through its norm ``sqrt(k(x, x))``.
"""

import numpy as np

from libc.math cimport INFINITY, sqrt

from .kkt cimport Box, fall_offset, loss_of, rise_offset

# A row must clear the margin by this much.
cdef double CLEARANCE = 1e-9
# The relative error allowed for in a sum of the rows' weights.
cdef double SUM_ERROR = 1e-10
cdef Py_ssize_t HALVINGS = 16


cdef inline double leg(double hypotenuse, double other) noexcept nogil:
    return sqrt(max((hypotenuse - other) * (hypotenuse + other), 0.0))


def ball_bounds(centre, norms, double radius):
    """Bound the scores over a ball, given the scores of its centre."""
    half_width = radius * norms
    return centre - half_width, centre + half_width


def dome_bounds(
    const double[::1] along, const double[::1] norms, double radius, double height
):
    """Bound the scores over ``|w| <= radius, w.u >= height`` (Ogawa et al. 2013).

    `along` holds the scores of the unit vector u. A row's extreme lies on the sphere
    if the cutting plane leaves that point in, and otherwise on the rim.
    """
    cdef Py_ssize_t i, size = min(along.shape[0], norms.shape[0])
    low_array, high_array = np.empty(size), np.empty(size)
    cdef double[::1] low = low_array, high = high_array
    cdef double rim = leg(radius, height), q, norm, across
    with nogil:
        for i in range(size):
            q, norm = along[i], norms[i]
            across = rim * leg(norm, q)
            low[i], high[i] = height * q - across, height * q + across
            if -radius * q >= height * norm:
                low[i] = -radius * norm
            if radius * q >= height * norm:
                high[i] = radius * norm
    return low_array, high_array


def intersection_bounds(
    first, second, norms, double first_radius, double second_radius, double distance
):
    """Bound the scores over the common part of two balls, `distance` apart.

    The plane through the spheres' intersection cuts that lens into two domes.
    """
    if distance <= abs(first_radius - second_radius):
        if first_radius <= second_radius:
            return ball_bounds(first, norms, first_radius)
        return ball_bounds(second, norms, second_radius)
    along = (first - second) / distance
    cdef double height = (distance**2 + second_radius**2 - first_radius**2) / 2
    height /= distance
    low_1, high_1 = dome_bounds(-along, norms, first_radius, distance - height)
    low_2, high_2 = dome_bounds(along, norms, second_radius, height)
    return (
        np.minimum(first + low_1, second + low_2),
        np.maximum(first + high_1, second + high_2),
    )


def feasible_share(
    Box box, const double[::1] near, const double[::1] far, double wanted
):
    """Return how far from `near` towards `far` the loss first falls to `wanted`.

    Both are errors: residuals less their intercept. The loss is convex along the
    segment, so bisection finds the least share. If `far` is not enough, that is 1.
    """
    cdef double share, error, loss, low = 0, high = 1
    cdef Py_ssize_t i, _halving
    box.check((near, far))
    with nogil:
        for _halving in range(HALVINGS):
            share, loss = (low + high) / 2, 0
            for i in range(box.size):
                error = near[i] + share * (far[i] - near[i])
                loss += loss_of(error, box.lower[i], box.upper[i], box.epsilon)
            low, high = (low, share) if loss <= wanted else (share, high)
    return high


def proven_rows(
    Box box, const double[::1] coef, const double[::1] low, const double[::1] high
):
    """Mark the rows whose `coef` is optimal, given bounds on the optimal residuals.

    An optimal intercept is a weighted quantile of the residuals. Quantiles are
    monotone, so those of `low` and `high` bound it.
    """
    cdef double least = 0, most = 0, rise, fall
    cdef Py_ssize_t i
    box.check((coef, low, high))
    proven_array = np.empty(box.size, dtype=bool)
    cdef unsigned char[::1] proven = proven_array.view(np.uint8)
    if box.has_intercept:
        least = box.kink_quantile(coef, low, -SUM_ERROR, -INFINITY, INFINITY)
        most = box.kink_quantile(coef, high, SUM_ERROR, -INFINITY, INFINITY)
    with nogil:
        for i in range(box.size):
            rise = high[i] - least + rise_offset(coef[i], box.upper[i], box.epsilon)
            fall = low[i] - most + fall_offset(coef[i], box.lower[i], box.epsilon)
            proven[i] = (rise < -CLEARANCE) & (fall > CLEARANCE)
    return proven_array
