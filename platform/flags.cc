#include "platform/flags.h"

#include <fmt/format.h>
#include <gflags/gflags.h>
#include <glog/logging.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <mutex>
#include <optional>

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
DEFINE_bool(cuda_jit, true,
            "Compile row programs and whole loops for the GPU when they first run. When false, "
            "interpret them, which starts sooner and runs slower.");
DEFINE_string(selected_gpus, "",
              "CUDA's numbers for the GPUs of this process, with commas between them. The first "
              "is used, from when \"cuda\" is first opened. Empty means GPU 0.");
DEFINE_bool(sync_nccl_allreduce, true,
            "Wait for the GPU after each all-reduce between ranks, and check that it succeeded.");
DEFINE_bool(cpu_deterministic, false,
            "Make training on the CPU give the same bits on any number of threads, and add across "
            "ranks in their order.");
DEFINE_bool(check_nan_inf, false,
            "Run operator by operator, and fail at the first NaN or infinity that one makes.");
DEFINE_bool(benchmark, false,
            "Wait for the device after each operator, and print the operators' times and the peak "
            "memory when the process ends.");
DEFINE_string(tracer_profile_fname, "",
              "The file for a trace of all operators, which Perfetto opens. Empty means none.");
DEFINE_bool(init_allocated_mem, false,
            "Fill each new tensor with the byte 0xEF, to expose a kernel that reads before it "
            "writes.");
DEFINE_double(eager_delete_tensor_gb, 0,
              "Free dead tensors once this many GiB of them are waiting. 0 frees each after its "
              "last use, and a negative number keeps all until the run ends.");
DEFINE_int32(call_stack_level, 1,
             "What an error adds to its message. 0: nothing. 1: the line that built the operator. "
             "2: the C++ stack too.");

