#pragma once

#include <atomic>
#include <exception>

namespace lodrt {

// Stops a run between two pieces of its work. It is no Error, as nothing in the run is at fault.
struct Interrupted : std::exception {};

// Lets one thread, or a signal handler, stop the work of another.
class Interrupt {
 public:
  ~Interrupt() { Request(false); }

  // Makes or withdraws the request.
  void Request(bool requested);

  bool is_requested() const { return is_requested_.load(std::memory_order_relaxed); }

  // Whether any has been requested, in the whole process.
  static bool AnyIsRequested() { return requests_.load(std::memory_order_relaxed) != 0; }

 private:
  static std::atomic<int> requests_;
  std::atomic<bool> is_requested_ = false;
};

// While one lives, it says which interrupt stops this thread's work, and the tasks that the thread
// hands to the pool. With null, or without one, nothing does.
class Interruptible {
 public:
  explicit Interruptible(const Interrupt* interrupt);
  ~Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

  static const Interrupt* Current();

 private:
  const Interrupt* before_;
};

// Throws Interrupted if this work's interrupt has been requested. It nearly always costs one load,
// so every call of a kernel starts with it, and a kernel whose work outgrows its operands repeats
// it.
inline void CheckInterrupt() {
  if (Interrupt::AnyIsRequested()) [[unlikely]] {
    const Interrupt* const interrupt = Interruptible::Current();
    if (interrupt != nullptr && interrupt->is_requested()) throw Interrupted();
  }
}

}  // namespace lodrt
