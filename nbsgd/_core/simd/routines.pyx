"""The choice among the builds of the vector routines.

The fastest that the processor runs is picked at import, unless the environment
variable NBSGD_SIMD names another.
"""

import os


cdef extern from "builds.h" nogil:
    enum:
        SIMD_AVX512
        SIMD_AVX2
        SIMD_PORTABLE

    int fastest_build()
    const Routines* built_routines(int build, bint float32)


cdef dict BUILDS = {"avx512": SIMD_AVX512, "avx2": SIMD_AVX2, "portable": SIMD_PORTABLE}
cdef int chosen_build = SIMD_PORTABLE


cdef const Routines* routines(bint float32) noexcept nogil:
    return built_routines(chosen_build, float32)


def available():
    """Name the instruction sets that this processor runs, fastest first."""
    return tuple([name for name in BUILDS if BUILDS[name] >= fastest_build()])


def selected():
    """Name the instruction set that new kernels use."""
    return {build: name for name, build in BUILDS.items()}[chosen_build]


def select(name):
    """Make new kernels use the named instruction set."""
    global chosen_build
    if name not in available():
        raise ValueError(
            f"NBSGD_SIMD must be one of {available()} on this processor, not {name!r}."
        )
    chosen_build = BUILDS[name]


select(os.environ.get("NBSGD_SIMD") or available()[0])
