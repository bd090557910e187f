#pragma once

// How work without the GIL meets the rest of the process: forks, and Ctrl-C.

#include "platform/interrupt.h"

namespace lodrt::python {

// Call it once, at import.
void WatchProcess();

// A fork waits until none of these lives, so the child inherits no held lock and no half of an
// update. Make one with the GIL, and destroy it before taking the GIL back.
struct ForkBarrier {
  ForkBarrier();
  ~ForkBarrier();
  ForkBarrier(const ForkBarrier&) = delete;
  ForkBarrier& operator=(const ForkBarrier&) = delete;
};

// The interrupt that Ctrl-C now requests, if it would raise KeyboardInterrupt in this thread.
// Otherwise null: a program that handles the signal itself may want its run to finish.
const Interrupt* ListenForCtrlC();

[[noreturn]] void RaiseKeyboardInterrupt();

}  // namespace lodrt::python
