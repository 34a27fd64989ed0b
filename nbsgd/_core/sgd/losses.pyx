"""The five losses of Le et al. (2016), the pinball loss, and those for many outputs."""

from libc.math cimport INFINITY, exp, fabs, log, log1p, sqrt

from ..base.memory cimport item

cdef double SHARE_TOLERANCE = 1e-3  # relative
# A paced step moves a score by this many typical losses, in the geometric mean of its
# two slopes. Longer steps adapt sooner, but their noise pushes a quantile outwards.
cdef double PACE = 0.5
cdef double PACE_ROWS = 100  # that the typical loss and step are means of
cdef double PACE_REACH = 20  # the most that one row counts, in typical ones


def make_loss(
    str name, Py_ssize_t n_outputs, Py_ssize_t n_targets, double epsilon,
    double quantile, pace,
):
    """Make the loss of this name, for one target or for one target an output.

    `pace` is None, or has the state of a `Paced` loss for each output.
    """
    if n_targets > 1:
        paces = [None] * n_targets if pace is None else pace[:, None]
        return Separable(
            n_outputs, [make_loss(name, 1, 1, epsilon, quantile, own) for own in paces]
        )
    if name == "hinge":
        return Hinge(1) if n_outputs == 1 else CrammerSinger(n_outputs)
    if name == "log_loss":
        return Logistic(1) if n_outputs == 1 else Softmax(n_outputs)
    if name == "squared_error":
        return Squared(1)
    cdef Insensitive loss = Insensitive(1) if pace is None else Paced(1, pace[0])
    loss.epsilon, loss.above, loss.below = epsilon, 2 * (1 - quantile), 2 * quantile
    return loss


cdef class Loss:
    """The default `implicit_share` suits a loss that is linear up to its kink."""

    def __cinit__(self, Py_ssize_t n_outputs, *state):
        if n_outputs < 1:
            raise ValueError("A loss needs at least one output.")
        self.n_outputs, self.n_targets = n_outputs, 1

    cdef int check_target(self, const double* y) except -1 nogil:
        if self.n_outputs > self.n_targets and not 0 <= y[0] < self.n_outputs:
            with gil:
                raise ValueError(f"There is no class number {y[0]}.")
        return 0

    cdef double excess(self, const double* f, const double* y) noexcept nogil:
        return 0

    cdef double slope(self, const double* f, const double* y, double* a) noexcept nogil:
        return 0

    cdef double implicit_share(
        self, const double* f, const double* y, double* a, double eta_k, double* spare
    ) noexcept nogil:
        cdef double excess = self.excess(f, y), drop = eta_k * dot(a, a, self.n_outputs)
        return excess / drop if excess < drop else 1

    cdef double smoothed(
        self, const double* f, const double* y, double smoothing, double* a,
        double* curvature,
    ) noexcept nogil:
        return 0


cdef inline double huber_hinge(
    double x, double smoothing, double* slope, double* curvature
) noexcept nogil:
    """max(x, 0), with a parabola where |x| < smoothing / 2."""
    slope[0] = min(max(x / smoothing + 0.5, 0.0), 1.0)
    curvature[0] = 1 / smoothing if 0 < slope[0] < 1 else 0
    return x if slope[0] == 1 else smoothing / 2 * slope[0] * slope[0]


cdef class Hinge(Loss):
    cdef double excess(self, const double* f, const double* y) noexcept nogil:
        return 1 - y[0] * f[0]

    cdef double slope(self, const double* f, const double* y, double* a) noexcept nogil:
        a[0] = -y[0] if y[0] * f[0] <= 1 else 0
        return max(1 - y[0] * f[0], 0.0)

    cdef double smoothed(
        self, const double* f, const double* y, double smoothing, double* a,
        double* curvature,
    ) noexcept nogil:
        cdef double value = huber_hinge(1 - y[0] * f[0], smoothing, a, curvature)
        a[0] *= -y[0]
        return value


cdef class Insensitive(Loss):
    """Linear outside a tube, with one slope `above` the target and one `below`."""

    cdef double epsilon, above, below

    cdef double excess(self, const double* f, const double* y) noexcept nogil:
        cdef double slope = self.above if f[0] > y[0] else self.below
        return slope * (fabs(f[0] - y[0]) - self.epsilon)

    cdef double slope(self, const double* f, const double* y, double* a) noexcept nogil:
        cdef double excess = self.excess(f, y)
        a[0] = (self.above if f[0] > y[0] else -self.below) if excess > 0 else 0
        return max(excess, 0.0)

    cdef double smoothed(
        self, const double* f, const double* y, double smoothing, double* a,
        double* curvature,
    ) noexcept nogil:
        cdef double slope = 0, other = 0, residual = f[0] - y[0]
        cdef double tube = self.epsilon
        cdef double over = huber_hinge(residual - tube, smoothing, a, curvature)
        cdef double under = huber_hinge(-residual - tube, smoothing, &slope, &other)
        a[0] = self.above * a[0] - self.below * slope
        curvature[0] = self.above * curvature[0] + self.below * other
        return self.above * over + self.below * under


