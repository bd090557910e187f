#pragma once

#include <exception>

namespace lodrt {

// Stops a run between two of its steps. It is no Error, as nothing in the run is at fault.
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

// Makes or withdraws the request. A signal handler may call it.
void RequestInterrupt(bool requested);

// Throws Interrupted if there is a request, and this work is interruptible. It costs one load.
void CheckInterrupt();

}  // namespace lodrt
