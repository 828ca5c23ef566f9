// Lets the GPU kernels here, which are OpenCL C, build as CUDA C++ too. They keep to what both can say:
// make_float4(...) for a vector, SHARED for a variable in local memory, and no swizzles.

#ifdef __CUDACC__

typedef unsigned int uint;
typedef unsigned long long ulong;

#define INLINE static __device__ __forceinline__
#define SHARED __shared__
#define __kernel extern "C" __global__
#define __global
#define __local
#define restrict __restrict__
#define reqd_work_group_size(x, y, z) launch_bounds(x)

#define get_local_id(side) ((side) ? threadIdx.y : threadIdx.x)
#define get_group_id(side) ((side) ? blockIdx.y : blockIdx.x)
#define barrier(fences) __syncthreads()
#define atomic_add atomicAdd
#define atomic_max atomicMax
#define atomic_inc(counter) atomicAdd(counter, 1)
#define as_float __int_as_float
#define as_uint __float_as_uint
#define clz __clz
#define clamp(x, low, high) min(max(x, low), high)
#define upsample(high, low) ((ulong)(high) << 32 | (low))
#ifndef INFINITY
#define INFINITY as_float(0x7f800000)
#endif

INLINE uint shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }
INLINE void* shared_pointer(uint address) { return __cvta_shared_to_generic(address); }

INLINE int2 operator+(int2 a, int2 b) { return {a.x + b.x, a.y + b.y}; }
INLINE float4 operator*(float4 a, float b) { return {a.x * b, a.y * b, a.z * b, a.w * b}; }
INLINE float4 fabs(float4 a) { return {fabs(a.x), fabs(a.y), fabs(a.z), fabs(a.w)}; }
INLINE float4 fmax(float4 a, float4 b) { return {fmax(a.x, b.x), fmax(a.y, b.y), fmax(a.z, b.z), fmax(a.w, b.w)}; }
INLINE float4 vload4(int at, const float* x) { return {x[4 * at], x[4 * at + 1], x[4 * at + 2], x[4 * at + 3]}; }

#else

#define INLINE static inline __attribute__((always_inline))
#define SHARED __local
#define make_int2 (int2)
#define make_uint2 (uint2)
#define make_uint4 (uint4)
#define make_float2 (float2)
#define make_float4 (float4)

// In NVIDIA's OpenCL, a pointer to local memory is the address that PTX takes.
#define shared_address(pointer) ((uint)(ulong)(pointer))
#define shared_pointer(address) ((ulong)(address))

#endif

#define UNROLL _Pragma("unroll")
#define ZEROS make_float4(0, 0, 0, 0)
#define LARGER(x, y) ((x) > (y) ? (x) : (y))
