// PREFETCH_LINE(address) asks a CPU for a cache line early, unless PREFETCH is 0. The address need not be valid.
//
// OpenCL's own prefetch() does nothing on some CPU runtimes, so this uses clang's builtin. That works only where clang
// compiles for the CPU itself, as in PoCL, and in Intel's runtime. Mesa's rusticl and Oclgrind use clang too, and fail on it.

#if PREFETCH && defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__) || defined(__INTEL_LLVM_COMPILER))
#define PREFETCH_LINE(address) __builtin_prefetch((const void*)(size_t)(address))
#else
#define PREFETCH_LINE(address)
#endif
