#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>

#include "server/batching/job.h"
#include "server/batching/workers.h"

namespace lodrt::server {

// Turns waiting requests into batches, and hands those to worker threads. It lives on the loop's
// thread.
//
// A model has two *lanes*, for its small requests and for its large ones. A lane runs one batch at
// a time, and whatever arrives meanwhile is the next. So batches grow with the load, and nothing
// waits for one to fill.
//
// A small request can still take long, as one that generates text does. A batch that takes far
// longer than is usual in its lane is *overdue*, and the lane goes on without it. If it has several
// requests, it is also interrupted and split, until the long one runs alone. A batch that fails is
// split in the same way.
class Scheduler {
 public:
  // It calls `finish` once for each job, unless the job is abandoned first.
  Scheduler(EventLoop& loop, std::function<void(const JobPtr&, Answer)> finish);
  ~Scheduler();

  void Add(const JobPtr& job);

  // For a job that was abandoned, whether or not it was added.
  void Remove(const JobPtr& job);

  void Tick(Clock::time_point now);

 private:
  struct Run;

  struct Lane {
    Seconds Allowance() const;

    std::list<JobPtr> waiting;
    const Run* current = nullptr;  // Null if its runs are all overdue or done.
    Seconds usual{};               // A moving average of their times.
  };

  Lane& LaneOf(const Job& job);
  void Dispatch();
  void Start(Lane& lane);
  void OnDone(Run& run);

  EventLoop& loop_;
  std::function<void(const JobPtr&, Answer)> finish_;
  std::map<std::pair<const ModelMetrics*, bool>, Lane> lanes_;  // By model, and whether large.
  std::list<Run> runs_;
  bool will_dispatch_ = false;
  Workers small_workers_;  // These come last, so that they stop before the rest goes.
  Workers large_workers_;
};

}  // namespace lodrt::server
