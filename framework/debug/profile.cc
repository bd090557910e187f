#include "framework/debug/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <set>

namespace lodrt {
namespace {

// Never destroyed, as other threads may still run while the process ends.
struct Shared {
  std::mutex mutex;
  std::set<std::shared_ptr<Profile>> started;
  Profile benchmark;
  int64_t peak_bytes = 0;
};

Shared& GetShared() {
  static auto* const shared = new Shared;
  return *shared;
}

std::atomic<bool> any_started = false;

void PrintBenchmark() {
  Shared& shared = GetShared();
  const std::lock_guard lock(shared.mutex);
  std::fprintf(stderr, "%s\nTensors took at most %.3f MiB.\n", shared.benchmark.Table().c_str(),
               static_cast<double>(shared.peak_bytes) / (1 << 20));
}

}  // namespace

void Profile::Start(const std::shared_ptr<Profile>& profile) {
  Shared& shared = GetShared();
  const std::lock_guard lock(shared.mutex);
  shared.started.insert(profile);
  any_started = true;
}

void Profile::Stop(const std::shared_ptr<Profile>& profile) {
  Shared& shared = GetShared();
  const std::lock_guard lock(shared.mutex);
  shared.started.erase(profile);
  any_started = !shared.started.empty();
}

bool Profile::AnyStarted() { return any_started; }

void Profile::AddToStarted(const std::vector<Row>& rows) {
  Shared& shared = GetShared();
  const std::lock_guard lock(shared.mutex);
  for (const auto& profile : shared.started) profile->Add(rows);
}

void Profile::Add(const std::vector<Row>& rows) {
  const std::lock_guard lock(mutex_);
  ++runs_;
  for (const Row& row : rows) {
    const auto [total, is_new] = rows_.try_emplace({row.type, row.place, row.lines}, row);
    if (is_new) continue;
    total->second.calls += row.calls;
    total->second.seconds += row.seconds;
  }
}

std::vector<Profile::Row> Profile::Rows() const {
  const std::lock_guard lock(mutex_);
  std::vector<Row> rows;
  rows.reserve(rows_.size());
  for (const auto& [key, row] : rows_) rows.push_back(row);
  std::ranges::stable_sort(rows, std::greater(), &Row::seconds);
  return rows;
}

std::string Profile::Table() const {
  const std::vector<Row> rows = Rows();
  double total = 0;
  for (const Row& row : rows) total += row.seconds;
  const std::lock_guard lock(mutex_);
  std::string text =
      fmt::format("{} run{}, {:.3f} ms in operators\n", runs_, runs_ == 1 ? "" : "s", total * 1e3);
  text += fmt::format("{:>10} {:>6} {:>9}  {:<12}  {}", "ms", "%", "calls", "place", "operator");
  for (const Row& row : rows) {
    text += fmt::format("\n{:10.3f} {:6.1f} {:9}  {:<12}  {}{}", row.seconds * 1e3,
                        total > 0 ? 100 * row.seconds / total : 0, row.calls, row.place, row.type,
                        row.lines.empty() ? "" : "  [" + row.lines + "]");
  }
  return text;
}

void AddToBenchmark(const std::vector<Profile::Row>& rows, int64_t peak_bytes) {
  [[maybe_unused]] static const int registered = std::atexit(PrintBenchmark);
  Shared& shared = GetShared();
  const std::lock_guard lock(shared.mutex);
  shared.benchmark.Add(rows);
  shared.peak_bytes = std::max(shared.peak_bytes, peak_bytes);
}

}  // namespace lodrt
