#pragma once

#include <cstdint>
#include <type_traits>

// A kernel is a plain struct with a call operator, in a header named *_kernels.h. The host compiler
// builds it into the core, and nvcc builds the same header into the CUDA library. It is copied to
// the device byte by byte, so it holds only numbers and device pointers. launch.h runs it.
//
// A row kernel is called as kernel(row, lanes), once by each of the lanes that share the row:
//   lanes.ForEach(n, body)   calls body(i) for this lane's share of [0, n);
//   lanes.ForTiles(n, body)  calls body(first, count) for its share, in tiles of Lanes::kTile, of
//                            which only the last has a smaller count.
// The two share out differently, so a kernel that comes back to an element must keep to one.
// Lanes cannot wait for each other. A team kernel, marked by `kTeam`, gets lanes that can:
//   team.Sync()              waits for the whole team, whose writes it then sees;
//   team.leads()             is true in one lane;
//   team.scratch             is memory of the team's own, with undefined content.
// On the CPU a lane is a thread and a team has one lane. On a GPU a team is a block.
//
// The core is built for any x86-64. A kernel marked by `kVectorizes`, whose loops are plain enough
// for the compiler's vectorizer, is built for each VectorIsa, and the flag `simd` chooses among
// them as it does for the tuned kernels. All give the same bits, since the compiler may neither
// reorder nor fuse floating-point operations.

#ifdef __CUDACC__
#define LODRT_PORTABLE __host__ __device__ __forceinline__
#else
#define LODRT_PORTABLE inline
#endif

// Names a kernel that the CUDA library has to build. That library defines the macro itself.
#ifndef LODRT_KERNEL
#define LODRT_KERNEL(...) static_assert(std::is_trivially_copyable_v<__VA_ARGS__>)
#endif

#define LODRT_FLOAT_KERNELS(...)    \
  LODRT_KERNEL(__VA_ARGS__<float>); \
  LODRT_KERNEL(__VA_ARGS__<double>)

#define LODRT_NUMBER_KERNELS(...)     \
  LODRT_FLOAT_KERNELS(__VA_ARGS__);   \
  LODRT_KERNEL(__VA_ARGS__<int32_t>); \
  LODRT_KERNEL(__VA_ARGS__<int64_t>)

namespace lodrt {

template <typename Kernel>
concept TeamKernel = Kernel::kTeam;

template <typename Kernel>
concept VectorizedKernel = Kernel::kVectorizes;

}  // namespace lodrt
