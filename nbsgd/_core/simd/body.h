/* One build of the routines of routines.h, in the vector extensions of GCC and Clang.
 * The including file defines NAME, TARGET, VECTOR_BYTES and REAL_BYTES.
 */
#if REAL_BYTES == 4
#define real float
#define integer uint32_t
#define SUFFIX _ps
#else
#define real double
#define integer uint64_t
#define SUFFIX _pd
#endif

#define vec NAME(vec)
#define bits NAME(bits)
typedef real vec __attribute__((vector_size(VECTOR_BYTES), aligned(REAL_BYTES), may_alias));
typedef integer bits __attribute__((vector_size(VECTOR_BYTES)));

#define LANES (VECTOR_BYTES / REAL_BYTES)
#define BLOCK (SIMD_LINE / REAL_BYTES)
/* Registers across a tile of one row, and of six rows. AVX-512 has twice as many. */
#define STRIP (8 * LANES <= SIMD_PAD ? 8 : 4)
#define PATCH (VECTOR_BYTES == 64 ? 4 : 2)
/* Registers that go through exp2 together. AVX-512's tile leaves room for one. */
#define CHAINS (VECTOR_BYTES == 64 ? 1 : 4)
#define AT(pointer) (*(vec *)(pointer))
#define SPLAT(value) ((real)(value) - (vec){0})
#define ABS(v) ((vec)((bits)(v) & ~(bits)SPLAT(-0.0)))
#define KEEP(v, mask) ((vec)((bits)(v) & (bits)(mask)))
#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#if VECTOR_BYTES == 16
#define MIN(a, b) ((vec)((bits)KEEP(a, (a) < (b)) | (bits)KEEP(b, ~((a) < (b)))))
#else /* one instruction, which compilers do not find */
#define X86(name) JOIN(JOIN(X86_PREFIX, name), SUFFIX)
#define MIN(a, b) X86(min)(a, b)
#endif
#define INLINE static inline __attribute__((always_inline)) TARGET
/* For loops of a constant length, whose arrays then live in registers. */
#define EACH(i, n) _Pragma("GCC unroll 24") for (int i = 0; i < (n); i++)

#include "packing.h"
#include "kernels.h"
#include "products.h"
#include "merging.h"
#include "scans.h"

static const Routines NAME(routines) = {
    LANES, NAME(widen), NAME(pack), NAME(compress), NAME(tile), NAME(score), NAME(finish),
    NAME(reduce), NAME(combine), NAME(modulate), NAME(sum_columns), NAME(spread),
    NAME(best_partner), NAME(select_single), NAME(select_i_up), NAME(select_i_low),
};

/* Python's own headers follow, and use some of these names. */
#undef vec
#undef bits
#undef TERMS
#undef real
#undef integer
#undef SUFFIX
#undef MIN
#undef NAME
#undef REAL_BYTES
