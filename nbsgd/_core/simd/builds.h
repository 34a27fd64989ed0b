/* Builds body.h for each instruction set, in float32 and float64.
 * Function attributes select the set, so one binary runs on any processor of its family.
 */
#include <string.h>

#include "routines.h"

#define TARGET
#define VECTOR_BYTES 16

#define REAL_BYTES 4
#define NAME(name) name##_portable_float32
#include "body.h"

#define REAL_BYTES 8
#define NAME(name) name##_portable_float64
#include "body.h"

#undef TARGET
#undef VECTOR_BYTES

#if defined(__x86_64__)

#include <cpuid.h>
#include <immintrin.h>

#define TARGET __attribute__((target("avx2,fma")))
#define VECTOR_BYTES 32
#define X86_PREFIX _mm256_

#define REAL_BYTES 4
#define NAME(name) name##_avx2_float32
#include "body.h"

#define REAL_BYTES 8
#define NAME(name) name##_avx2_float64
#include "body.h"

#undef TARGET
#undef VECTOR_BYTES
#undef X86_PREFIX

#define TARGET __attribute__((target("avx512f,avx512dq,avx512vl,avx2,fma")))
#define VECTOR_BYTES 64
#define X86_PREFIX _mm512_

#define REAL_BYTES 4
#define NAME(name) name##_avx512_float32
#include "body.h"

#define REAL_BYTES 8
#define NAME(name) name##_avx512_float64
#include "body.h"

#endif

enum { SIMD_AVX512, SIMD_AVX2, SIMD_PORTABLE };

/* Asks the processor itself: under Zig, which builds for Windows, __builtin_cpu_supports
 * always says no. A processor that runs one build runs all the later ones. */
static int fastest_build(void) {
#if defined(__x86_64__)
#define HAS(word, flags) (((word) & (flags)) == (flags))
    enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 }; /* by the system, between threads */
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !HAS(c, bit_FMA | bit_OSXSAVE)) return SIMD_PORTABLE;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return SIMD_PORTABLE;
    if (HAS(saved, SAVES_ZMM) && HAS(b, bit_AVX2 | bit_AVX512F | bit_AVX512DQ | bit_AVX512VL))
        return SIMD_AVX512;
    if (HAS(saved, SAVES_YMM) && HAS(b, bit_AVX2)) return SIMD_AVX2;
#undef HAS
#endif
    return SIMD_PORTABLE;
}

/* `build` must be no faster than fastest_build(). */
static const Routines *built_routines(int build, int float32) {
#define ROUTINES(name) (float32 ? &routines_##name##_float32 : &routines_##name##_float64)
#if defined(__x86_64__)
    if (build == SIMD_AVX512) return ROUTINES(avx512);
    if (build == SIMD_AVX2) return ROUTINES(avx2);
#endif
    return ROUTINES(portable);
}
