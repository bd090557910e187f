// while, cond: run their blocks, as Control in framework/ir/program.h describes. ControlBuilder
// builds them, and autodiff gives `cond` its gradient, so they have no rules here. The host decides
// what runs next, so on a GPU each waits for its predicate.

#include <algorithm>
#include <numeric>
#include <set>

#include "framework/debug/bad_values.h"
#include "framework/ir/op_registry.h"
#include "framework/runtime/compiled_block.h"
#include "operators/primitives/move.h"
#include "operators/sequence/entries.h"
#include "platform/interrupt.h"

namespace lodrt {
namespace {

// The samples for which a predicate is true, and then the others. A rowless one has one sample.
std::array<Indices, 2> Partition(const Device& device, const Value& predicate) {
  const LoDTensor mask = device.ToHost(std::get<LoDTensor>(predicate));
  std::array<Indices, 2> sides;
  for (int64_t i = 0; i < mask.rows(); ++i)
    sides[mask.data<uint8_t>()[i] != 0 ? 0 : 1].push_back(i);
  return sides;
}

Value Narrow(const RunContext& context, const Value& value, const Indices& samples) {
  if (const auto* table = std::get_if<RankTablePtr>(&value)) {
    const LoDTensor levels(DType::kBool, {0}, (*table)->offsets().back(), (*table)->lod(), nullptr);
    return std::make_shared<const RankTable>(TakeEntries(context, levels, 0, samples).lod(),
                                             (*table)->level());
  }
  const auto* tensor = std::get_if<LoDTensor>(&value);
  if (tensor == nullptr || !tensor->has_rows() || tensor->NumEntries(0) == std::ssize(samples))
    return value;
  return TakeEntries(context, *tensor, 0, samples);
}

// A rowless result may be state, which an update is about to change.
Value Detached(const Device& device, const Value& value) {
  const auto* tensor = std::get_if<LoDTensor>(&value);
  return tensor != nullptr && !tensor->has_rows() ? device.Clone(*tensor) : value;
}

// A block runs in the frame around it, since its variables have numbers of their own. While this
// lives, what the block reads from outside can stand for some of the samples.
class CaptureScope {
 public:
  CaptureScope(Frame& frame, const Vars& captures) : frame_(frame), captures_(captures) {}

  CaptureScope(const CaptureScope&) = delete;
  CaptureScope& operator=(const CaptureScope&) = delete;

  ~CaptureScope() {
    for (size_t i = 0; i < whole_.size(); ++i) frame_.Refer(captures_[i], *whole_[i]);
  }

  // `samples` count among those that the last call left.
  void KeepOnly(const RunContext& context, const Indices& samples) {
    if (whole_.empty()) {
      for (const Var var : captures_) whole_.push_back(&frame_.Get(var));
      narrowed_.resize(captures_.size());
    }
    for (size_t i = 0; i < captures_.size(); ++i) {
      narrowed_[i] = Narrow(context, frame_.Get(captures_[i]), samples);
      frame_.Refer(captures_[i], narrowed_[i]);
    }
  }

 private:
  Frame& frame_;
  const Vars& captures_;
  std::vector<const Value*> whole_;
  std::vector<Value> narrowed_;
};

class ControlPlan {
 public:
  explicit ControlPlan(const KernelSpec& spec)
      : control_(*spec.op.control),
        captures_(Captures(control_)),
        per_sample_(spec.program.Type(control_.predicate).has_rows()) {
    for (const Control::Block& block : control_.blocks) {
      std::vector<const Op*> ops;
      for (const auto& op : block.ops) ops.push_back(op.get());
      Vars kept = captures_;
      kept.insert(kept.end(), block.results.begin(), block.results.end());
      blocks_.emplace_back(spec.program, ops, kept, spec.device, spec.settings);

      std::set<Var> own(block.results.begin(), block.results.end());
      own.insert(block.arguments.begin(), block.arguments.end());
      for (const Var var : captures_) own.erase(var);
      leftovers_.emplace_back(own.begin(), own.end());
    }
  }

  void RunCond(const KernelArgs& args) const {
    const Device& device = args.context.device;
    const Vars& outputs = args.op.outputs;
    if (per_sample_) args.CheckSamples();
    const auto sides = Partition(device, args.frame.Get(control_.predicate));
    std::vector<std::vector<Piece>> pieces(outputs.size());
    for (size_t side = 0; side < sides.size(); ++side) {
      if (sides[side].empty()) continue;
      CaptureScope captures(args.frame, captures_);
      if (per_sample_) captures.KeepOnly(args.context, sides[side]);
      const std::vector<Value> results = RunBlock(args, side, sides[side]);
      for (size_t i = 0; i < outputs.size(); ++i) {
        per_sample_ ? pieces[i].push_back({std::get<LoDTensor>(results[i]), sides[side]})
                    : args.Set(Detached(device, results[i]), i);
      }
    }
    if (per_sample_) Join(args, std::move(pieces));
  }

