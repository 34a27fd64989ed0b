"""Coordinate ascent on the dual of the Crammer-Singer hinge, with a stored Gram matrix.

Row i has the coefficients c = -C_i a, for some slopes a of its loss. Given all others,
the best c is a proximal step: with q = k(x, x) and the scores v = f - q c that the
others give it, a is the slope at v + q C_i e_y of the loss smoothed over 2 q C_i.
"""

from .losses cimport Loss, dot
from ..base.memory cimport Buffer
from ..kernel.kernels cimport Kernel
from ..simd.routines cimport Tile, get_real, padded, real_at, set_real


def padded_size(Py_ssize_t size):
    """The length that the rows of `gram` and `scores` need."""
    return padded(size)


def ascend(
    Kernel kernel not None, Loss loss not None, const unsigned char[:, ::1] gram,
    const double[::1] targets, const double[::1] bounds, double intercept_share,
    const Py_ssize_t[::1] order, double least_gap, double[:, ::1] coef,
    unsigned char[:, ::1] scores, double[::1] intercept,
):
    """Step on each row of `order` whose part of the duality gap exceeds `least_gap`.

    Changes `coef` (rows x classes), `scores` (classes x rows, without the intercept)
    and `intercept`, a weight on a constant feature. `gram` and `scores` are the bytes
    of matrices in the kernel's precision. Returns the gap summed over `order`.
    """
    cdef Py_ssize_t size = coef.shape[0], n = loss.n_outputs, stride = padded(size)
    if not (
        gram.shape[0] == targets.shape[0] == bounds.shape[0] == size
        and coef.shape[1] == scores.shape[0] == intercept.shape[0] == n > 1
        and loss.n_targets == 1
        and gram.shape[1] == scores.shape[1] == stride * kernel.itemsize
    ):
        raise ValueError("The arrays do not fit each other.")
    cdef Buffer scratch = Buffer()
    cdef double* f = <double*>scratch.reserve((2 * n + 1) * sizeof(double))
    cdef double* a = f + n
    cdef void* factor = a + n
    cdef void* all_scores = &scores[0, 0]
    cdef Py_ssize_t k, i, r, label
    cdef double gap, own, change, total = 0, curvature = 0
    with nogil:
        for k in range(order.shape[0]):
            i = order[k]
            if not 0 <= i < size:
                with gil:
                    raise IndexError(i)
            loss.check_target(&targets[i])
            label = <Py_ssize_t>targets[i]
            for r in range(n):
                f[r] = get_real(all_scores, r * stride + i, kernel.float32)
                f[r] += intercept[r]
            gap = bounds[i] * max(loss.excess(f, &targets[i]), 0.0)
            gap += dot(&coef[i, 0], f, n) - coef[i, label]
            total += gap
            own = get_real(&gram[i, 0], i, kernel.float32) + intercept_share
            if not (gap > least_gap and own * bounds[i] > 0):
                continue
            for r in range(n):
                f[r] -= own * coef[i, r]
            f[label] += own * bounds[i]
            loss.smoothed(f, &targets[i], 2 * own * bounds[i], a, &curvature)
            # The other classes' slopes vanish exactly, so derive the label's from them.
            a[label] = 0
            for r in range(n):
                a[label] -= a[r] * (r != label)
            for r in range(n):
                change = -bounds[i] * a[r] - coef[i, r]
                if change != 0:
                    coef[i, r] = -bounds[i] * a[r]
                    intercept[r] += intercept_share * change
                    set_real(factor, 0, kernel.float32, change)
                    kernel.routines.combine(
                        Tile(<void*>&gram[i, 0], 0), 1, stride, factor, 0, 0, 1,
                        Tile(real_at(all_scores, r * stride, kernel.float32), 0),
                    )
    return total
