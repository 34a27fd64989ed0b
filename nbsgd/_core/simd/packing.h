/* The packing of rows for a kernel. Part of body.h.
 * `pack` and `compress` read and write whole registers: up to SIMD_SLACK values too many.
 */
typedef double NAME(doubles) __attribute__((vector_size(LANES * 8), aligned(8), may_alias));
typedef double NAME(double_register) __attribute__((vector_size(VECTOR_BYTES)));

/* The sum of the lanes, by halves. */
INLINE real NAME(total)(vec v) {
    typedef real quarter __attribute__((vector_size(16)));
    union { vec whole; quarter parts[VECTOR_BYTES / 16]; } lanes = {v};
    quarter sum = lanes.parts[0];
    EACH(i, VECTOR_BYTES / 16 - 1) sum += lanes.parts[i + 1];
#if REAL_BYTES == 4
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
#else
    return sum[0] + sum[1];
#endif
}

static TARGET void NAME(widen)(const void *values, ptrdiff_t count, double *out) {
    for (ptrdiff_t j = 0; j < count; j++) out[j] = ((const real *)values)[j];
}

static TARGET double NAME(pack)(KernelKind kind, const double *raw, const double *centre,
                                double scale, ptrdiff_t count, void *packed) {
    static const integer lanes[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    bits lane;
    memcpy(&lane, lanes, sizeof lane);
    /* Filled a register at a time: GCC would store lane by lane, and the load stall. */
    union { NAME(doubles) all; NAME(double_register) parts[8 / REAL_BYTES]; } scales;
    EACH(i, 8 / REAL_BYTES) scales.parts[i] = scale - (NAME(double_register)){0};
    vec sums = SPLAT(0), earlier = SPLAT(0);
    for (ptrdiff_t j = 0; j < count; j += LANES) {
        if (j % SIMD_TERM_RUN == 0) earlier += sums, sums = SPLAT(0);
        NAME(doubles) x = *(const NAME(doubles) *)(raw + j);
        if (centre) x -= *(const NAME(doubles) *)(centre + j);
        vec z = __builtin_convertvector(x * scales.all, vec);
        if (count - j < LANES) z = KEEP(z, lane < (integer)(count - j));
        AT((real *)packed + j) = z;
        if (kind == KERNEL_LAPLACIAN) sums += ABS(z);
        else sums += z * z;
    }
    return NAME(total)(earlier + sums) * (kind == KERNEL_LAPLACIAN ? 1 : 0.5);
}

static TARGET ptrdiff_t NAME(compress)(void *packed, ptrdiff_t count, ptrdiff_t *indices) {
    real *values = packed;
    ptrdiff_t kept = 0;
#if VECTOR_BYTES == 64 /* `pack` has left zeros after the values */
    __m512i positions = _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7);
    for (ptrdiff_t j = 0, listed = 0; j < count; j += LANES) {
        const unsigned mask = JOIN(X86(cmp), _mask)(AT(values + j), SPLAT(0), _CMP_NEQ_UQ);
        EACH(i, LANES / 8) {
            const __mmask8 part = (__mmask8)(mask >> 8 * i);
            _mm512_storeu_si512(indices + listed, _mm512_maskz_compress_epi64(part, positions));
            listed += __builtin_popcount(part), positions += 8;
        }
        AT(values + kept) = X86(maskz_compress)(mask, AT(values + j));
        kept = listed;
    }
#else
    for (ptrdiff_t j = 0; j < count; j++) indices[kept] = j, kept += values[j] != 0;
    for (ptrdiff_t k = 0; k < kept; k++) values[k] = values[indices[k]];
#endif
    return kept;
}
