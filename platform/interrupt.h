#pragma once

#include <atomic>
#include <exception>

namespace lodrt {

// Stops a run between two pieces of its work. It is no Error, as nothing in the run is at fault.
struct Interrupted : std::exception {};

// While one lives, it says whether a request stops this thread's work, and the tasks that the
// thread hands to the pool. Without one, it does not.
class Interruptible {
 public:
  explicit Interruptible(bool enabled);
  ~Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

  static bool Current();

 private:
  bool before_;
};

// Only the two functions below touch it.
extern std::atomic<bool> interrupt_is_requested;

// Makes or withdraws the request. A signal handler may call it.
inline void RequestInterrupt(bool requested) {
  interrupt_is_requested.store(requested, std::memory_order_relaxed);
}

// Throws Interrupted if there is a request, and this work is interruptible. It costs one load, so
// every call of a kernel starts with it, and a kernel whose work outgrows its operands repeats it.
inline void CheckInterrupt() {
  if (interrupt_is_requested.load(std::memory_order_relaxed) && Interruptible::Current())
      [[unlikely]] {
    throw Interrupted();
  }
}

}  // namespace lodrt
