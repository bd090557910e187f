#include "platform/interrupt.h"

#include <atomic>
#include <utility>

namespace lodrt {
namespace {

std::atomic<bool> is_requested = false;
thread_local bool is_interruptible = false;

}  // namespace

Interruptible::Interruptible(bool enabled) : before_(std::exchange(is_interruptible, enabled)) {}

Interruptible::~Interruptible() { is_interruptible = before_; }

bool Interruptible::Current() { return is_interruptible; }

void RequestInterrupt(bool requested) { is_requested.store(requested, std::memory_order_relaxed); }

void CheckInterrupt() {
  if (is_requested.load(std::memory_order_relaxed) && is_interruptible) throw Interrupted();
}

}  // namespace lodrt
