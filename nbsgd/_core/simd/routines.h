/* The vector routines: one body (body.h), built per instruction set and precision.
 *
 * Vectors are stored feature-major in blocks of one cache line: [block][feature][slot].
 * Rows of kernel values, and of coefficients, are padded to a multiple of SIMD_PAD.
 * Except in `score`, no sum's order depends on which rows are computed together.
 */
#ifndef NBSGD_SIMD_H
#define NBSGD_SIMD_H

#include <stddef.h>
#include <stdint.h>

enum { SIMD_LINE = 64 /* bytes */, SIMD_PAD = 64, SIMD_NARROW = 16, SIMD_SLACK = 16 /* values */ };

enum { SIMD_RUN = 64, SIMD_TERM_RUN = 128 /* summands */ };

/* In `score`, a value's weight is rounded once. Their product then meets at most 13
 * roundings within its lane, and 5 across the lanes. */
enum { SIMD_SCORED_ROWS = 48, SIMD_SCORE_ROUNDINGS = 19 };

typedef enum { KERNEL_RBF, KERNEL_LAPLACIAN, KERNEL_POLY, KERNEL_LINEAR } KernelKind;

/* gamma is absent: it is folded into the rows when they are packed. If `in_runs`, products
 * are summed in runs of SIMD_RUN, which rounds much less. The rounding then depends on whether
 * zeros are skipped. */
typedef struct {
    KernelKind kind;
    ptrdiff_t degree;
    double coef0;
    int in_runs;
} Formula;

/* Row i holds values[starts[i]:starts[i + 1]]. Without indices, rows are full. */
typedef struct {
    void *values, *terms;
    ptrdiff_t *indices, *starts;
} PackedRows;

/* With a `feature_map`, feature f is stored at feature_map[f], and rows need indices. */
typedef struct {
    void *values, *terms;
    ptrdiff_t n_features;
    const uint32_t *feature_map;
} PackedVectors;

/* Entry (i, j) is data[i * stride + j]. */
typedef struct {
    void *data;
    ptrdiff_t stride;
} Tile;

enum { SIMD_SCAN = 2048 /* the most values in a scan */ };

/* A working set of the dual solver; rise and fall are described in kkt.pxd. */
typedef struct {
    void *residual, *rise, *fall, *diagonal;
    ptrdiff_t count;
} Scan;

/* Each routine is described in routines.pxd. */
typedef struct {
    ptrdiff_t lanes;
    void (*widen)(const void *, ptrdiff_t, double *);
    double (*pack)(KernelKind, const double *, const double *, double, ptrdiff_t, void *);
    ptrdiff_t (*compress)(void *, ptrdiff_t, ptrdiff_t *);
    void (*tile)(const Formula *, const PackedRows *, ptrdiff_t, ptrdiff_t,
                 const PackedVectors *, ptrdiff_t, ptrdiff_t, Tile);
    void (*score)(const Formula *, const PackedRows *, ptrdiff_t, const PackedVectors *,
                  const void *, ptrdiff_t, double *);
    void (*finish)(const Formula *, double, const void *, ptrdiff_t, void *);
    void (*reduce)(Tile, ptrdiff_t, ptrdiff_t, Tile, ptrdiff_t, double *);
    void (*combine)(Tile, ptrdiff_t, ptrdiff_t, const void *, ptrdiff_t, ptrdiff_t,
                    ptrdiff_t, Tile);
    void (*modulate)(Tile, ptrdiff_t, ptrdiff_t, Tile, ptrdiff_t, const void *);
    void (*sum_columns)(void **, const double *, ptrdiff_t, const ptrdiff_t *, ptrdiff_t,
                      ptrdiff_t, double *);
    void (*spread)(const PackedRows *, ptrdiff_t, const void *, ptrdiff_t, Tile);
    ptrdiff_t (*best_partner)(const void *, const void *, const void *, double, ptrdiff_t);
    ptrdiff_t (*select_single)(const Scan *, double, const void *);
    ptrdiff_t (*select_i_up)(const Scan *, double, const void *, const void *, double);
    ptrdiff_t (*select_i_low)(const Scan *, ptrdiff_t, const void *, double, double *);
} Routines;

#endif
