#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace lodrt::server {

// The value is a niceness. On a core that both want, a low thread gets a quarter of the time.
enum class Priority { kNormal = 0, kLow = 5 };

// Threads that take tasks in order. It starts one only when all the others are busy, so that few
// threads keep memory for tensors. The destructor waits for the tasks that have begun.
class Workers {
 public:
  Workers(size_t max_threads, Priority priority) : max_threads_(max_threads), priority_(priority) {}

  ~Workers() {
    {
      const std::lock_guard lock(mutex_);
      is_closed_ = true;
    }
    task_arrived_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  // Calls `task`, and then `done`. A thread counts as free from the start of `done`, which may
  // lead to the next task at once.
  void Start(std::function<void()> task, std::function<void()> done) {
    {
      const std::lock_guard lock(mutex_);
      tasks_.emplace_back(std::move(task), std::move(done));
      if (++unfinished_ > threads_.size() && threads_.size() < max_threads_)
        threads_.emplace_back([this] { Work(); });
    }
    task_arrived_.notify_one();
  }

 private:
  void Work() {
    // On Linux each thread has a priority of its own.
    setpriority(PRIO_PROCESS, gettid(),
                getpriority(PRIO_PROCESS, gettid()) + static_cast<int>(priority_));
    while (true) {
      std::unique_lock lock(mutex_);
      task_arrived_.wait(lock, [&] { return is_closed_ || !tasks_.empty(); });
      if (is_closed_) return;
      const auto [task, done] = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
      lock.lock();
      --unfinished_;
      lock.unlock();
      done();
    }
  }

  const size_t max_threads_;
  const Priority priority_;
  std::mutex mutex_;
  std::condition_variable task_arrived_;
  std::deque<std::pair<std::function<void()>, std::function<void()>>> tasks_;
  std::vector<std::thread> threads_;
  size_t unfinished_ = 0;
  bool is_closed_ = false;
};

}  // namespace lodrt::server
