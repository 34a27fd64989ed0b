/* Products of a tile of kernel values with coefficients. Part of body.h. */

/* Dot products of n_rows rows with n_coefs rows, each in n_chains interleaved sums.
 * Only the first `wanted` rows of coefficients exist; the last stands in for the rest. */
INLINE void NAME(dots)(int n_rows, int n_coefs, int n_chains, const real *rows,
                       ptrdiff_t stride, ptrdiff_t count, const real *coef,
                       ptrdiff_t coef_stride, ptrdiff_t wanted, double *scores,
                       ptrdiff_t n_outputs) {
    vec sums[12];
    const real *coefs[4];
    EACH(i, n_rows * n_coefs * n_chains) sums[i] = SPLAT(0);
    EACH(c, n_coefs) coefs[c] = coef + (c < wanted ? c : wanted - 1) * coef_stride;
    for (ptrdiff_t j = 0; j < count; j += n_chains * LANES)
        EACH(c, n_coefs) EACH(r, n_rows) EACH(u, n_chains) {
            const ptrdiff_t at = j + u * LANES;
            sums[(r * n_coefs + c) * n_chains + u] += AT(rows + r * stride + at) * AT(coefs[c] + at);
        }
    EACH(r, n_rows) EACH(c, n_coefs) {
        vec sum = sums[(r * n_coefs + c) * n_chains];
        EACH(u, n_chains - 1) sum += sums[(r * n_coefs + c) * n_chains + u + 1];
        if (c < wanted) scores[r * n_outputs + c] += NAME(total)(sum);
    }
}

static TARGET void NAME(reduce)(Tile tile, ptrdiff_t n_rows, ptrdiff_t count, Tile coef,
                                ptrdiff_t n_outputs, double *scores) {
#define DOTS(rows, coefs, chains)                                                          \
    NAME(dots)(rows, coefs, chains, (const real *)tile.data + r * tile.stride, tile.stride, \
               count, (const real *)coef.data + c * coef.stride, coef.stride, n_outputs - c, \
               scores + r * n_outputs + c, n_outputs)
    ptrdiff_t r = 0, c = 0;
    if (n_outputs == 1) {
        for (; r < n_rows; r++) DOTS(1, 1, STRIP);
        return;
    }
    for (; c < n_outputs; c += 4) {
        for (r = 0; r + 3 <= n_rows; r += 3) DOTS(3, 4, 1);
        for (; r < n_rows; r++) DOTS(1, 4, 1);
    }
#undef DOTS
}

INLINE void NAME(weighted_sums)(int multiply, int n_outputs, int n_vecs, const real *rows,
                                ptrdiff_t stride, ptrdiff_t n_rows, const real *weights,
                                ptrdiff_t row_step, ptrdiff_t output_step, real *out,
                                ptrdiff_t out_stride) {
    vec sums[6 * PATCH];
    EACH(i, n_outputs * n_vecs) sums[i] = SPLAT(0);
    NAME(accumulate)(n_outputs, n_vecs, 0, n_rows, weights, output_step, row_step, NULL, NULL,
                     rows, stride, BLOCK, NULL, sums);
    EACH(o, n_outputs) EACH(v, n_vecs) {
        real *cell = out + o * out_stride + v * LANES;
        AT(cell) = multiply ? AT(cell) * sums[o * n_vecs + v] : AT(cell) + sums[o * n_vecs + v];
    }
}

INLINE void NAME(apply_sums)(int multiply, Tile tile, ptrdiff_t n_rows, ptrdiff_t count,
                             const real *weights, ptrdiff_t row_step, ptrdiff_t output_step,
                             ptrdiff_t n_outputs, Tile out) {
#define SUMS(outputs, vecs)                                                                 \
    for (ptrdiff_t v = j; v < j + STRIP * LANES; v += vecs * LANES)                         \
        NAME(weighted_sums)(multiply, outputs, vecs, (const real *)tile.data + v, tile.stride, \
                            n_rows, weights + o * output_step, row_step, output_step,       \
                            (real *)out.data + o * out.stride + v, out.stride)
    for (ptrdiff_t j = 0; j < count; j += STRIP * LANES) {
        ptrdiff_t o = 0;
        for (; o + 6 <= n_outputs; o += 6) SUMS(6, PATCH);
        for (; o + 2 <= n_outputs; o += 2) SUMS(2, 4);
        for (; o < n_outputs; o++) SUMS(1, STRIP);
    }
#undef SUMS
}

static TARGET void NAME(combine)(Tile tile, ptrdiff_t n_rows, ptrdiff_t count,
                                 const void *weights, ptrdiff_t row_step,
                                 ptrdiff_t output_step, ptrdiff_t n_outputs, Tile out) {
    NAME(apply_sums)(0, tile, n_rows, count, weights, row_step, output_step, n_outputs, out);
}

static TARGET void NAME(modulate)(Tile tile, ptrdiff_t n_rows, ptrdiff_t count, Tile coef,
                                  ptrdiff_t n_outputs, const void *slopes) {
    NAME(apply_sums)(1, coef, n_outputs, count, slopes, 1, n_outputs, n_rows, tile);
}

INLINE void NAME(add_columns)(const real *const *columns, const double *weights,
                              ptrdiff_t n_columns, const ptrdiff_t *offsets, ptrdiff_t start,
                              ptrdiff_t count, double *restrict sums) {
    enum { TOGETHER = 8 }; /* so that their fetches overlap */
    for (ptrdiff_t done = 0; done < n_columns; done += TOGETHER) {
        const real *group[TOGETHER];
        double factors[TOGETHER];
        EACH(k, TOGETHER) {
            group[k] = columns[done + k < n_columns ? done + k : n_columns - 1] + start;
            factors[k] = done + k < n_columns ? weights[done + k] : 0;
        }
        for (ptrdiff_t i = 0; i < count; i++) {
            double total = sums[i];
            EACH(k, TOGETHER) total += factors[k] * group[k][offsets ? offsets[i] : i];
            sums[i] = total;
        }
    }
}

static TARGET void NAME(sum_columns)(void **columns, const double *weights, ptrdiff_t n_columns,
                                     const ptrdiff_t *offsets, ptrdiff_t start, ptrdiff_t count,
                                     double *sums) {
    memset(sums, 0, count * sizeof *sums);
    if (offsets)
        NAME(add_columns)((const real **)columns, weights, n_columns, offsets, 0, count, sums);
    else
        NAME(add_columns)((const real **)columns, weights, n_columns, NULL, start, count, sums);
}

static TARGET void NAME(spread)(const PackedRows *rows, ptrdiff_t row, const void *weights,
                                ptrdiff_t count, Tile out) {
    for (ptrdiff_t k = rows->starts[row]; k < rows->starts[row + 1]; k++) {
        const real x = ((const real *)rows->values)[k];
        real *sums = (real *)out.data + rows->indices[k] * out.stride;
        for (ptrdiff_t j = 0; j < count; j += 4 * LANES)
            EACH(v, 4) AT(sums + j + v * LANES) += x * AT((const real *)weights + j + v * LANES);
    }
}
