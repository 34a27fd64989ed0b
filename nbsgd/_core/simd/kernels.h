/* Kernel values for packed rows and vectors. Part of body.h.
 *
 * Packing scales the features so that, with s a sum over the row's non-zero features,
 *   rbf        k = 2^(s - |x|^2/2 - |z|^2/2)    s = sum x z
 *   laplacian  k = 2^(s - |z|_1)                s = sum |z| - |x - z|
 *   poly       k = (s + coef0)^degree           s = sum x z
 * The norms are the "terms" of the rows and vectors.
 */

/* The series are fits to 2^f on [-1/2, 1/2], good to the last bit or two. Below the
 * cutoff the result is 0, early enough that products stay normal numbers. */
#define TERMS (REAL_BYTES == 4 ? 6 : 12)
typedef struct { real cutoff, rounder, series[TERMS]; } NAME(Exp);
#if REAL_BYTES == 4
static const NAME(Exp) NAME(exp) = {-60, 0x1.8p23f, {
    0.00132647313f, 0.00967151275f, 0.0555073373f, 0.240222421f, 0.693146978f, 1,
}};
#else
static const NAME(Exp) NAME(exp) = {-500, 0x1.8p52, {
    4.4549605981865186e-10, 7.072585949269223e-09, 1.0178062445845774e-07,
    1.321544258792169e-06, 1.525273382983612e-05, 0.0001540353044173605,
    0.0013333558146416936, 0.009618129107606888, 0.0555041086648216,
    0.24022650695910097, 0.6931471805599453, 1,
}};
#endif

/* Read the constants here and no earlier. Compilers would keep them in registers
 * throughout, and put a tile's sums on the stack instead. */
INLINE NAME(Exp) NAME(fetch_exp)(void) {
    const NAME(Exp) *constants = &NAME(exp);
    __asm__ volatile("" : "+r"(constants));
    return *constants;
}

/* t = 2^min(t, 0), and 0 for NaN, in up to CHAINS registers. They go through the series
 * interleaved, to hide the latency of Horner's rule. */
INLINE void NAME(exp2)(const NAME(Exp) *e, int count, vec *t) {
    vec whole[CHAINS], fraction[CHAINS], power[CHAINS];
    EACH(i, count) {
        const vec clamped = MIN(t[i], SPLAT(0));
#if VECTOR_BYTES == 64
        whole[i] = X86(roundscale)(clamped, _MM_FROUND_TO_NEAREST_INT);
        fraction[i] = clamped - whole[i];
#else
        whole[i] = clamped + e->rounder; /* its low bits hold t, rounded */
        fraction[i] = clamped - (whole[i] - e->rounder);
#endif
        power[i] = SPLAT(e->series[0]);
    }
    EACH(k, TERMS - 1) EACH(i, count) power[i] = power[i] * fraction[i] + e->series[k + 1];
    EACH(i, count) {
#if VECTOR_BYTES == 64
        t[i] = X86(maskz_scalef)(JOIN(X86(cmp), _mask)(t[i], SPLAT(e->cutoff), _CMP_GT_OQ),
                                 power[i], whole[i]);
#else
        const bits exponent = (bits)whole[i] << (REAL_BYTES == 4 ? 23 : 52);
        t[i] = KEEP((bits)power[i] + exponent, t[i] > e->cutoff);
#endif
    }
}

INLINE vec NAME(polynomial)(const Formula *formula, vec sum) {
    vec base = sum + (real)formula->coef0, value = SPLAT(1);
    for (ptrdiff_t degree = formula->degree; degree; degree >>= 1) {
        if (degree & 1) value *= base;
        base *= base;
    }
    return value;
}

/* Turns sums[r][v] into kernel values. */
INLINE void NAME(kernel_values)(KernelKind kind, const Formula *formula, const NAME(Exp) *e,
                                int n_rows, int n_vecs, const real *row_terms,
                                const real *vector_terms, vec *sums) {
    EACH(i, n_rows * n_vecs) {
        const real *terms = vector_terms + i % n_vecs * LANES;
        if (kind == KERNEL_POLY) sums[i] = NAME(polynomial)(formula, sums[i]);
        if (kind == KERNEL_RBF) sums[i] -= row_terms[i / n_vecs] + AT(terms);
        if (kind == KERNEL_LAPLACIAN) sums[i] -= AT(terms);
        const int waiting = i % CHAINS + 1, is_last = i + 1 == n_rows * n_vecs;
        if ((kind == KERNEL_RBF || kind == KERNEL_LAPLACIAN) && (waiting == CHAINS || is_last))
            NAME(exp2)(e, waiting, sums + i + 1 - waiting);
    }
}

