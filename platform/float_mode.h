#pragma once

#include <cstdint>

namespace lodrt {

// Sets how this thread's arithmetic rounds and treats denormals, and puts the old mode back when it
// goes out of scope.
class FloatMode {
 public:
  static uint64_t Current();

  // The current mode, except that denormal operands and results count as zero. A state that decays
  // passes through them, and on many CPUs each then costs a hundred cycles.
  static uint64_t FlushingDenormals();

  explicit FloatMode(uint64_t mode);
  ~FloatMode();

  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
  const uint64_t before_;
};

}  // namespace lodrt
