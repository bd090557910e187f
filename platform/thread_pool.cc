#include "platform/thread_pool.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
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
  const Interrupt* interrupt = Interruptible::Current();
  int next = 0;  // The pool's mutex guards this and the two fields of the error.
  int failed_task = 0;
  std::exception_ptr error = nullptr;
  std::atomic<int> finished = 0;
};

class Pool {
 public:
  // `workers` is how many threads of its own the pool should have.
  void Run(Job& job, int workers) {
    std::unique_lock lock(mutex_);
    Grow(workers);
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

  // Runs tasks until the pool is closed.
  void Work() {
    const auto is_called = [&] { return has_work_ || is_closed_; };
    while (!is_closed_) {
      const bool seen = Watch(is_called);
      std::unique_lock lock(mutex_);
      if (!seen) work_arrived_.wait(lock, is_called);
      if (has_work_) RunNextTask(*open_jobs_.front(), lock);
    }
  }

  void Close() {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
    work_arrived_.notify_all();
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
      const Interruptible interruptible(job.interrupt);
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

  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable job_finished_;
  std::vector<Job*> open_jobs_;
  std::atomic<bool> has_work_ = false;
  std::atomic<bool> is_closed_ = false;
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

thread_local BorrowedThreads::StartTeam start_team = nullptr;
thread_local Pool* team_pool = nullptr;  // While this thread is a member of a team.

// The team is the workers of a pool that lasts for one job, and for the jobs that its tasks start.
void RunOnTeam(Job& job, int threads) {
  struct Team {
    Job& job;
    Pool pool = {};
    std::thread::id leader = std::this_thread::get_id();
  } team{job};
  const auto member = [](void* data) noexcept {
    Team& team = *static_cast<Team*>(data);
    team_pool = &team.pool;
    if (std::this_thread::get_id() == team.leader) {
      team.pool.Run(team.job, 0);
      team.pool.Close();
    } else {
      team.pool.Work();
    }
    team_pool = nullptr;
  };
  start_team(member, &team, threads, 0);
}

}  // namespace

BorrowedThreads::BorrowedThreads(StartTeam start) : outer_(std::exchange(start_team, start)) {}

BorrowedThreads::~BorrowedThreads() { start_team = outer_; }

void RunTasks(int count, int threads, const std::function<void(int)>& task) {
  if (count <= 1 || threads <= 1) {
    for (int i = 0; i < count; ++i) task(i);
    return;
  }
  Job job{task, count};
  if (team_pool != nullptr) {
    team_pool->Run(job, 0);
  } else if (start_team != nullptr) {
    RunOnTeam(job, threads);
  } else {
    SharedPool().Run(job, threads - 1);
  }
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace lodrt
