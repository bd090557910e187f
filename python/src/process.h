#pragma once

// How work without the GIL meets the rest of the process: forks, and Ctrl-C.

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

// Whether Ctrl-C would raise KeyboardInterrupt in this thread. If so, it now requests an interrupt
// too. A program that handles the signal itself may want its run to finish.
bool ListenForCtrlC();

[[noreturn]] void RaiseKeyboardInterrupt();

}  // namespace lodrt::python