  void RunWhile(const KernelArgs& args) const {
    const RunContext& context = args.context;
    const Vars& arguments = control_.blocks[0].arguments;
    if (per_sample_) args.CheckSamples();
    Frame& frame = args.frame;
    CaptureScope captures(frame, captures_);
    std::vector<Value> carried;  // And then the predicate.
    for (const Var var : control_.initial) carried.push_back(frame.Get(var));
    carried.push_back(frame.Get(control_.predicate));
    Indices live(std::get<LoDTensor>(carried.back()).rows());
    std::iota(live.begin(), live.end(), 0);

    std::vector<std::vector<Piece>> pieces(arguments.size());
    for (int64_t iteration = 0;; ++iteration) {
      const auto [going, ended] = Partition(context.device, carried.back());
      if (per_sample_ && !ended.empty()) {
        for (size_t i = 0; i < arguments.size(); ++i) {
          if (std::holds_alternative<TensorArray>(carried[i])) continue;
          pieces[i].push_back(
              {std::get<LoDTensor>(Narrow(context, carried[i], ended)), Pick(live, ended)});
          carried[i] = Narrow(context, carried[i], going);
        }
        captures.KeepOnly(context, going);
        live = Pick(live, going);
      }
      if (going.empty()) break;
      CheckInterrupt();
      if (iteration == control_.max_iterations) {
        Fail(ErrorKind::kRuntime,
             "the condition is still true after {} iterations, which is the limit. If the loop "
             "needs more, raise its max_iterations.",
             iteration);
      }
      for (size_t i = 0; i < arguments.size(); ++i) frame.Set(arguments[i], std::move(carried[i]));
      try {
        carried = RunBlock(args, 0, live);
      } catch (BadValue& bad) {
        bad.LeaveWhile(iteration);
        throw;
      }
    }
    if (per_sample_) Join(args, std::move(pieces));
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!per_sample_ || std::holds_alternative<TensorArray>(carried[i]))
        args.Set(Detached(context.device, carried[i]), i);
    }
  }

 private:
  static Indices Pick(const Indices& values, Indices places) {
    for (int64_t& place : places) place = values[place];
    return places;
  }

  std::vector<Value> RunBlock(const KernelArgs& args, size_t i, const Indices& samples) const {
    Frame& frame = args.frame;
    try {
      blocks_[i].Run(args.context, frame);
    } catch (BadValue& bad) {
      if (per_sample_) bad.LeaveBlock(samples);
      throw;
    }
    std::vector<Value> results;
    for (const Var var : control_.blocks[i].results) {
      const auto* tensor = std::get_if<LoDTensor>(&results.emplace_back(frame.Get(var)));
      LODRT_REQUIRE(!per_sample_ || tensor == nullptr || !tensor->has_rows() ||
                        tensor->NumEntries(0) == std::ssize(samples),
                    "\"{}\" does not have one entry for each sample.", args.program.Name(var));
    }
    for (const Var var : leftovers_[i]) frame.Release(var);
    return results;
  }

  static void Join(const KernelArgs& args, std::vector<std::vector<Piece>> pieces) {
    for (size_t i = 0; i < pieces.size(); ++i) {
      const VarType& type = args.program.Type(args.op.outputs[i]);
      if (!type.is_tensor()) continue;
      if (type.has_rows()) {
        args.Set(Assemble(args.context, type, {}, std::move(pieces[i])), i);
        continue;
      }
      const LoDTensor sum = args.context.device.Zeros(type.dtype, type.shape, kRowless);
      for (const Piece& piece : pieces[i])
        Accumulate(args.context, sum.data(), piece.samples.data(), type.dtype, sum.size());
      args.Set(sum, i);
    }
  }

  const Control& control_;
  const Vars captures_;
  const bool per_sample_;
  std::vector<CompiledBlock> blocks_;
  std::vector<Vars> leftovers_;  // What each block may leave in the frame.
};

Kernel MakeKernel(const KernelSpec& spec) {
  return [plan = std::make_shared<const ControlPlan>(spec)](const KernelArgs& args) {
    args.op.control->is_while() ? plan->RunWhile(args) : plan->RunCond(args);
  };
}

const auto kWhile = DefineOp("while").SkipsSampleCheck().PlannedKernel(MakeKernel);
const auto kCond = DefineOp("cond").SkipsSampleCheck().PlannedKernel(MakeKernel);

}  // namespace
}  // namespace lodrt
