#include "platform/float_mode.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace lodrt {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlush = 0x8040;  // MXCSR's flush-to-zero and denormals-are-zero.
uint64_t Read() { return _mm_getcsr(); }
void Write(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlush = uint64_t{1} << 24U;  // FPCR's FZ.
uint64_t Read() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void Write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr uint64_t kFlush = 0;
uint64_t Read() { return 0; }
void Write(uint64_t /*mode*/) {}
#endif

}  // namespace

uint64_t FloatMode::Current() { return Read(); }

uint64_t FloatMode::FlushingDenormals() { return Read() | kFlush; }

FloatMode::FloatMode(uint64_t mode) : before_(Read()) {
  if (mode != before_) Write(mode);
}

FloatMode::~FloatMode() {
  if (Read() != before_) Write(before_);
}

}  // namespace lodrt
