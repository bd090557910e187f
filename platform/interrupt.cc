#include "platform/interrupt.h"

#include <utility>

namespace lodrt {
namespace {

thread_local const Interrupt* current = nullptr;

}  // namespace

std::atomic<int> Interrupt::requests_ = 0;

void Interrupt::Request(bool requested) {
  if (is_requested_.exchange(requested) != requested) requests_ += requested ? 1 : -1;
}

Interruptible::Interruptible(const Interrupt* interrupt)
    : before_(std::exchange(current, interrupt)) {}

Interruptible::~Interruptible() { current = before_; }

const Interrupt* Interruptible::Current() { return current; }

}  // namespace lodrt
