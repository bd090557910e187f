#include "platform/thread_pool.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "platform/float_mode.h"
#include "platform/interrupt.h"

namespace lodrt {
namespace {

// Waking a sleeping thread costs tens of microseconds, more than a step of a small loop. So a
// thread watches for this long before it sleeps.
constexpr std::chrono::microseconds kWatchTime{200};

template <typename Condition>
bool Watch(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + kWatchTime;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

struct Job {
  const std::function<void(int)>& task;
  int count;
  uint64_t float_mode = FloatMode::Current();
  bool interruptible = Interruptible::Current();
  int next = 0;  // The pool's mutex guards this and the two fields of the error.
  int failed_task = 0;
  std::exception_ptr error = nullptr;
  std::atomic<int> finished = 0;
};

class Pool {
 public:
  void Run(Job& job, int threads) {
    std::unique_lock lock(mutex_);
    Grow(threads - 1);
    open_jobs_.push_back(&job);
    has_work_ = true;
    for (int i = 1; i < job.count; ++i) work_arrived_.notify_one();
    while (job.next < job.count) RunNextTask(job, lock);
    lock.unlock();

    const auto done = [&] { return job.finished == job.count; };
    if (!Watch(done)) {
      lock.lock();
      job_finished_.wait(lock, done);
    }
  }

 private:
  void Grow(int workers) {
    try {
      for (; workers_ < workers; ++workers_) std::thread([this] { Work(); }).detach();
    } catch (const std::system_error&) {
      // The process is at its thread limit. Callers run the tasks that no worker takes.
    }
  }

  void RunNextTask(Job& job, std::unique_lock<std::mutex>& lock) {
    const int index = job.next++;
    if (job.next == job.count) {
      std::erase(open_jobs_, &job);
      has_work_ = !open_jobs_.empty();
    }
    lock.unlock();
    std::exception_ptr error;
    try {
      const FloatMode mode(job.float_mode);
      const Interruptible interruptible(job.interruptible);
      job.task(index);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (error && (!job.error || index < job.failed_task)) {
      job.error = std::move(error);
      job.failed_task = index;
    }
    const int count = job.count;  // The job may be gone as soon as it is finished.
    if (++job.finished == count) job_finished_.notify_all();
  }

  [[noreturn]] void Work() {
    for (;;) {
      const bool seen = Watch([&] { return has_work_.load(); });
      std::unique_lock lock(mutex_);
      if (!seen) work_arrived_.wait(lock, [&] { return has_work_.load(); });
      if (has_work_) RunNextTask(*open_jobs_.front(), lock);
    }
  }

  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable job_finished_;
  std::vector<Job*> open_jobs_;
  std::atomic<bool> has_work_ = false;
  int workers_ = 0;
};

// Never destroyed, as its workers outlive main. A forked child has none of them, and starts anew.
Pool& SharedPool() {
  static Pool* pool = [] {
    pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
    return new Pool;
  }();
  return *pool;
}

}  // namespace

void RunTasks(int count, int threads, const std::function<void(int)>& task) {
  if (count <= 1 || threads <= 1) {
    for (int i = 0; i < count; ++i) task(i);
    return;
  }
  Job job{task, count};
  SharedPool().Run(job, threads);
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace lodrt
