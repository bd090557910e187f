#pragma once

#include <mutex>
#include <shared_mutex>

namespace lodrt {

// A shared mutex whose writers get their turn. glibc's lets new readers in for as long as any
// reader is inside, so a busy server could hold an update off for ever.
class FairSharedMutex {
 public:
  void lock() {
    const std::lock_guard turn(turnstile_);
    mutex_.lock();
  }
  void lock_shared() {
    const std::lock_guard turn(turnstile_);
    mutex_.lock_shared();
  }
  void unlock() { mutex_.unlock(); }
  void unlock_shared() { mutex_.unlock_shared(); }

 private:
  std::mutex turnstile_;
  std::shared_mutex mutex_;
};

}  // namespace lodrt
