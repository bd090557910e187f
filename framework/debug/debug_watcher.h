#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "framework/debug/profile.h"
#include "framework/debug/saturation.h"
#include "framework/debug/trace_file.h"
#include "framework/runtime/watcher.h"

namespace lodrt {

// Does what the debugging flags and the profiles ask of one run. A run that needs none of that has
// no watcher.
class DebugWatcher final : public Watcher {
 public:
  static bool IsWanted(const Settings& settings) {
    return settings.check_nan_inf || settings.benchmark || settings.writes_trace ||
           settings.verbosity > 0 || settings.eager_delete_tensor_gb != 0 || Profile::AnyStarted();
  }

  DebugWatcher(const Program& program, const Device& device, const Settings& settings);

  void Watch(const KernelArgs& args, const std::function<void()>& run) override;
  void Watch(const Op& op, const RowArgs& args, const std::function<void()>& run) override;

  // Holds on to the values, and frees them when eager_delete_tensor_gb says.
  void Retire(const Frame& frame, const Vars& dead) override;

  // Reports a run that has succeeded.
  void Finish();

 private:
  using Clock = std::chrono::steady_clock;

  struct Total {
    int64_t calls = 0;
    Clock::duration time{};
  };

  void Time(const Op& op, const std::function<void()>& run);
  bool Logs(const Op& op) const;
  void Inspect(const Op& op, std::span<const Value> in, std::span<const Value> out);

  const Program& program_;
  const Device& device_;
  const Settings settings_;
  const std::string trace_path_;
  const bool times_;
  const Clock::time_point start_ = Clock::now();

  Saturations saturations_;  // A run that checks has one thread.

  std::mutex mutex_;
  std::map<const Op*, Total> totals_;
  std::vector<TraceEvent> events_;
  std::vector<Buffer> retired_;
  double retired_bytes_ = 0;
};

}  // namespace lodrt