/* The register tile: sums[r][v] += scalars[r, k] (op) vectors[k, v] over all k.
 * `step` separates the vectors of one k from the next, `block_step` their blocks.
 * `ahead`, if given, is as many scalars that are fetched meanwhile, for the next tile. */
INLINE void NAME(accumulate)(int n_rows, int n_vecs, int absolute, ptrdiff_t count,
                             const real *scalars, ptrdiff_t row_step, ptrdiff_t scalar_step,
                             const ptrdiff_t *indices, const uint32_t *feature_map,
                             const real *vectors, ptrdiff_t step, ptrdiff_t block_step,
                             const real *ahead, vec *sums) {
    for (ptrdiff_t k = 0; k < count; k++) {
        if (ahead) __builtin_prefetch(ahead + k * n_rows, 0, 2);
        const ptrdiff_t feature = indices ? indices[k] : k;
        const real *entries = vectors + (feature_map ? feature_map[feature] : feature) * step;
        EACH(r, n_rows) {
            const real x = scalars[r * row_step + k * scalar_step];
            EACH(v, n_vecs) {
                const vec z = AT(entries + v * LANES / BLOCK * block_step + v * LANES % BLOCK);
                if (absolute) sums[r * n_vecs + v] += ABS(z) - ABS(x - z);
                else sums[r * n_vecs + v] += x * z;
            }
        }
    }
}

/* `indexed` is 0 for full rows, 1 for rows with indices, and 2 if the vectors have `feature_map`.
 * With `weights`, a row of `out` is one register, which gains the weighted values. */
INLINE void NAME(kernel_tile)(KernelKind kind, int n_rows, int n_vecs, int indexed,
                              const Formula *formula, const PackedRows *rows, ptrdiff_t row,
                              const PackedVectors *vectors, const real *weights,
                              ptrdiff_t slot, real *out, ptrdiff_t stride) {
    const ptrdiff_t start = rows->starts[row], count = rows->starts[row + 1] - start;
    const ptrdiff_t block_step = vectors->n_features * BLOCK;
    const real *block = (const real *)vectors->values + slot / BLOCK * block_step;
    const real *values = (const real *)rows->values + start;
    const real *row_terms = (const real *)rows->terms + row;
    const real *vector_terms = (const real *)vectors->terms + slot;
    vec sums[6 * PATCH];
    volatile vec earlier[6 * PATCH]; /* in memory, which leaves the registers to `sums` */
    for (ptrdiff_t done = 0, run = formula->in_runs ? SIMD_RUN : count;; done += run) {
        EACH(i, n_rows * n_vecs) sums[i] = SPLAT(0);
        NAME(accumulate)(n_rows, n_vecs, kind == KERNEL_LAPLACIAN,
                         count - done < run ? count - done : run, values + done, count, 1,
                         indexed ? rows->indices + start + done : NULL,
                         indexed == 2 ? vectors->feature_map : NULL,
                         block + slot % BLOCK + (indexed ? 0 : done * BLOCK), BLOCK, block_step,
                         n_rows > 1 ? values + n_rows * (count + done) : NULL, sums);
        if (done) EACH(i, n_rows * n_vecs) sums[i] += earlier[i];
        if (done + run >= count) break;
        EACH(i, n_rows * n_vecs) earlier[i] = sums[i];
    }
    const NAME(Exp) e = NAME(fetch_exp)();
    const int height = n_rows > 1 && n_vecs < CHAINS ? 2 : 1; /* to fill the chains */
    EACH(r, n_rows) {
        vec *entries = sums + r * n_vecs, total = SPLAT(0);
        if (r % height == 0)
            NAME(kernel_values)(kind, formula, &e, height, n_vecs, row_terms + r, vector_terms,
                                entries);
        if (weights) {
            EACH(v, n_vecs) total += entries[v] * AT(weights + slot + v * LANES);
            AT(out + r * stride) += total;
        } else {
            EACH(v, n_vecs) AT(out + r * stride + v * LANES) = entries[v];
        }
    }
}

/* Full rows go six at a time. Others go alone, against as many vectors as hide the
 * latency of their sums. */
