/* What the CPU and the OpenMP runtime offer. */
#pragma once

#ifdef _OPENMP
#include <omp.h>
#define OPENMP_VERSION _OPENMP
#else
#define OPENMP_VERSION 0
#define omp_get_max_threads() 1
#define omp_get_thread_limit() 1
#define omp_set_num_threads(count) ((void)(count))
#define omp_get_proc_bind() 0
#define omp_get_num_procs() 1
#define omp_get_num_places() 0
#define omp_get_place_num_procs(place) 0
#define omp_get_place_proc_ids(place, ids) ((void)(ids))
#endif

#ifdef __clang__
#define OPENMP_RUNTIME "libomp"
#else
#define OPENMP_RUNTIME "libgomp"
#endif

/* A forked child would wait for ever on libgomp's pool, whose threads it does not inherit.
 * libomp has fork handlers of its own. */
#if defined(_OPENMP) && !defined(__clang__) && !defined(_WIN32)
#include <dlfcn.h>
static inline void release_thread_pool(void) { omp_pause_resource_all(omp_pause_soft); }

/* A libgomp that another library loaded globally, as PyTorch does, takes over our calls. Before
 * GCC 9 it cannot release its pool, so the child has to keep to one thread. */
static inline void avoid_lost_pool(void) {
    Dl_info in_use, released;
    if (dladdr((void *)omp_get_max_threads, &in_use)
        && dladdr((void *)omp_pause_resource_all, &released)
        && in_use.dli_fbase != released.dli_fbase)
        omp_set_max_active_levels(0);
}
#elif defined(_OPENMP)
#include <stdlib.h>
static inline void release_thread_pool(void) {}

/* scikit-learn switches libomp's handlers off with this variable. */
static inline void avoid_lost_pool(void) {
    if (getenv("KMP_INIT_AT_FORK")) omp_set_max_active_levels(0);
}
#else
static inline void release_thread_pool(void) {}
static inline void avoid_lost_pool(void) {}
#endif

/* The builds beyond the baseline that this CPU can run, a bit for each. */
enum { RUNS_AVX2 = 1, RUNS_AVXVNNI = 2, RUNS_AVX512 = 4, RUNS_DOTPROD = 8 };
#ifdef __x86_64__
#ifdef _WIN32
#include <intrin.h> /* declares a function __cpuid, so it cannot come after cpuid.h's macro */
#endif
#include <cpuid.h>
#define HAS(value, bits) (((value) & (bits)) == (bits))
static inline int runnable_builds(void) {
    unsigned a, b, c = 0, d, saved;
    __get_cpuid(1, &a, &b, &c, &d);
    if (!HAS(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_POPCNT)) return 0;
    /* The registers that the operating system saves on a thread switch. */
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !HAS(saved, 0x06) || !HAS(b, bit_AVX2)) return 0;
    int wide = HAS(saved, 0xe6) && HAS(c, bit_AVX512VNNI)
               && HAS(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
    /* Old headers have no name for AVX-VNNI's bit. */
    int vnni = a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && HAS(a, 1 << 4);
    return RUNS_AVX2 | vnni * RUNS_AVXVNNI | wide * RUNS_AVX512;
}
#elif defined(__linux__)
#include <sys/auxv.h>
static inline int runnable_builds(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? RUNS_DOTPROD : 0; }
#elif defined(_WIN32)
#include <windows.h>
static inline int runnable_builds(void) {
    return IsProcessorFeaturePresent(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE) ? RUNS_DOTPROD : 0;
}
#else /* on Apple silicon, the compiler's baseline has the dot product */
static inline int runnable_builds(void) { return 0; }
#endif
