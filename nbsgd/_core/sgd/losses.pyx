"""The five losses of Le et al. (2016), the pinball loss, and two for many classes."""

from libc.math cimport INFINITY, exp, fabs, log, log1p

cdef double SHARE_TOLERANCE = 1e-3  # relative


def make_loss(str name, Py_ssize_t n_outputs, double epsilon, double quantile):
    """Make the loss of this name. Only the classifiers' take several outputs."""
    if name == "hinge":
        return Hinge(1) if n_outputs == 1 else CrammerSinger(n_outputs)
    if name == "log_loss":
        return Logistic(1) if n_outputs == 1 else Softmax(n_outputs)
    if name == "squared_error":
        return Squared(1)
    cdef Insensitive loss = Insensitive(1)
    loss.epsilon, loss.above, loss.below = epsilon, 2 * (1 - quantile), 2 * quantile
    return loss


cdef class Loss:
    """The default `implicit_share` suits a loss that is linear up to its kink."""

    def __cinit__(self, Py_ssize_t n_outputs):
        if n_outputs < 1:
            raise ValueError("A loss needs at least one output.")
        self.n_outputs = n_outputs

    cdef int check_target(self, double y) except -1 nogil:
        if self.n_outputs > 1 and not 0 <= y < self.n_outputs:
            with gil:
                raise ValueError(f"There is no class number {y}.")
        return 0

    cdef double excess(self, const double* f, double y) noexcept nogil:
        return 0

    cdef double slope(self, const double* f, double y, double* a) noexcept nogil:
        return 0

    cdef double implicit_share(
        self, const double* f, double y, const double* a, double eta_k, double* spare
    ) noexcept nogil:
        cdef double excess = self.excess(f, y), drop = eta_k * dot(a, a, self.n_outputs)
        return excess / drop if excess < drop else 1

    cdef double smoothed(
        self, const double* f, double y, double smoothing, double* a, double* curvature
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
    cdef double excess(self, const double* f, double y) noexcept nogil:
        return 1 - y * f[0]

    cdef double slope(self, const double* f, double y, double* a) noexcept nogil:
        a[0] = -y if y * f[0] <= 1 else 0
        return max(1 - y * f[0], 0.0)

    cdef double smoothed(
        self, const double* f, double y, double smoothing, double* a, double* curvature
    ) noexcept nogil:
        cdef double value = huber_hinge(1 - y * f[0], smoothing, a, curvature)
        a[0] *= -y
        return value


cdef class Insensitive(Loss):
    """Linear outside a tube, with one slope `above` the target and one `below`."""

    cdef double epsilon, above, below

    cdef double excess(self, const double* f, double y) noexcept nogil:
        cdef double slope = self.above if f[0] > y else self.below
        return slope * (fabs(f[0] - y) - self.epsilon)

    cdef double slope(self, const double* f, double y, double* a) noexcept nogil:
        cdef double excess = self.excess(f, y)
        a[0] = (self.above if f[0] > y else -self.below) if excess > 0 else 0
        return max(excess, 0.0)

    cdef double smoothed(
        self, const double* f, double y, double smoothing, double* a, double* curvature
    ) noexcept nogil:
        cdef double slope = 0, other = 0, residual = f[0] - y
        cdef double tube = self.epsilon
        cdef double over = huber_hinge(residual - tube, smoothing, a, curvature)
        cdef double under = huber_hinge(-residual - tube, smoothing, &slope, &other)
        a[0] = self.above * a[0] - self.below * slope
        curvature[0] = self.above * curvature[0] + self.below * other
        return self.above * over + self.below * under


cdef class CrammerSinger(Loss):
    """max over classes r of z_r, where z_r = 1 + f_r - f_y, but z_y = 0."""

    cdef Py_ssize_t runner_up(self, const double* f, Py_ssize_t label) noexcept nogil:
        """The class of highest score other than `label`."""
        cdef Py_ssize_t r, best = label == 0
        for r in range(self.n_outputs):
            if f[r] > f[best] and r != label:
                best = r
        return best

    cdef double excess(self, const double* f, double y) noexcept nogil:
        return 1 + f[self.runner_up(f, <Py_ssize_t>y)] - f[<Py_ssize_t>y]

    cdef double slope(self, const double* f, double y, double* a) noexcept nogil:
        cdef Py_ssize_t r, label = <Py_ssize_t>y, runner_up = self.runner_up(f, label)
        for r in range(self.n_outputs):
            a[r] = 0
        if f[label] - f[runner_up] <= 1:
            a[runner_up], a[label] = 1, -1
        return max(1 + f[runner_up] - f[label], 0.0)

    cdef double smoothed(
        self, const double* f, double y, double smoothing, double* a, double* curvature
    ) noexcept nogil:
        # Maximise p.z + smoothing (1 - |p|^2) / 4 over the simplex, by the projection
        # p = (2 z / smoothing - level)+, with the level that makes them sum to 1.
        cdef Py_ssize_t r, count, previous = -1, label = <Py_ssize_t>y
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

    cdef double slope(self, const double* f, double y, double* a) noexcept nogil:
        cdef double curvature = 0
        return self.smoothed(f, y, 0, a, &curvature)

    cdef double implicit_share(
        self, const double* f, double y, const double* a, double eta_k, double* spare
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
        self, const double* f, double y, const double* a, double eta_k, double* spare
    ) noexcept nogil:
        return 1 / (1 + eta_k)

    cdef double smoothed(
        self, const double* f, double y, double smoothing, double* a, double* curvature
    ) noexcept nogil:
        a[0], curvature[0] = f[0] - y, 1
        return a[0] * a[0] / 2


cdef class Logistic(SmoothLoss):
    cdef double smoothed(
        self, const double* f, double y, double smoothing, double* a, double* curvature
    ) noexcept nogil:
        cdef double odds = exp(-fabs(f[0])), unlikely = odds / (1 + odds)
        a[0] = -y * (unlikely if y * f[0] > 0 else 1 - unlikely)
        curvature[0] = unlikely * (1 - unlikely)
        return log1p(odds) + max(-y * f[0], 0.0)


cdef class Softmax(SmoothLoss):
    cdef double largest(self, const double* f) noexcept nogil:
        cdef Py_ssize_t r
        cdef double top = f[0]
        for r in range(self.n_outputs):
            top = max(top, f[r])
        return top

    cdef double smoothed(
        self, const double* f, double y, double smoothing, double* a, double* curvature
    ) noexcept nogil:
        cdef Py_ssize_t r
        cdef double total = 0, top = self.largest(f)
        for r in range(self.n_outputs):
            a[r] = exp(f[r] - top)
            total += a[r]
        for r in range(self.n_outputs):
            a[r] /= total
        curvature[0] = max(1 - dot(a, a, self.n_outputs), 0.0) / self.n_outputs
        a[<Py_ssize_t>y] -= 1
        return log(total) + top - f[<Py_ssize_t>y]
