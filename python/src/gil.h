#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <memory>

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
  const std::unique_ptr<PyThreadState, decltype(&TakeGil)> released(PyEval_SaveThread(), TakeGil);
  return work();
}

}  // namespace lodrt::python