cdef class Paced(Insensitive):
    """Steps whose length follows the recent losses, and not the row's own residual.

    Implicit steps stop at the target, so they would balance the residuals' sizes, as
    a mean does. Only steps that are blind to the size balance the counts on either
    side. `state` has the count of the rows, and the running means of loss and eta_k.
    """

    cdef double[::1] state

    def __cinit__(self, Py_ssize_t n_outputs, double[::1] state not None):
        if state.shape[0] != 3:
            raise ValueError("A paced loss has three numbers of state.")
        self.state = state

    cdef double implicit_share(
        self, const double* f, const double* y, double* a, double eta_k, double* spare
    ) noexcept nogil:
        cdef double count = self.state[0], loss = self.state[1], size = self.state[2]
        cdef double own = self.excess(f, y)
        if not eta_k > 0:
            return 1
        if not (count > 0 and loss > 0 and size > 0):
            count, loss, size = 0, own, eta_k
        self.state[0] = count = min(count + 1, PACE_ROWS)
        self.state[1] = loss + (min(own, PACE_REACH * loss) - loss) / count
        self.state[2] = size + (min(eta_k, PACE_REACH * size) - size) / count
        cdef double length = PACE * loss / sqrt(self.above * self.below)
        return min(length / max(size, eta_k / PACE_REACH), 1.0)


cdef class CrammerSinger(Loss):
    """max over classes r of z_r, where z_r = 1 + f_r - f_y, but z_y = 0."""

    cdef Py_ssize_t runner_up(self, const double* f, Py_ssize_t label) noexcept nogil:
        """The class of highest score other than `label`."""
        cdef Py_ssize_t r, best = label == 0
        for r in range(self.n_outputs):
            if f[r] > f[best] and r != label:
                best = r
        return best

    cdef double excess(self, const double* f, const double* y) noexcept nogil:
        cdef Py_ssize_t label = <Py_ssize_t>y[0]
        return 1 + f[self.runner_up(f, label)] - f[label]

    cdef double slope(self, const double* f, const double* y, double* a) noexcept nogil:
        cdef Py_ssize_t r, label = <Py_ssize_t>y[0]
        cdef Py_ssize_t runner_up = self.runner_up(f, label)
        for r in range(self.n_outputs):
            a[r] = 0
        if f[label] - f[runner_up] <= 1:
            a[runner_up], a[label] = 1, -1
        return max(1 + f[runner_up] - f[label], 0.0)

    cdef double smoothed(
        self, const double* f, const double* y, double smoothing, double* a,
        double* curvature,
    ) noexcept nogil:
        # Maximise p.z + smoothing (1 - |p|^2) / 4 over the simplex, by the projection
        # p = (2 z / smoothing - level)+, with the level that makes them sum to 1.
        cdef Py_ssize_t r, count, previous = -1, label = <Py_ssize_t>y[0]
        cdef double total, level, top = -INFINITY
        for r in range(self.n_outputs):
            a[r] = 2 / smoothing * ((r != label) + f[r] - f[label])
            top = max(top, a[r])
        level = -1
        while True:  # the level only rises, so classes only drop out
            count, total = 0, 0
            for r in range(self.n_outputs):
                if a[r] - top > level:
                    count, total = count + 1, total + a[r] - top
            if count == previous or count == 0:
                break
            previous, level = count, max(level, (total - 1) / count)
        for r in range(self.n_outputs):
            a[r] = max(a[r] - top - level, 0.0)
        total = smoothing * ((top + level) / 2 + (1 + dot(a, a, self.n_outputs)) / 4)
        a[label] -= 1
        curvature[0] = 2 / smoothing * max(count - 1, 0) / self.n_outputs
        return total


