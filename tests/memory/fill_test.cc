#include <gtest/gtest.h>

#include <algorithm>

#include "memory/pool.h"
#include "platform/flags.h"

namespace lodrt {
namespace {

TEST(InitAllocatedMem, FillsEvenABlockThatIsReused) {
  constexpr int64_t kBytes = 1000;
  for (const bool fills : {true, false}) {
    SetFlags({{"init_allocated_mem", "false"}});
    std::fill_n(HostPool().Allocate(kBytes).get(), kBytes, std::byte{0});
    SetFlags({{"init_allocated_mem", fills ? "true" : "false"}});
    const Buffer buffer = HostPool().Allocate(kBytes);
    EXPECT_EQ(std::count(buffer.get(), buffer.get() + kBytes, std::byte{0xEF}), fills ? kBytes : 0);
  }
}

}  // namespace
}  // namespace lodrt
