// The emulated GPU's blocks, threads and barriers. A thread that can wait is a fiber.

#include <cuda_runtime.h>

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <cstring>
#include <tuple>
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

// The way back from the running block of a cooperative launch.
fiber* grid_scheduler = nullptr;

fiber StartThread(const std::function<void()>& thread) {
  static boost::context::pooled_fixedsize_stack stacks(64 << 10);
  return {std::allocator_arg, stacks, [&thread](fiber&& back) {
            scheduler = &back;
            thread();
            return std::move(back);
          }};
}

void RunBlock(const std::function<void()>& thread) {
  static unsigned blocks_so_far = 0;
  const bool backwards = blocks_so_far++ % 2 == 0;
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

// A block poisons the shared memory that it asked for, and a little more, which it must leave
// alone.
void RunGuardedBlock(unsigned index, float4* memory, size_t shared_bytes,
                     const std::function<void()>& thread) {
  auto* shared = reinterpret_cast<unsigned char*>(memory);
  const size_t guarded = std::min(shared_bytes + 256, sizeof(cuda::team_scratch));
  blockIdx = Dim3(index % gridDim.x, index / gridDim.x, 0);
  block_shared_memory = memory;
  std::memset(shared, 0xFF, guarded);
  RunBlock(thread);
  Require(std::all_of(shared + shared_bytes, shared + guarded,
                      [](unsigned char byte) { return byte == 0xFF; }),
          "a block wrote past its shared memory");
}

}  // namespace

void WaitForBlock() {
  Require(scheduler != nullptr, "the threads of a block do not all reach a barrier");
  if (blockDim.x * blockDim.y == 1) return;
  fiber* back = scheduler;
  *back = std::move(*back).resume();
  scheduler = back;
}

void WaitForOtherBlocks() {
  Require(grid_scheduler != nullptr,
          "a block waits for another, in a launch that does not allow it");
  const auto state =
      std::tuple(grid_scheduler, scheduler, blockIdx, threadIdx, block_shared_memory);
  fiber* back = grid_scheduler;
  *back = std::move(*back).resume();
  std::tie(grid_scheduler, scheduler, blockIdx, threadIdx, block_shared_memory) = state;
}

void RunGrid(Dim3 grid, Dim3 block, size_t shared_bytes, const std::function<void()>& thread) {
  gridDim = grid;
  blockDim = block;
  for (unsigned index = 0; index < grid.x * grid.y; ++index)
    RunGuardedBlock(index, cuda::team_scratch, shared_bytes, thread);
}

void RunCooperativeGrid(Dim3 grid, Dim3 block, size_t shared_bytes,
                        const std::function<void()>& thread) {
  gridDim = grid;
  blockDim = block;
  std::vector<fiber> blocks;
  blocks.reserve(size_t{grid.x} * grid.y);
  for (unsigned index = 0; index < grid.x * grid.y; ++index) {
    blocks.emplace_back([&, index](fiber&& back) {
      grid_scheduler = &back;
      std::vector<float4> shared(std::size(cuda::team_scratch));
      RunGuardedBlock(index, shared.data(), shared_bytes, thread);
      return std::move(back);
    });
  }
  while (!blocks.empty()) {
    for (fiber& next : blocks) next = std::move(next).resume();
    std::erase_if(blocks, [](const fiber& next) { return !next; });
  }
  grid_scheduler = nullptr;
}

}  // namespace lodrt::emulation
