#include "python/src/process.h"

#include <nanobind/nanobind.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>

namespace lodrt::python {
namespace {

namespace nb = nanobind;

std::atomic<int> fork_barriers = 0;
uint64_t main_thread = 0;
nb::handle get_handler;
nb::handle default_handler;
std::atomic<void (*)(int)> pythons_handler = nullptr;
Interrupt ctrl_c;

// The thread that forks holds the GIL, so no more work can start meanwhile.
void BeforeFork() {
  if (fork_barriers == 0 || PyGILState_Check() == 0) return;
  while (fork_barriers > 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void InChild() {
  fork_barriers = 0;
  main_thread = PyThread_get_thread_ident();
}

// A run cannot ask Python for its signals. That takes the GIL, which a fork may hold as it waits
// for the run, and it calls handlers, which may want the state that the run has locked.
void OnCtrlC(int number) {
  ctrl_c.Request(true);
  pythons_handler.load()(number);
}

// Each signal.signal() puts Python's handler back, as a notebook does for every cell.
void WrapPythonsHandler() {
  struct sigaction action = {};
  sigaction(SIGINT, nullptr, &action);
  const auto handler = action.sa_handler;
  if ((action.sa_flags & SA_SIGINFO) != 0 || handler == SIG_DFL || handler == SIG_IGN) return;
  if (pythons_handler == nullptr) pythons_handler = handler;
  if (handler != pythons_handler) return;  // It is ours, or another library's, which may call ours.
  action.sa_handler = OnCtrlC;
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

void WatchProcess() {
  main_thread =
      nb::cast<uint64_t>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  // The module `signal` wraps this one in enums, which cost as much as a small run.
  const nb::module_ signals = nb::module_::import_("_signal");
  get_handler = nb::getattr(signals, "getsignal").release();
  default_handler = nb::getattr(signals, "default_int_handler").release();
  pthread_atfork(BeforeFork, nullptr, InChild);
}

ForkBarrier::ForkBarrier() { ++fork_barriers; }

ForkBarrier::~ForkBarrier() { --fork_barriers; }

const Interrupt* ListenForCtrlC() {
  if (PyThread_get_thread_ident() != main_thread) return nullptr;
  WrapPythonsHandler();
  ctrl_c.Request(false);
  if (PyErr_CheckSignals() != 0) throw nb::python_error();  // One came as the feeds were read.
  return get_handler(SIGINT).is(default_handler) ? &ctrl_c : nullptr;
}

void RaiseKeyboardInterrupt() {
  if (PyErr_CheckSignals() == 0) PyErr_SetNone(PyExc_KeyboardInterrupt);
  throw nb::python_error();
}

}  // namespace lodrt::python
