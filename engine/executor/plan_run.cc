#include "engine/executor/plan_run.h"

#include "framework/text.h"

namespace lodrt {
namespace {

// A sum's order depends on how the work is cut, and not on which threads take the parts. So
// cpu_deterministic cuts it as for this many threads, however many there are.
constexpr int kDeterministicParts = 8;

std::unique_ptr<DebugWatcher> WatcherFor(const Plan& plan, Settings settings) {
  settings.check_nan_inf = plan.settings().check_nan_inf;  // Only such a plan can be checked.
  if (!DebugWatcher::IsWanted(settings)) return nullptr;
  return std::make_unique<DebugWatcher>(plan.program(), plan.device(), settings);
}

RunContext ContextFor(const Plan& plan, const Settings& settings, Watcher* watcher) {
  const Device& device = plan.device();
  // One thread feeds a GPU's queue. And only on one thread is there a first bad value.
  const bool on_cpu = device.kind() == DeviceKind::kCpu;
  const int threads = on_cpu && !plan.settings().check_nan_inf ? settings.threads : 1;
  const int parts = on_cpu && settings.cpu_deterministic ? kDeterministicParts : threads;
  return {device, parts, threads, watcher, IsaOf(plan.settings().simd)};
}

void HandOver(const Device& device, Value& result) {
  const auto on_host = [&](LoDTensor tensor) {
    return Cpu().Own(device.ToHost(std::move(tensor)));
  };
  if (auto* tensor = std::get_if<LoDTensor>(&result)) *tensor = on_host(std::move(*tensor));
  auto* array = std::get_if<TensorArray>(&result);
  for (int64_t i = 0; array != nullptr && i < array->size(); ++i)
    *array = array->With(i, on_host((*array)[i]));
}

// This and the next give a sentence for a memory error, or nothing if theirs is not to blame.
std::string DescribeState(const Program& program) {
  const auto mebibytes = [](const StateSpec& spec) {
    return static_cast<double>(spec.type.width() * SizeOf(spec.type.dtype)) / (1 << 20);
  };
  double total = 0;
  for (const StateSpec& spec : program.states) total += mebibytes(spec);
  if (total < 1) return "";
  const StateSpec& largest = *std::ranges::max_element(program.states, {}, mebibytes);
  return fmt::format(" The weights and other state take {:.0f} MiB, of which {} takes {:.0f} MiB.",
                     total, Quote(largest.name), mebibytes(largest));
}

std::string DescribeBatch(int64_t samples, int64_t rows) {
  if (samples > 1) return fmt::format(" A smaller batch than these {} samples may fit.", samples);
  if (rows > 1) return fmt::format(" The one sample has {} rows, and a shorter one may fit.", rows);
  return "";
}

}  // namespace

void CheckFeeds(const std::vector<InputSpec>& inputs, const std::vector<LoDTensor>& feeds) {
  LODRT_REQUIRE(feeds.size() == inputs.size(), "The run needs {} feeds, but has {}.", inputs.size(),
                feeds.size());
  for (size_t i = 0; i < feeds.size(); ++i) {
    const InputSpec& input = inputs[i];
    const LoDTensor& feed = feeds[i];
    const bool same_dtype = feed.dtype() == input.type.dtype;
    if (!same_dtype || feed.shape() != input.type.shape || feed.depth() != input.type.depth) {
      Fail(same_dtype ? ErrorKind::kValue : ErrorKind::kType,
           "The feed \"{}\" is {}, but the input \"{}\" takes {}.", input.source,
           VarType{feed.dtype(), feed.shape(), feed.depth()}.ToString(), input.name,
           input.type.ToString());
    }
    LODRT_REQUIRE(feed.NumEntries(0) == feeds[0].NumEntries(0),
                  "The feed \"{}\" has {} samples and \"{}\" has {}. All feeds need equally many.",
                  inputs[0].source, feeds[0].NumEntries(0), input.source, feed.NumEntries(0));
  }
}

PlanRun::PlanRun(const Plan& plan, const Settings& settings)
    : plan_(plan),
      device_lock_(plan.device().BeginRun()),
      watcher_(WatcherFor(plan, settings)),
      context_(ContextFor(plan, settings, watcher_.get())) {}

std::vector<Value> PlanRun::RunMain(Frame& frame) const {
  // The feeds leave the frame as the run goes on.
  int64_t samples = 0;
  int64_t rows = 0;
  for (const InputSpec& input : plan_.program().inputs) {
    samples = frame.Tensor(input.var).NumEntries(0);
    rows = std::max(rows, frame.Tensor(input.var).rows());
  }
  try {
    std::vector<Value> results = plan_.RunMain(context_, frame);
    RaiseDeviceFault(plan_.device());
    for (Value& result : results) HandOver(plan_.device(), result);
    return results;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kMemory) throw;
    Fail(error.kind(), "{}{}{}", error.what(), DescribeState(plan_.program()),
         DescribeBatch(samples, rows));
  }
}

void PlanRun::Finish() const {
  if (watcher_) watcher_->Finish();
}

}  // namespace lodrt
