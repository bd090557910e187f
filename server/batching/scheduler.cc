#include "server/batching/scheduler.h"

#include <algorithm>

#include "platform/flags.h"
#include "platform/thread_pool.h"

namespace lodrt::server {
namespace {

// For small requests, and as many again for large ones.
constexpr int64_t kMaxRuns = 8;

// A batch takes no more requests once their bodies have this much.
constexpr size_t kBatchBytes = size_t{64} << 20;

// With eight parts, two or three rounds find the one request among hundreds.
constexpr int64_t kSplitParts = 8;

constexpr Seconds kLeastAllowance{0.02};
constexpr double kAllowanceOverUsual = 4;
constexpr double kAveragedRuns = 8;

}  // namespace

struct Scheduler::Run {
  Run(Lane& lane, bool is_large) : lane(lane), is_large(is_large) {}

  Lane& lane;
  const bool is_large;
  const Clock::time_point started = Clock::now();
  std::vector<JobPtr> jobs;
  Interrupt interrupt;
  std::vector<std::optional<Answer>> answers;  // The worker's, until it is done.
};

Seconds Scheduler::Lane::Allowance() const {
  return std::max(kLeastAllowance, kAllowanceOverUsual * usual);
}

Scheduler::Scheduler(EventLoop& loop, std::function<void(const JobPtr&, Answer)> finish)
    : loop_(loop),
      finish_(std::move(finish)),
      small_workers_(kMaxRuns, Priority::kNormal),
      large_workers_(kMaxRuns, Priority::kLow) {
  // A thread inherits the priority of the one that starts it, so the engine's own start here.
  const int threads = CurrentSettings().threads;
  RunTasks(threads, threads, [](int /*task*/) {});
}

Scheduler::~Scheduler() {
  for (Run& run : runs_) run.interrupt.Request(true);
}

Scheduler::Lane& Scheduler::LaneOf(const Job& job) {
  return lanes_[{job.exchange->metrics, job.is_large()}];
}

void Scheduler::Add(const JobPtr& job) {
  LaneOf(*job).waiting.push_back(job);
  // The other requests that are ready now get to join it.
  if (std::exchange(will_dispatch_, true)) return;
  loop_.Post([this] {
    will_dispatch_ = false;
    Dispatch();
  });
}

void Scheduler::Remove(const JobPtr& job) { LaneOf(*job).waiting.remove(job); }

void Scheduler::Tick(Clock::time_point now) {
  for (Run& run : runs_) {
    if (run.lane.current == &run && now - run.started > run.lane.Allowance()) {
      run.lane.current = nullptr;
      if (run.jobs.size() > 1) run.interrupt.Request(true);
    }
    if (std::ranges::none_of(run.jobs, [](const JobPtr& job) { return job->exchange->is_open(); }))
      run.interrupt.Request(true);
  }
  Dispatch();
}

// The lane whose first request has waited longest goes first, as threads may be scarce.
void Scheduler::Dispatch() {
  const auto arrival = [](const Lane* lane) { return lane->waiting.front()->exchange->arrived; };
  while (true) {
    Lane* next = nullptr;
    for (auto& [key, lane] : lanes_) {
      if (lane.current != nullptr || lane.waiting.empty() ||
          std::ranges::count(runs_, key.second, &Run::is_large) == kMaxRuns)
        continue;
      if (next == nullptr || arrival(&lane) < arrival(next)) next = &lane;
    }
    if (next == nullptr) return;
    Start(*next);
  }
}

void Scheduler::Start(Lane& lane) {
  const JobPtr first = lane.waiting.front();
  Run& run = runs_.emplace_back(lane, first->is_large());
  lane.current = &run;
  const int64_t limit = first->served->shares_batches ? first->batch_limit : 1;
  size_t bytes = 0;
  for (auto job = lane.waiting.begin();
       job != lane.waiting.end() && std::ssize(run.jobs) < limit && bytes < kBatchBytes;) {
    if ((*job)->served != first->served || (*job)->batch_limit != first->batch_limit) {
      ++job;
      continue;
    }
    bytes += (*job)->exchange->request.body.size();
    run.jobs.push_back(std::move(*job));
    job = lane.waiting.erase(job);
  }
  const auto work = [&run] {
    try {
      std::vector<const Work*> batch;
      batch.reserve(run.jobs.size());
      for (const JobPtr& job : run.jobs) batch.push_back(&job->work);
      run.answers = RunBatch(*run.jobs.front()->served, batch, run.interrupt);
    } catch (const std::bad_alloc&) {
      run.answers.clear();  // They are all tried again, until their time runs out.
    }
  };
  (run.is_large ? large_workers_ : small_workers_).Start(work, [this, &run] {
    loop_.Post([this, &run] { OnDone(run); });
  });
}

void Scheduler::OnDone(Run& run) {
  Lane& lane = run.lane;
  if (lane.current == &run) lane.current = nullptr;
  const Seconds time = Clock::now() - run.started;
  // One long request barely raises the allowance, but that of a slow model soon fits it.
  lane.usual += (std::min(time, 2 * lane.Allowance()) - lane.usual) / kAveragedRuns;

  ModelMetrics& metrics = *run.jobs.front()->exchange->metrics;
  metrics.batch_size.Observe(static_cast<double>(run.jobs.size()));
  metrics.run_seconds.Observe(time.count());
  std::list<JobPtr> again;
  run.answers.resize(run.jobs.size());
  for (size_t i = 0; i < run.jobs.size(); ++i) {
    const JobPtr& job = run.jobs[i];
    if (!job->exchange->is_open()) continue;
    if (std::optional<Answer>& answer = run.answers[i]) {
      metrics.wait_seconds.Observe(Seconds(run.started - job->exchange->arrived).count());
      finish_(job, std::move(*answer));
    } else {
      job->batch_limit = (std::ssize(run.jobs) + kSplitParts - 1) / kSplitParts;
      again.push_back(job);
    }
  }
  lane.waiting.splice(lane.waiting.begin(), again);
  runs_.remove_if([&](const Run& other) { return &other == &run; });
  Dispatch();
}

}  // namespace lodrt::server
