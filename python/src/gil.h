#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <memory>

#include "platform/interrupt.h"
#include "python/src/process.h"

namespace lodrt::python {

// Python ends a daemon thread that asks for the GIL during shutdown, by unwinding it. Through C++
// frames that would abort the process, so the thread waits for the exit instead.
inline void TakeGil(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (abi::__forced_unwind&) {
    for (;;) pause();
  }
}

template <typename Work>
auto WithoutGil(const Work& work) {
  std::unique_ptr<PyThreadState, decltype(&TakeGil)> released(nullptr, TakeGil);
  const ForkBarrier barrier;
  released.reset(PyEval_SaveThread());
  return work();
}

// The same for a run, which Ctrl-C may stop.
template <typename Work>
auto RunWithoutGil(const Work& work) {
  const Interruptible interruptible(ListenForCtrlC());
  try {
    return WithoutGil(work);
  } catch (const Interrupted&) {
    RaiseKeyboardInterrupt();
  }
}

}  // namespace lodrt::python
