#include "framework/runtime/kernel.h"

#include <tuple>

#include "framework/ir/op_names.h"
#include "framework/ir/op_registry.h"
#include "framework/runtime/watcher.h"
#include "platform/error.h"
#include "platform/interrupt.h"

namespace lodrt {
namespace {

// An error that already names its operator, so the loops around it leave it alone.
class LocatedError : public Error {
  using Error::Error;
};

[[noreturn]] void RethrowFrom(const Op& op) {
  try {
    throw;
  } catch (const LocatedError&) {
    throw;
  } catch (const Error& error) {
    throw LocatedError(error.kind(),
                       fmt::format("{}: {}{}", UsersName(op), error.what(), BuiltAt(op.origin)));
  }
}

// Or kRowless for a value that has none.
int64_t NumSamples(const Value& value) {
  if (const auto* table = std::get_if<RankTablePtr>(&value)) return (*table)->lod().NumSequences(0);
  const auto* tensor = std::get_if<LoDTensor>(&value);
  return tensor != nullptr && tensor->has_rows() ? tensor->NumEntries(0) : kRowless;
}

// Far past the cost at which threads pay, and low enough for sums of costs not to overflow.
constexpr int64_t kHighestRowCost = int64_t{1} << 40;

// That of a loop is that of one row of its step.
int64_t RowCost(const KernelSpec& spec) {
  const Op& op = spec.op;
  if (op.def->row_cost) return std::min(op.def->row_cost(spec), kHighestRowCost);
  int64_t cost = 0;
  for (const Vars* vars : {&op.inputs, &op.outputs}) {
    for (const Var var : *vars) {
      if (spec.program.Type(var).has_rows()) cost += spec.program.Type(var).width();
    }
  }
  if (op.loop) {
    for (const auto& inner : op.loop->ops)
      cost += RowCost({spec.program, *inner, spec.device, spec.settings});
  }
  return std::min(cost, kHighestRowCost);
}

// The rows of one call on whole tensors. A CPU thread gets some tens of milliseconds of work, so
// that Ctrl-C is heard, but enough rows for a product to make up for reading its weights.
int64_t RowsAtOnce(const RunContext& context, int64_t row_cost) {
  if (context.device.kind() != DeviceKind::kCpu) return INT64_MAX;
  return std::max<int64_t>(256, (int64_t{context.threads} << 30) / (row_cost + 1));
}

}  // namespace

void KernelArgs::CheckSamples() const {
  size_t model = 0;
  int64_t expected = kRowless;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const int64_t samples = NumSamples(Get(i));
    if (expected == kRowless) std::tie(model, expected) = std::pair(i, samples);
    LODRT_REQUIRE(
        samples == kRowless || samples == expected,
        "\"{}\" has {} samples and \"{}\" has {}, so their rows do not pair up. In a loop "
        "over a rank table, cut both to the step with shrink_memory.",
        InputName(model), expected, InputName(i), samples);
  }
}

const LoDTensor& KernelArgs::Allocate(int64_t rows, LoD lod, size_t i) const {
  const VarType& type = program.Type(op.outputs[i]);
  LoDTensor tensor = context.device.Empty(type.dtype, type.shape, type.has_rows() ? rows : kRowless,
                                          std::move(lod));
  return std::get<LoDTensor>(frame.Set(op.outputs[i], std::move(tensor)));
}

CompiledOp::CompiledOp(const KernelSpec& spec) : program_(&spec.program), op_(&spec.op) {
  const OpDef& def = *op_->def;
  const RowKernelFactory& own = def.device_kernels[static_cast<size_t>(spec.device.kind())];
  if (own || def.kernels.rows) row_kernel_ = (own ? own : def.kernels.rows)(spec);
  if (def.kernels.values) kernel_ = def.kernels.values(spec);
  if (!row_kernel_ && !kernel_)
    Fail(ErrorKind::kRuntime, "{} has no kernel for this device.", def.type);

  pairs_samples_ = def.skips_sample_check == nullptr || !def.skips_sample_check(*op_);
  row_cost_ = RowCost(spec);
}

void CompiledOp::Run(const RunContext& context, Frame& frame) const try {
  CheckInterrupt();
  const KernelArgs args{context, *program_, *op_, frame};
  if (context.watcher != nullptr) [[unlikely]]
    return context.watcher->Watch(args, [&] { RunUnwatched(args); });
  RunUnwatched(args);
} catch (const Error&) {
  RethrowFrom(*op_);
}

void CompiledOp::RunRows(const RowArgs& args) const try {
  CheckInterrupt();
  if (args.context.watcher != nullptr) [[unlikely]]
    return args.context.watcher->Watch(*op_, args, [&] { row_kernel_(args); });
  row_kernel_(args);
} catch (const Error&) {
  RethrowFrom(*op_);
}

void CompiledOp::RunUnwatched(const KernelArgs& args) const {
  if (pairs_samples_) args.CheckSamples();
  kernel_ ? kernel_(args) : RunOnWholeTensors(args);
}

void CompiledOp::RunOnWholeTensors(const KernelArgs& args) const {
  const size_t num_inputs = op_->inputs.size();
  std::vector<View> views;
  views.reserve(num_inputs + op_->outputs.size());
  size_t model = 0;  // The first input with rows.
  for (size_t i = 0; i < num_inputs; ++i) {
    const LoDTensor& in = args.In(i);
    views.push_back(View::Of(in));
    if (!in.has_rows()) continue;
    if (!args.In(model).has_rows()) model = i;
    LODRT_REQUIRE(in.lod() == args.In(model).lod(),
                  "\"{}\" and \"{}\" have different LoDs, {}. Their rows pair up only if every "
                  "sequence has the same length in both.",
                  args.InputName(model), args.InputName(i),
                  args.In(model).lod().DescribeDifference(in.lod()));
  }

  const int64_t rows = args.In(model).rows();
  const bool sums = op_->def->op_class == OpClass::kRowSum;
  for (size_t i = 0; i < op_->outputs.size(); ++i) {
    const LoDTensor& out = args.Allocate(rows, sums ? LoD() : args.In(model).lod(), i);
    if (sums) args.context.device.Zero(out.data(), out.bytes());
    views.push_back(View::Of(out));
  }
  const std::span<const View> all = views;
  // A sum is left whole, as it must choose its own blocks to keep its precision.
  const int64_t at_once = sums ? rows : RowsAtOnce(args.context, row_cost_);
  for (int64_t left = rows; left > 0; left -= at_once) {
    row_kernel_(
        {args.context, all.first(num_inputs), all.subspan(num_inputs), std::min(left, at_once)});
    if (left <= at_once) break;
    CheckInterrupt();
    for (size_t i = 0; i < views.size(); ++i) {
      const Var var = i < num_inputs ? op_->inputs[i] : op_->outputs[i - num_inputs];
      views[i].data += at_once * views[i].stride * SizeOf(program_->Type(var).dtype);
    }
  }
}

void RaiseDeviceFault(const Device& device) {
  const std::optional<Fault> fault = device.TakeFault();
  if (!fault) return;
  try {
    fault->raise(fault->first, fault->second);
  } catch (const Error&) {
    RethrowFrom(*fault->op);
  }
}

}  // namespace lodrt
