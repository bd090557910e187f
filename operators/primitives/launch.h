#pragma once

#include <algorithm>
#include <atomic>
#include <typeinfo>
#include <utility>

#include "framework/runtime/kernel.h"
#include "operators/primitives/portable.h"
#include "platform/interrupt.h"

// Runs the kernels of portable.h on the device of a run.
namespace lodrt {

// One of `parts` threads that share a row.
struct HostLanes {
  static constexpr bool kOnHost = true;
  static constexpr int kTile = 16;

  int64_t part = 0;
  int64_t parts = 1;

  std::pair<int64_t, int64_t> Share(int64_t size) const {
    if (parts == 1) return {0, size};
    const int64_t each = RoundUp((size + parts - 1) / parts, kTile);
    return {std::min(size, each * part), std::min(size, each * (part + 1))};
  }

  void ForEach(int64_t size, const auto& body) const {
    for (auto [i, end] = Share(size); i < end; ++i) body(i);
  }

  void ForTiles(int64_t size, const auto& body) const {
    for (auto [i, end] = Share(size); i < end; i += kTile)
      body(i, static_cast<int>(std::min<int64_t>(kTile, end - i)));
  }
};

struct HostTeam : HostLanes {
  std::byte* scratch;

  void Sync() const { CheckInterrupt(); }  // One item, such as a long sequence, can take minutes.
  bool leads() const { return true; }
  auto Combine(auto value, auto /*op*/) const { return value; }
};

// How much work a launch has.
struct Extent {
  int64_t items;
  int64_t width;              // The elements that the lanes of one item share.
  int64_t element_cost = 4;   // Roughly, in multiply-adds.
  int64_t scratch_bytes = 0;  // For each team.
};

// It takes a copy of the kernel, which the kernel's own stores cannot alias.
template <typename Kernel>
void RunItems(const Kernel kernel, int64_t begin, int64_t end, HostLanes lanes,
              int64_t scratch_bytes) {
  if constexpr (TeamKernel<Kernel>) {
    const HostTeam team{lanes, ThreadScratch(scratch_bytes)};
    for (int64_t item = begin; item < end; ++item) kernel(item, team);
  } else {
    for (int64_t item = begin; item < end; ++item) kernel(item, lanes);
  }
}

#ifdef __x86_64__
// All that these call is inlined, and so compiled for the same instructions.
template <typename Kernel>
[[gnu::target("avx2"), gnu::flatten]] void RunItemsWithAvx2(const Kernel& kernel, int64_t begin,
                                                            int64_t end, HostLanes lanes,
                                                            int64_t scratch_bytes) {
  RunItems(kernel, begin, end, lanes, scratch_bytes);
}

template <typename Kernel>
[[gnu::target("avx512f,avx512vl,avx512dq,avx512bw"), gnu::flatten]] void RunItemsWithAvx512(
    const Kernel& kernel, int64_t begin, int64_t end, HostLanes lanes, int64_t scratch_bytes) {
  RunItems(kernel, begin, end, lanes, scratch_bytes);
}
#endif

// Calls kernel(item, lanes) for every item. Kernel: a row kernel or a team kernel.
template <typename Kernel>
void ForRows(const RunContext& context, const Extent& extent, const Kernel& kernel) {
  if (extent.items == 0 || extent.width == 0) return;
  if (context.device.kind() != DeviceKind::kCpu) {
    return context.device.Enqueue(
        {typeid(Kernel), &kernel, extent.items, extent.width, extent.scratch_bytes});
  }

  const auto run = [&](int64_t begin, int64_t end, HostLanes lanes) {
#ifdef __x86_64__
    if constexpr (VectorizedKernel<Kernel>) {
      switch (context.isa) {
        case VectorIsa::kAvx512:
          return RunItemsWithAvx512(kernel, begin, end, lanes, extent.scratch_bytes);
        case VectorIsa::kAvx2:
          return RunItemsWithAvx2(kernel, begin, end, lanes, extent.scratch_bytes);
        case VectorIsa::kBaseline:
          break;
      }
    }
#endif
    RunItems(kernel, begin, end, lanes, extent.scratch_bytes);
  };
  const int threads = TeamKernel<Kernel>
                          ? context.ThreadsFor(extent.items, extent.width * extent.element_cost)
                          : context.ThreadsFor(extent.items * extent.width, extent.element_cost);
  if (threads == 1) return run(0, extent.items, {});

  // Items may differ in cost, so threads take a few at a time. Too few items are cut across.
  const int64_t batch = std::max<int64_t>(1, extent.items / threads / 8);
  std::atomic<int64_t> next = 0;
  const auto task = [&](int part) {
    if (extent.items < threads) return run(0, extent.items, {part, threads});
    for (int64_t begin = 0; (begin = next.fetch_add(batch)) < extent.items;) {
      run(begin, std::min(extent.items, begin + batch), {});
    }
  };
  RunTasks(threads, context.run_threads, std::cref(task));
}

}  // namespace lodrt
