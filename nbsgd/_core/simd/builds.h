/* Builds body.h for each instruction set, in single and double precision.
 * Function attributes select the set, so one binary runs on any processor of its family.
 */
#include <string.h>

#include "routines.h"

#define TARGET
#define VECTOR_BYTES 16

#define REAL_BYTES 4
#define NAME(name) name##_portable_single
#include "body.h"

#define REAL_BYTES 8
#define NAME(name) name##_portable_double
#include "body.h"

#undef TARGET
#undef VECTOR_BYTES

#if defined(__x86_64__)

#include <immintrin.h>

#define TARGET __attribute__((target("avx2,fma")))
#define VECTOR_BYTES 32
#define X86_PREFIX _mm256_

#define REAL_BYTES 4
#define NAME(name) name##_avx2_single
#include "body.h"

#define REAL_BYTES 8
#define NAME(name) name##_avx2_double
#include "body.h"

#undef TARGET
#undef VECTOR_BYTES
#undef X86_PREFIX

#define TARGET __attribute__((target("avx512f,avx512dq,avx512vl,avx2,fma")))
#define VECTOR_BYTES 64
#define X86_PREFIX _mm512_

#define REAL_BYTES 4
#define NAME(name) name##_avx512_single
#include "body.h"

#define REAL_BYTES 8
#define NAME(name) name##_avx512_double
#include "body.h"

#endif

enum { SIMD_AVX512, SIMD_AVX2, SIMD_PORTABLE };

/* NULL if this processor cannot run the build. */
static const Routines *built_routines(int build, int single) {
#define ROUTINES(name) (single ? &routines_##name##_single : &routines_##name##_double)
#if defined(__x86_64__)
#define HAS __builtin_cpu_supports
    if (build == SIMD_AVX512 && HAS("avx512f") && HAS("avx512dq") && HAS("avx512vl"))
        return ROUTINES(avx512);
    if (build == SIMD_AVX2 && HAS("avx2") && HAS("fma")) return ROUTINES(avx2);
#endif
    return build == SIMD_PORTABLE ? ROUTINES(portable) : NULL;
}