INLINE void NAME(sweep)(KernelKind kind, const Formula *formula, const PackedRows *rows,
                        ptrdiff_t first_row, ptrdiff_t n_rows, const PackedVectors *vectors,
                        const real *weights, ptrdiff_t first, ptrdiff_t count, Tile tile) {
#define TILES(height, width, indexed, from, to)                                             \
    for (; j + (width) * LANES <= count; j += (width) * LANES)                              \
        for (ptrdiff_t r = from; r < to; r += height)                                       \
            NAME(kernel_tile)(kind, height, width, indexed, formula, rows, first_row + r,   \
                              vectors, weights, first + j,                                  \
                              (real *)tile.data + r * tile.stride + (weights ? 0 : j),      \
                              tile.stride)
    const ptrdiff_t grouped = rows->indices ? 0 : n_rows - n_rows % 6;
    ptrdiff_t j = 0;
    if (grouped) {
        TILES(6, PATCH, 0, 0, grouped);
        if (PATCH * LANES > 3 * SIMD_NARROW) TILES(6, 3 * SIMD_NARROW / LANES, 0, 0, grouped);
        if (PATCH * LANES > 2 * SIMD_NARROW) TILES(6, 2 * SIMD_NARROW / LANES, 0, 0, grouped);
        if (PATCH * LANES > SIMD_NARROW) TILES(6, SIMD_NARROW / LANES, 0, 0, grouped);
    }
    j = 0, count = (count + SIMD_PAD - 1) / SIMD_PAD * SIMD_PAD;
    if (vectors->feature_map) {
        /* Part of a strip is more likely to stay in the second-level cache. */
        TILES(1, (VECTOR_BYTES == 64 ? 4 : STRIP), 2, 0, n_rows);
    } else if (rows->indices) {
        /* Among many rows, a narrow strip of vectors stays in the first-level cache. */
        if (STRIP < 8 && n_rows == 1) TILES(1, 8, 1, 0, 1);
        TILES(1, STRIP, 1, 0, n_rows);
    } else {
        if (STRIP < 8) TILES(1, 8, 0, grouped, n_rows);
        TILES(1, STRIP, 0, grouped, n_rows);
    }
#undef TILES
}

static TARGET __attribute__((noinline)) void NAME(sweep_any)(
    const Formula *formula, const PackedRows *rows, ptrdiff_t first_row, ptrdiff_t n_rows,
    const PackedVectors *vectors, const real *weights, ptrdiff_t first, ptrdiff_t count, Tile out
) {
    /* Local copies, which the stores to `out` cannot be thought to change. */
    const PackedRows x = *rows;
    const PackedVectors z = *vectors;
#define CASE(kind)                                                                       \
    case kind:                                                                           \
        NAME(sweep)(kind, formula, &x, first_row, n_rows, &z, weights, first, count, out); \
        break
    switch (formula->kind) {
        CASE(KERNEL_RBF);
        CASE(KERNEL_LAPLACIAN);
        CASE(KERNEL_POLY);
        CASE(KERNEL_LINEAR);
    }
#undef CASE
}

static TARGET void NAME(tile)(const Formula *formula, const PackedRows *rows,
                              ptrdiff_t first_row, ptrdiff_t n_rows,
                              const PackedVectors *vectors, ptrdiff_t first, ptrdiff_t count,
                              Tile out) {
    NAME(sweep_any)(formula, rows, first_row, n_rows, vectors, NULL, first, count, out);
}

/* Float32 totals go on in float64 after eight tiles, as SIMD_SCORE_ROUNDINGS assumes. */
static TARGET void NAME(score)(const Formula *formula, const PackedRows *rows,
                               ptrdiff_t n_rows, const PackedVectors *vectors,
                               const void *weights, ptrdiff_t count, double *scores) {
    vec totals[SIMD_SCORED_ROWS];
    for (ptrdiff_t j = 0, run = 8 * PATCH * VECTOR_BYTES / 4; j < count; j += run) {
        memset(totals, 0, n_rows * sizeof(vec));
        NAME(sweep_any)(formula, rows, 0, n_rows, vectors, weights, j,
                        count - j < run ? count - j : run, (Tile){totals, LANES});
        for (ptrdiff_t r = 0; r < n_rows; r++) scores[r] += NAME(total)(totals[r]);
    }
}

static TARGET void NAME(finish)(const Formula *formula, double row_term,
                                const void *vector_terms, ptrdiff_t count, void *values) {
    const real term = (real)row_term;
    for (ptrdiff_t j = 0; j < count; j += LANES) {
        NAME(kernel_values)(formula->kind, formula, &NAME(exp), 1, 1, &term,
                            (const real *)vector_terms + j, (vec *)((real *)values + j));
    }
}
