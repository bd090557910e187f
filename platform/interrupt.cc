#include "platform/interrupt.h"

#include <utility>

namespace lodrt {
namespace {

thread_local bool is_interruptible = false;

}  // namespace

std::atomic<bool> interrupt_is_requested = false;

Interruptible::Interruptible(bool enabled) : before_(std::exchange(is_interruptible, enabled)) {}

Interruptible::~Interruptible() { is_interruptible = before_; }

bool Interruptible::Current() { return is_interruptible; }

}  // namespace lodrt
