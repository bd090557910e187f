#include "platform/flags.h"

#include <fmt/format.h>
#include <gflags/gflags.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>

#include "platform/cpu_features.h"
#include "platform/error.h"

DEFINE_bool(optimize, true,
            "Use the passes and the tuned kernels. When false, run operator by operator on the "
            "plain kernels.");
DEFINE_int32(num_threads, 0, "Threads for one run, up to 1024. 0 means one for each usable core.");
DEFINE_string(simd, "auto", "The instruction set of the tuned kernels. auto means the fastest.");
DEFINE_int32(cpu_memory_limit_mb, 0, "The cap on host memory for tensors, in MiB. 0 means none.");
DEFINE_int32(gpu_memory_limit_mb, 0, "The cap on GPU memory for tensors, in MiB. 0 means none.");
DEFINE_bool(allow_tf32, false,
            "Let float32 products on a GPU round their inputs to TF32, which keeps 10 bits of the "
            "fraction.");

namespace lodrt {
namespace {

constexpr int kMaxThreads = 1024;

// gflags does not guard plain reads of FLAGS_* against a thread that sets them.
std::mutex flags_mutex;

// Every allocation reads a cap, so SetFlags keeps these copies, which need no lock.
std::atomic<int64_t> host_memory_limit = 0;
std::atomic<int64_t> gpu_memory_limit = 0;

const SimdTarget* FindTarget(const std::string& name) {
  const auto& targets = SimdTargets();
  if (name == "auto") return &targets.front();
  const auto found = std::ranges::find(targets, name, &SimdTarget::name);
  return found == targets.end() ? nullptr : &*found;
}

DEFINE_validator(num_threads, [](const char*, int32_t n) { return n >= 0 && n <= kMaxThreads; });
DEFINE_validator(simd, [](const char*, const std::string& s) { return FindTarget(s) != nullptr; });
DEFINE_validator(cpu_memory_limit_mb, [](const char*, int32_t size) { return size >= 0; });
DEFINE_validator(gpu_memory_limit_mb, [](const char*, int32_t size) { return size >= 0; });

FlagInfo Describe(const gflags::CommandLineFlagInfo& flag) {
  FlagInfo info{flag.name, flag.description, flag.current_value};
  if (flag.type == "bool") info.value = flag.current_value == "true";
  if (flag.type == "int32") info.value = int64_t{std::stoll(flag.current_value)};
  if (flag.name == "simd") {
    info.help += " This CPU has:";
    for (const SimdTarget& target : SimdTargets()) info.help += " " + target.name;
    info.help += ".";
  }
  return info;
}

const char* Expected(const FlagInfo& flag) {
  if (std::holds_alternative<bool>(flag.value)) return " It takes true or false.";
  return std::holds_alternative<int64_t>(flag.value) ? " It takes a whole number from 0." : "";
}

}  // namespace

Settings CurrentSettings() {
  std::unique_lock lock(flags_mutex);
  Settings settings{FLAGS_optimize, FLAGS_num_threads, FindTarget(FLAGS_simd)->id,
                    FLAGS_allow_tf32};
  lock.unlock();
  if (settings.threads == 0) settings.threads = AvailableCores();
  return settings;
}

int64_t HostMemoryLimit() { return host_memory_limit; }

int64_t GpuMemoryLimit() { return gpu_memory_limit; }

std::vector<FlagInfo> ListFlags() {
  std::vector<gflags::CommandLineFlagInfo> all;
  gflags::GetAllFlags(&all);
  std::vector<FlagInfo> ours;
  for (const auto& flag : all) {
    if (flag.filename == __FILE__) ours.push_back(Describe(flag));
  }
  return ours;
}

FlagInfo GetFlag(const std::string& name) {
  const std::string bare = name.starts_with("FLAGS_") ? name.substr(6) : name;
  std::vector<std::string> names;
  for (const FlagInfo& flag : ListFlags()) {
    if (flag.name == bare) return flag;
    names.push_back(flag.name);
  }
  Fail(ErrorKind::kValue, "There is no flag \"{}\". The flags are {}.", name,
       fmt::join(names, ", "));
}

void SetFlags(const std::map<std::string, std::string>& values) {
  std::vector<std::pair<FlagInfo, std::string>> changes;
  changes.reserve(values.size());
  for (const auto& [name, value] : values) changes.emplace_back(GetFlag(name), value);

  const std::lock_guard lock(flags_mutex);
  std::map<std::string, std::string> before;
  for (const auto& [flag, value] : changes) {
    std::string old;
    gflags::GetCommandLineOption(flag.name.c_str(), &old);
    before.emplace(flag.name, old);
    if (!gflags::SetCommandLineOption(flag.name.c_str(), value.c_str()).empty()) continue;
    for (const auto& [name, kept] : before)
      gflags::SetCommandLineOption(name.c_str(), kept.c_str());
    Fail(ErrorKind::kValue, "The flag {} cannot be \"{}\".{} {}", flag.name, value, Expected(flag),
         flag.help);
  }
  host_memory_limit = int64_t{FLAGS_cpu_memory_limit_mb} << 20;
  gpu_memory_limit = int64_t{FLAGS_gpu_memory_limit_mb} << 20;
}

void SetFlagsFromEnvironment() {
  std::map<std::string, std::string> values;
  for (const FlagInfo& flag : ListFlags()) {
    if (const char* value = std::getenv(("FLAGS_" + flag.name).c_str())) values[flag.name] = value;
  }
  try {
    SetFlags(values);
  } catch (const Error& error) {
    Fail(error.kind(), "{} Change or unset its FLAGS_ environment variable.", error.what());
  }
}

}  // namespace lodrt
