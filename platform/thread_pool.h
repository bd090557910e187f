#pragma once

#include <cstdint>
#include <functional>

namespace lodrt {

// Calls task(0) to task(count - 1), each once, on this thread and on pooled workers, and returns
// when all are done. If tasks throw, rethrows the error of the lowest one. All run in the caller's
// floating-point mode, so no result depends on the thread that made it.
//
// Any thread may call it, a task too. The caller runs whatever no worker has taken, so it never
// waits for a free worker. `threads` is how many the whole run may use; the pool grows to it.
void RunTasks(int count, int threads, const std::function<void(int)>& task);

// While it lives, this thread's tasks run on the threads of an OpenMP runtime, not on the pool's.
// Those spin for a long time after their own work, and would take the cores from ours.
class BorrowedThreads {
 public:
  // GOMP_parallel, which the runtimes of GCC, LLVM and Intel all export. Null borrows none.
  using StartTeam = void (*)(void (*member)(void*), void* data, unsigned threads, unsigned flags);

  explicit BorrowedThreads(StartTeam start);
  ~BorrowedThreads();

  BorrowedThreads(const BorrowedThreads&) = delete;
  BorrowedThreads& operator=(const BorrowedThreads&) = delete;

 private:
  const StartTeam outer_;
};

}  // namespace lodrt
