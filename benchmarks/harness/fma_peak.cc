// Measures how many float32 operations a second this CPU can do with fused multiply-adds, on the
// widest vectors it has. peak.py calls it, as a shared library.

// The sums are kept in an array, which scalable vectors do not allow.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "benchmarks/harness/fma_peak.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lodrt {
namespace HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The units are busy only while latency times their number of sums are in flight: up to 10 on
// x86 and 16 on Arm. All must stay in registers, of which AVX2 has 16 and Arm 32.
constexpr int kSums = HWY_ARCH_X86 ? 12 : 24;

// Returns the number of operations done.
int64_t MultiplyAdd(int64_t rounds) {
  const hn::ScalableTag<float> d;
  // Volatile, and a different start for each sum, so that the compiler can drop none of the work.
  volatile float opaque = 1e-3F;
  const auto factor = hn::Set(d, opaque);
  hn::Vec<decltype(d)> sums[kSums];
#pragma GCC unroll kSums
  for (auto& sum : sums) sum = hn::Set(d, opaque);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll kSums
    for (auto& sum : sums) sum = hn::MulAdd(factor, factor, sum);
  }
#pragma GCC unroll kSums
  for (const auto& sum : sums) opaque = hn::GetLane(hn::SumOfLanes(d, sum));
  return 2 * rounds * kSums * static_cast<int64_t>(hn::Lanes(d));
}

}  // namespace HWY_NAMESPACE
}  // namespace lodrt
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodrt {

HWY_EXPORT(MultiplyAdd);

// Operations a second, over `threads` threads that run at once, for a few milliseconds.
extern "C" double FmaPeak(int threads) {
  using Clock = std::chrono::steady_clock;
  constexpr int64_t kRounds = 3'000'000;
  std::vector<Clock::time_point> starts(threads);
  std::vector<Clock::time_point> ends(threads);
  std::atomic<int64_t> operations = 0;
  std::atomic<int> absent = threads;
  std::vector<std::thread> workers;
  workers.reserve(threads);
  for (int i = 0; i < threads; ++i) {
    workers.emplace_back([&, i] {
      --absent;
      while (absent > 0) std::this_thread::yield();  // Sleeping would stagger the starts.
      starts[i] = Clock::now();
      operations += HWY_DYNAMIC_DISPATCH(MultiplyAdd)(kRounds);
      ends[i] = Clock::now();
    });
  }
  for (std::thread& worker : workers) worker.join();
  const std::chrono::duration<double> span = std::ranges::max(ends) - std::ranges::min(starts);
  return static_cast<double>(operations) / span.count();
}

}  // namespace lodrt
#endif