namespace lodrt {
namespace {

constexpr int kMaxThreads = 1024;

// gflags does not guard plain reads of FLAGS_* against a thread that sets them.
std::mutex flags_mutex;

// Allocations and errors read these, so SetFlags keeps these copies, which need no lock.
std::atomic<int64_t> host_memory_limit = 0;
std::atomic<int64_t> gpu_memory_limit = 0;
std::atomic<bool> inits_allocated_memory = false;
std::atomic<int> stack_level = 1;

// Or nothing, unless `list` is numbers from 0 with commas between them.
std::optional<int> FirstGpu(std::string_view list) {
  if (list.empty()) return 0;
  std::optional<int> first;
  for (const char* next = list.begin();; ++next) {
    int gpu = -1;
    next = std::from_chars(next, list.end(), gpu).ptr;
    if (gpu < 0 || (next != list.end() && *next != ',')) return std::nullopt;
    first = first.value_or(gpu);
    if (next == list.end()) return first;
  }
}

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
DEFINE_validator(selected_gpus,
                 [](const char*, const std::string& s) { return FirstGpu(s).has_value(); });
DEFINE_validator(eager_delete_tensor_gb,
                 [](const char*, double size) { return !std::isnan(size); });
DEFINE_validator(call_stack_level, [](const char*, int32_t n) { return n >= 0 && n <= 2; });

FlagInfo Describe(const gflags::CommandLineFlagInfo& flag) {
  FlagInfo info{flag.name, flag.description, flag.current_value};
  if (flag.type == "bool") info.value = flag.current_value == "true";
  if (flag.type == "int32") info.value = int64_t{std::stoll(flag.current_value)};
  if (flag.type == "double") info.value = std::strtod(flag.current_value.c_str(), nullptr);
  if (flag.name == "v") {
    info.help =
        "What to log to standard error, as GLOG_v also says. 1: each plan, and each operator "
        "with its shapes and LoDs. 2: those inside loops too. 3: also the graph after each "
        "pass.";
  }
  if (flag.name == "simd") {
    info.help += " This CPU has:";
    for (const SimdTarget& target : SimdTargets()) info.help += " " + target.name;
    info.help += ".";
  }
  return info;
}

const char* Expected(const FlagInfo& flag) {
  if (std::holds_alternative<bool>(flag.value)) return " It takes true or false.";
  if (std::holds_alternative<double>(flag.value)) return " It takes a number.";
  return std::holds_alternative<int64_t>(flag.value) ? " It takes a whole number from 0." : "";
}

}  // namespace

Settings CurrentSettings() {
  std::unique_lock lock(flags_mutex);
  Settings settings{.optimize = FLAGS_optimize,
                    .threads = FLAGS_num_threads,
                    .simd = FindTarget(FLAGS_simd)->id,
                    .allow_tf32 = FLAGS_allow_tf32,
                    .cuda_jit = FLAGS_cuda_jit,
                    .cpu_deterministic = FLAGS_cpu_deterministic,
                    .check_nan_inf = FLAGS_check_nan_inf,
                    .benchmark = FLAGS_benchmark,
                    .writes_trace = !FLAGS_tracer_profile_fname.empty(),
                    .verbosity = FLAGS_v,
                    .eager_delete_tensor_gb = FLAGS_eager_delete_tensor_gb};
  lock.unlock();
  if (settings.threads == 0) settings.threads = AvailableCores();
  return settings;
}

int64_t HostMemoryLimit() { return host_memory_limit; }

int64_t GpuMemoryLimit() { return gpu_memory_limit; }

bool InitsAllocatedMemory() { return inits_allocated_memory; }

int CallStackLevel() { return stack_level; }

int SelectedGpu() {
  const std::lock_guard lock(flags_mutex);
  return FirstGpu(FLAGS_selected_gpus).value_or(0);
}

bool SyncsNcclAllReduce() {
  const std::lock_guard lock(flags_mutex);
  return FLAGS_sync_nccl_allreduce;
}

std::string TraceFileName() {
  const std::lock_guard lock(flags_mutex);
  return FLAGS_tracer_profile_fname;
}

std::vector<FlagInfo> ListFlags() {
  std::vector<gflags::CommandLineFlagInfo> all;
  gflags::GetAllFlags(&all);
  std::vector<FlagInfo> ours;
  for (const auto& flag : all) {
    if (flag.filename == __FILE__ || flag.name == "v") ours.push_back(Describe(flag));
  }
  return ours;
}

FlagInfo GetFlag(const std::string& name) {
  std::string bare = name.starts_with("FLAGS_") ? name.substr(6) : name;
  if (name == "GLOG_v") bare = "v";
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
    const bool is_text = value.find('\0') == value.npos;
    if (is_text && !gflags::SetCommandLineOption(flag.name.c_str(), value.c_str()).empty())
      continue;
    for (const auto& [name, kept] : before)
      gflags::SetCommandLineOption(name.c_str(), kept.c_str());
    Fail(ErrorKind::kValue, "The flag {} cannot be \"{}\".{} {}", flag.name, value, Expected(flag),
         flag.help);
  }
  host_memory_limit = int64_t{FLAGS_cpu_memory_limit_mb} << 20;
  gpu_memory_limit = int64_t{FLAGS_gpu_memory_limit_mb} << 20;
  inits_allocated_memory = FLAGS_init_allocated_mem;
  stack_level = FLAGS_call_stack_level;
}

void SetFlagsFromEnvironment() {
  std::map<std::string, std::string> values;
  // glog has read this itself, but takes a bad value for 0.
  if (const char* level = std::getenv("GLOG_v"); level != nullptr && *level != '\0')
    values["v"] = level;
  for (const FlagInfo& flag : ListFlags()) {
    if (const char* value = std::getenv(("FLAGS_" + flag.name).c_str())) values[flag.name] = value;
  }
  try {
    SetFlags(values);
  } catch (const Error& error) {
    Fail(error.kind(), "{} Change or unset its GLOG_ or FLAGS_ environment variable.",
         error.what());
  }
}

}  // namespace lodrt
