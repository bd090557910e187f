// The emulated GPU's blocks, threads and barriers. A thread that can wait is a fiber.

#include <cuda_runtime.h>

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <cstring>
#include <vector>

namespace lodrt::cuda {

// The dynamic shared memory that lanes.cuh declares.
thread_local float4 team_scratch[(48 << 10) / sizeof(float4)];

}  // namespace lodrt::cuda

namespace lodrt::emulation {
namespace {

using boost::context::fiber;

// The way back from the running thread. Null if that runs with no fiber, and so cannot wait.
fiber* scheduler = nullptr;

fiber StartThread(const std::function<void()>& thread) {
  static boost::context::pooled_fixedsize_stack stacks(64 << 10);
  return {std::allocator_arg, stacks, [&thread](fiber&& back) {
            scheduler = &back;
            thread();
            return std::move(back);
          }};
}

void RunBlock(const std::function<void()>& thread) {
  static bool backwards = false;
  backwards = !backwards;
  const unsigned count = blockDim.x * blockDim.y;
  const auto enter = [&](unsigned turn) {
    const unsigned index = backwards ? count - 1 - turn : turn;
    threadIdx = Dim3(index % blockDim.x, index / blockDim.x, 0);
  };

  // If the first thread ends without a barrier, no other may meet one, and they need no fibers.
  enter(0);
  fiber first = StartThread(thread).resume();
  if (!first) {
    scheduler = nullptr;
    for (unsigned turn = 1; turn < count; ++turn) {
      enter(turn);
      thread();
    }
    return;
  }

  std::vector<fiber> threads(count);
  threads[0] = std::move(first);
  for (unsigned turn = 1; turn < count; ++turn) threads[turn] = StartThread(thread);
  for (unsigned turn = 1; threads[count - 1]; turn = (turn + 1) % count) {
    enter(turn);
    threads[turn] = std::move(threads[turn]).resume();
    Require(!threads[turn] == !threads[0], "the threads of a block do not all reach a barrier");
  }
}

}  // namespace

void WaitForBlock() {
  Require(scheduler != nullptr, "the threads of a block do not all reach a barrier");
  if (blockDim.x * blockDim.y == 1) return;
  fiber* back = scheduler;
  *back = std::move(*back).resume();
  scheduler = back;
}

void RunGrid(Dim3 grid, Dim3 block, size_t shared_bytes, const std::function<void()>& thread) {
  // Blocks poison what they asked for, and a little more, which they must leave alone.
  auto* shared = reinterpret_cast<unsigned char*>(cuda::team_scratch);
  const size_t guarded = std::min(shared_bytes + 256, sizeof(cuda::team_scratch));
  gridDim = grid;
  blockDim = block;
  for (unsigned index = 0; index < grid.x * grid.y; ++index) {
    blockIdx = Dim3(index % grid.x, index / grid.x, 0);
    std::memset(shared, 0xFF, guarded);
    RunBlock(thread);
    Require(std::all_of(shared + shared_bytes, shared + guarded,
                        [](unsigned char byte) { return byte == 0xFF; }),
            "a block wrote past its shared memory");
  }
}

}  // namespace lodrt::emulation
