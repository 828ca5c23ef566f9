// LOAD(type, to, from) reads a part of the matrix.
//
//   READ_ONCE  whether the matrix goes past the cache, which leaves that to x (NVIDIA only)

#if READ_ONCE && defined(__NV_CL_C_VERSION)
#define LOAD_ONCE(type, letter, to, from) \
    asm("ld.global.nc.L1::no_allocate." type " %0, [%1];" : "=" letter(to) : "l"(from))
#else
#define LOAD_ONCE(type, letter, to, from) to = *(from)
#endif
#define LOAD_int(to, from) LOAD_ONCE("s32", "r", to, from)
#define LOAD_float(to, from) LOAD_ONCE("f32", "f", to, from)
#define LOAD_double(to, from) LOAD_ONCE("f64", "d", to, from)
#define LOAD_(type, to, from) LOAD_##type(to, from)
#define LOAD(type, to, from) LOAD_(type, to, from)
