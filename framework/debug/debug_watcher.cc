#include "framework/debug/debug_watcher.h"

#include <fmt/format.h>
#include <glog/logging.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "framework/debug/bad_values.h"
#include "framework/ir/op_names.h"
#include "framework/ir/op_registry.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

// A run of any length holds no more events than this.
constexpr size_t kMaxHeldEvents = size_t{1} << 16;

int ThreadId() {
  thread_local const int id = gettid();
  return id;
}

int BlockOf(const Program& program, const Op& op) {
  return op.outputs.empty() ? kRootBlock : program.vars[op.outputs[0]].block;
}

std::string PlaceOf(const Program& program, const Op& op) {
  constexpr std::array kStages = {"before steps", "each step", "after steps"};
  const int block = BlockOf(program, op);
  if (block == kRootBlock) return "";
  return program.blocks[block].is_step ? kStages[static_cast<size_t>(op.stage)] : "in a block";
}

// Such as "float32 (5, 2) lengths [[3, 0, 2]]".
std::string Describe(const Value& value) {
  if (const auto* tensor = std::get_if<LoDTensor>(&value)) {
    Shape shape = tensor->shape();
    if (tensor->has_rows()) shape.insert(shape.begin(), tensor->rows());
    return fmt::format("{} {}{}", DTypeName(tensor->dtype()), FormatShape(shape),
                       tensor->depth() > 0 ? " lengths " + tensor->lod().ToString() : "");
  }
  if (const auto* table = std::get_if<RankTablePtr>(&value))
    return "rank table of lengths " + (*table)->lod().ToString();
  if (const auto* sparse = std::get_if<SparseRows>(&value))
    return "sparse " + Describe(sparse->rows);
  if (const auto* array = std::get_if<TensorArray>(&value))
    return fmt::format("array of {}", array->size());
  if (const auto* layout = std::get_if<TapeLayout>(&value))
    return fmt::format("tapes in {} parts", layout->parts);
  return "update";
}

std::string Describe(const Program& program, const Vars& vars, std::span<const Value> values) {
  std::vector<std::string> texts;
  texts.reserve(vars.size());
  for (size_t i = 0; i < vars.size(); ++i)
    texts.push_back(Printable(program.Name(vars[i])) + ": " + Describe(values[i]));
  return fmt::to_string(fmt::join(texts, "; "));
}

}  // namespace

DebugWatcher::DebugWatcher(const Program& program, const Device& device, const Settings& settings)
    : program_(program),
      device_(device),
      settings_(settings),
      trace_path_(TraceFileName()),
      times_(settings.benchmark || !trace_path_.empty() || Profile::AnyStarted()) {
  // So that a file which cannot be written stops the run before it has changed anything.
  if (!trace_path_.empty()) AppendToTrace(trace_path_, {});
}

void DebugWatcher::Watch(const KernelArgs& args, const std::function<void()>& run) {
  Time(args.op, run);
  if (!settings_.check_nan_inf && !Logs(args.op)) return;
  const auto values = [&](const Vars& vars) {
    std::vector<Value> list;
    for (const Var var : vars)
      list.push_back(program_.Type(var).kind == VarKind::kUpdate ? Value() : args.frame.Get(var));
    return list;
  };
  Inspect(args.op, values(args.op.inputs), values(args.op.outputs));
}

void DebugWatcher::Watch(const Op& op, const RowArgs& args, const std::function<void()>& run) {
  Time(op, run);
  if (!settings_.check_nan_inf && !Logs(op)) return;
  const auto values = [&](const Vars& vars, std::span<const View> views) {
    std::vector<Value> list;
    for (size_t i = 0; i < vars.size(); ++i) {
      const VarType& type = program_.Type(vars[i]);
      list.emplace_back(LoDTensor(type.dtype, type.shape, type.has_rows() ? args.rows : kRowless,
                                  {}, Borrow(views[i].data)));
    }
    return list;
  };
  Inspect(op, values(op.inputs, args.in), values(op.outputs, args.out));
}

void DebugWatcher::Time(const Op& op, const std::function<void()>& run) {
  if (!times_) return run();
  thread_local Clock::duration counted{};  // All that this thread has put down to some operator.
  const Clock::duration counted_before = counted;
  const Clock::time_point start = Clock::now();
  run();
  RaiseDeviceFault(device_);  // It waits for a GPU.
  const Clock::duration duration = Clock::now() - start;
  const Clock::duration own = duration - (counted - counted_before);

  const std::lock_guard lock(mutex_);
  Total& total = totals_[&op];
  ++total.calls;
  total.time += own;
  if (!trace_path_.empty()) events_.push_back({&op, ThreadId(), start, duration});
  if (events_.size() >= kMaxHeldEvents && op.def->op_class != OpClass::kUpdate)
    AppendToTrace(trace_path_, std::exchange(events_, {}));
  counted = counted_before + (Clock::now() - start);  // A loop is not charged for this bookkeeping.
}

bool DebugWatcher::Logs(const Op& op) const {
  return settings_.verbosity >= (BlockOf(program_, op) == kRootBlock ? 1 : 2);
}

void DebugWatcher::Inspect(const Op& op, std::span<const Value> in, std::span<const Value> out) {
  if (Logs(op)) {
    const std::string lines = SourceLines(op);
    LOG(INFO) << TypeWithParts(op) << (lines.empty() ? "" : " [" + lines + "]") << " ("
              << Describe(program_, op.inputs, in) << ") -> "
              << Describe(program_, op.outputs, out);
  }
  if (!settings_.check_nan_inf || op.def->op_class == OpClass::kUpdate) return;
  RaiseDeviceFault(device_);  // A kernel that met a bad id has left its output undefined.
  CheckMadeValues(device_, program_, op, in, out);
  saturations_.Note(device_, program_, op, in);
}

void DebugWatcher::Retire(const Frame& frame, const Vars& dead) {
  const double limit = settings_.eager_delete_tensor_gb * (1 << 30);
  if (limit == 0) return;
  const std::lock_guard lock(mutex_);
  for (const Var var : dead) {
    if (!program_.Type(var).is_tensor()) continue;
    const auto* tensor = std::get_if<LoDTensor>(&frame.Get(var));
    if (tensor == nullptr || tensor->buffer().use_count() != 1) continue;  // It lives on anyway.
    retired_.push_back(tensor->buffer());
    retired_bytes_ += static_cast<double>(tensor->bytes());
  }
  if (limit < 0 || retired_bytes_ < limit) return;
  retired_.clear();
  retired_bytes_ = 0;
}

void DebugWatcher::Finish() {
  saturations_.Report();
  if (!times_) return;
  events_.push_back({nullptr, ThreadId(), start_, Clock::now() - start_});
  std::vector<Profile::Row> rows;
  rows.reserve(totals_.size());
  for (const auto& [op, total] : totals_) {
    rows.push_back({TypeWithParts(*op), PlaceOf(program_, *op), SourceLines(*op), total.calls,
                    std::chrono::duration<double>(total.time).count()});
  }
  Profile::AddToStarted(rows);
  if (settings_.benchmark) AddToBenchmark(rows, device_.pool().statistics().peak_used_bytes);
  try {
    if (!trace_path_.empty()) AppendToTrace(trace_path_, events_);
  } catch (const Error& error) {
    LOG(ERROR) << error.what();  // The updates have been made, so the run must not fail now.
  }
}

}  // namespace lodrt
