/* The scans that choose the dual solver's next step. Part of body.h.
 *
 * Each finds the index of a largest value through an integer maximum, which compilers
 * vectorise: a rank is a value's leading bits, with its index in the last ones.
 */
#if REAL_BYTES == 4
#define rank int32_t
#else
#define rank int64_t
#endif

/* Orders values that are not negative, and puts the others below them. */
INLINE rank NAME(rank_of)(real value, rank index) {
    rank pattern;
    memcpy(&pattern, &value, sizeof pattern);
    return (pattern & -(rank)SIMD_SCAN) | index;
}

static TARGET ptrdiff_t NAME(select_single)(const Scan *scan, double step, const void *row) {
    real *restrict residual = scan->residual;
    const real *rise = scan->rise, *fall = scan->fall, *kernel = row, size = (real)step;
    rank best = 0;
    for (rank j = 0, count = (rank)scan->count; j < count; j++) {
        residual[j] -= size * kernel[j];
        const real up = residual[j] + rise[j], down = -(residual[j] + fall[j]);
        const rank candidate = NAME(rank_of)(up > down ? up : down, j);
        best = candidate > best ? candidate : best;
    }
    return best % SIMD_SCAN;
}

static TARGET ptrdiff_t NAME(select_i_up)(const Scan *scan, double step, const void *up_row,
                                          const void *low_row, double level) {
    real *restrict residual = scan->residual;
    const real *rise = scan->rise, *plus = up_row, *minus = low_row;
    const real size = (real)step, base = (real)level;
    rank best = -1;
    for (rank j = 0, count = (rank)scan->count; j < count; j++) {
        residual[j] -= size * (plus[j] - minus[j]);
        const rank candidate = NAME(rank_of)(residual[j] + rise[j] - base, j);
        best = candidate > best ? candidate : best;
    }
    return best % SIMD_SCAN;
}

static TARGET ptrdiff_t NAME(select_i_low)(const Scan *scan, ptrdiff_t i_up, const void *row,
                                          double tau, double *violation) {
    const real *residual = scan->residual, *fall = scan->fall, *kernel = row;
    const real *diagonal = scan->diagonal, own = diagonal[i_up], least = (real)tau;
    const real top = residual[i_up] + ((const real *)scan->rise)[i_up];
    rank best = 0, widest = 0;
    for (rank j = 0, count = (rank)scan->count; j < count; j++) {
        const real slope = top - (residual[j] + fall[j]);
        const real curvature = own + diagonal[j] - 2 * kernel[j];
        const real size = (real)__builtin_fabs(slope);
        const rank candidate =
            NAME(rank_of)(slope * size / (curvature > least ? curvature : least), j);
        rank width;
        memcpy(&width, &slope, sizeof width);
        best = candidate > best ? candidate : best;
        widest = width > widest ? width : widest;
    }
    real slope;
    memcpy(&slope, &widest, sizeof slope);
    *violation = slope;
    return best % SIMD_SCAN;
}

#undef rank