cdef class SmoothLoss(Loss):
    """A differentiable loss, whose other methods are derived from `smoothed`."""

    def __cinit__(self, Py_ssize_t n_outputs):
        self.is_smooth = True

    cdef double slope(self, const double* f, const double* y, double* a) noexcept nogil:
        cdef double curvature = 0
        return self.smoothed(f, y, 0, a, &curvature)

    cdef double implicit_share(
        self, const double* f, const double* y, double* a, double eta_k, double* spare
    ) noexcept nogil:
        # No curvature exceeds 1, so the share is at least 1 / (1 + eta_k). Bisect its
        # logarithm until the slope after the step matches the step.
        cdef Py_ssize_t r, n = self.n_outputs
        cdef double share, high = 0, norm = dot(a, a, n)
        cdef double low = -log1p(min(eta_k, 1e300))
        while high - low > SHARE_TOLERANCE:
            share = exp((low + high) / 2)
            for r in range(n):
                spare[r] = f[r] - share * eta_k * a[r]
            self.slope(spare, y, spare + n)
            if dot(a, spare + n, n) > share * norm:
                low = (low + high) / 2
            else:
                high = (low + high) / 2
        return exp(low)


cdef class Squared(SmoothLoss):
    cdef double implicit_share(
        self, const double* f, const double* y, double* a, double eta_k, double* spare
    ) noexcept nogil:
        return 1 / (1 + eta_k)

    cdef double smoothed(
        self, const double* f, const double* y, double smoothing, double* a,
        double* curvature,
    ) noexcept nogil:
        a[0], curvature[0] = f[0] - y[0], 1
        return a[0] * a[0] / 2


cdef class Logistic(SmoothLoss):
    cdef double smoothed(
        self, const double* f, const double* y, double smoothing, double* a,
        double* curvature,
    ) noexcept nogil:
        cdef double odds = exp(-fabs(f[0])), unlikely = odds / (1 + odds)
        a[0] = -y[0] * (unlikely if y[0] * f[0] > 0 else 1 - unlikely)
        curvature[0] = unlikely * (1 - unlikely)
        return log1p(odds) + max(-y[0] * f[0], 0.0)


cdef class Softmax(SmoothLoss):
    cdef double largest(self, const double* f) noexcept nogil:
        cdef Py_ssize_t r
        cdef double top = f[0]
        for r in range(self.n_outputs):
            top = max(top, f[r])
        return top

    cdef double smoothed(
        self, const double* f, const double* y, double smoothing, double* a,
        double* curvature,
    ) noexcept nogil:
        cdef Py_ssize_t r
        cdef double total = 0, top = self.largest(f)
        for r in range(self.n_outputs):
            a[r] = exp(f[r] - top)
            total += a[r]
        for r in range(self.n_outputs):
            a[r] /= total
        curvature[0] = max(1 - dot(a, a, self.n_outputs), 0.0) / self.n_outputs
        a[<Py_ssize_t>y[0]] -= 1
        return log(total) + top - f[<Py_ssize_t>y[0]]


cdef class Separable(Loss):
    """The sum of the `parts`, each with an output and a target of its own."""

    cdef list parts

    def __cinit__(self, Py_ssize_t n_outputs, parts):
        self.parts, self.n_targets = list(parts), n_outputs
        if [(<Loss?>part).n_outputs for part in self.parts] != [1] * n_outputs:
            raise ValueError("The loss needs one target for each output.")
        self.is_smooth = self.parts[0].is_smooth

    cdef double excess(self, const double* f, const double* y) noexcept nogil:
        cdef Py_ssize_t o
        cdef double own, total = 0, nearest = -INFINITY
        for o in range(self.n_outputs):
            own = (<Loss>item(self.parts, o)).excess(f + o, y + o)
            total, nearest = total + max(own, 0.0), max(nearest, own)
        return nearest if total == 0 else total

    cdef double slope(self, const double* f, const double* y, double* a) noexcept nogil:
        cdef Py_ssize_t o
        cdef double total = 0
        for o in range(self.n_outputs):
            total += (<Loss>item(self.parts, o)).slope(f + o, y + o, a + o)
        return total

    cdef double implicit_share(
        self, const double* f, const double* y, double* a, double eta_k, double* spare
    ) noexcept nogil:
        cdef Py_ssize_t o
        for o in range(self.n_outputs):
            if a[o] != 0:
                a[o] *= (<Loss>item(self.parts, o)).implicit_share(
                    f + o, y + o, a + o, eta_k, spare
                )
        return 1

    cdef double smoothed(
        self, const double* f, const double* y, double smoothing, double* a,
        double* curvature,
    ) noexcept nogil:
        cdef Py_ssize_t o
        cdef double own = 0, total = 0
        curvature[0] = 0
        for o in range(self.n_outputs):
            total += (<Loss>item(self.parts, o)).smoothed(
                f + o, y + o, smoothing, a + o, &own
            )
            curvature[0] += own / self.n_outputs
        return total
