#include "engine/explain.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "engine/loop/loop_plan.h"
#include "engine/product/narrow_operands.h"
#include "engine/row_program/row_program.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/product.h"
#include "operators/products/product_shape.h"
#include "platform/cpu_features.h"

namespace lodrt {
namespace {

using Words = std::vector<std::string>;

// Such as "add x2, tanh", in the order in which they first appear.
std::string Tally(const Words& words) {
  std::map<std::string_view, int> counts;
  for (const std::string& word : words) ++counts[word];
  Words parts;
  for (const std::string& word : words) {
    const int count = std::exchange(counts[word], 0);
    if (count > 0) parts.push_back(count == 1 ? word : fmt::format("{} x{}", word, count));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

class Explainer {
 public:
  explicit Explainer(const Plan& plan) : plan_(plan), program_(plan.program()) {
    ForEachOp(program_.ops, [&](const Op& op) {
      for (const Origin& origin : PartsOf(op)) {
        if (!origin.location.empty())
          files_.insert(origin.location.substr(0, origin.location.rfind(':')));
      }
    });
  }

  std::string Text() {
    Heading();
    Section("Once, and again when the weights change", [&] { Block(plan_.derived()); });
    Section("At each run", [&] { Block(plan_.main()); });
    Section("Updates", [&] {
      for (const CompiledOp& update : plan_.updates()) Operator(update.op());
    });
    for (size_t i = 0; i < notes_.size(); ++i) Line(fmt::format("[{}] {}", i + 1, notes_[i]));
    return fmt::to_string(fmt::join(lines_, "\n"));
  }

 private:
  // Neighbouring operators with the same source line and notes share a line of the text.
  struct Pending {
    Words types;
    std::string suffix;
  };

  void Heading() {
    const Settings& settings = plan_.settings();
    const auto simd = std::ranges::find(SimdTargets(), settings.simd, &SimdTarget::id);
    Line(fmt::format("Plan for {}.{}", on_cpu() ? "the CPU, with " + simd->name : "the GPU",
                     files_.size() == 1 ? " The lines are those of " + *files_.begin() + "." : ""));
    if (settings.check_nan_inf) {
      Line("The flag check_nan_inf is on, so nothing is hoisted or fused, and no kernel is tuned.");
    } else if (!settings.optimize) {
      Line("The flag optimize is off, so nothing is hoisted or fused, and no kernel is tuned.");
      Line("Turn it on with lr.set_flags({\"optimize\": True}).");
    }
    if (plan_.narrow().precision != Precision::kFloat32) Line(DescribePrecision());
  }

  std::string DescribePrecision() const {
    const Precision precision = plan_.narrow().precision;
    const std::string_view name = PrecisionName(precision);
    if (!plan_.settings().optimize)
      return fmt::format("The weights are rounded to {}, but these products are float32.", name);
    const NarrowKernel& kernel = NarrowKernelFor(precision, plan_.settings().simd);
    // A kernel for narrower vectors loses to the float32 kernel what its codes gain.
    const bool is_faster =
        kernel.has_faster_arithmetic && IsaOf(kernel.simd_target) == IsaOf(plan_.settings().simd);
    return fmt::format("Products in {} run on {}.{}", name, kernel.name,
                       is_faster ? ""
                                 : " That is no faster than float32, unless the weights outgrow "
                                   "the cache.");
  }

  // In a narrow plan, how `op` takes its packed weights, if it has any.
  std::string PrecisionNote(const Op& op) {
    if (plan_.narrow().precision == Precision::kFloat32 || op.loop || op.control) return "";
    for (const Var input : op.inputs) {
      const Precision precision = PrecisionOfPacked(program_, input);
      if (precision != Precision::kFloat32) return fmt::format(", in {}", PrecisionName(precision));
      const Op* pack = program_.vars[input].producer;
      if (pack == nullptr || !(pack->Is("pack_weights") || pack->Is("pack_filters"))) continue;
      if (!program_.Type(op.outputs[0]).has_rows()) return "";
      return Note("in float32",
                  CouldNarrow(program_, *pack)
                      ? "Some of its weights are not rounded: keep_float32 names them, or they "
                        "are constants, are not finite, or pass through a function such as exp."
                      : "A product of this size would gain nothing from rounding.");
    }
    return "";
  }

  // It is left out if `body` adds nothing.
  void Section(const std::string& title, const std::function<void()>& body) {
    Line(title + ":");
    const size_t before = lines_.size();
    indent_ += 2;
    body();
    Flush();
    indent_ -= 2;
    if (lines_.size() == before) lines_.pop_back();
  }

  void Block(const CompiledBlock& block) {
    for (const std::vector<const Op*>& group : block.Groups()) {
      const auto list = [&] {
        for (const Op* op : group) Operator(*op);
      };
      const char* title = on_cpu() ? "Side by side, if there are threads" : "Side by side";
      group.size() > 1 ? Section(title, list) : list();
    }
  }

  // `allocation` is why it makes new outputs at each turn of a loop, if it does.
  void Operator(const Op& op, const std::string& allocation = "") {
    if (op.Is("constant") || op.Is("group")) return;
    std::string notes = PrecisionNote(op);
    notes += Note("plain kernel", WhyPlain(op));
    notes += Note("allocates", allocation);
    const std::string suffix = Where(op.origin) + notes;
    if (op.loop) {
      Section((op.loop->reverse ? "Reverse loop" : "Loop") + suffix, [&] { Steps(op); });
    } else if (op.control) {
      Blocks(op, notes);
    } else if (op.Is("row_program")) {
      Line(fmt::format("row program: {}{}", Members(op), notes));
    } else if (op.Is("sequence_program")) {
      Line(fmt::format("program for each sequence: {}{}", Members(op), notes));
    } else if (op.Is("conv_program") || op.Is("sequence_conv_program")) {
      Line(fmt::format("convolution with a row program: {}{}", Members(op), notes));
    } else if (const auto product = AsProduct(program_, op)) {
      Line(Describe(*product) + suffix);
    } else if (const auto table = Tabulated(op)) {
      Line(fmt::format("product with {}, looked up by id{}", Weights(table->y), suffix));
    } else {
      Add(op.type(), suffix);
    }
  }

  void Steps(const Op& op) {
    const LoopPlan loop({program_, op, plan_.device(), plan_.settings()});
    const auto stage = [&](const char* title, Stage which) {
      Section(title, [&] {
        for (const LoopPlan::Call& call : loop.calls(which))
          Operator(call.op.op(), WhyAllocates(call));
      });
    };
    if (const Op* replayed = op.loop->schedule.replayed.get())
      Section("The forward loop again, from a checkpoint for each chunk",
              [&] { Steps(*replayed); });
    const bool outer = std::exchange(in_step_, true);
    stage("Before the steps", Stage::kBefore);
    const bool persistent = loop.fused_steps != nullptr && !on_cpu();
    stage(persistent ? "At each step, in one kernel for many steps" : "At each step", Stage::kStep);
    stage("After the steps", Stage::kAfter);
    in_step_ = outer;
  }

  void Blocks(const Op& op, const std::string& notes) {
    const Control& control = *op.control;
    for (const Control::Block& block : control.blocks) {
      const bool first = &block == control.blocks.data();
      const std::string title =
          control.is_while()
              ? "While loop" + Where(op.origin) + notes +
                    Note("not hoisted",
                         "A while loop runs its whole body at each turn, and each operator "
                         "allocates its outputs. If the number of turns is a sequence's length, "
                         "use a DynamicRNN.")
              : (first ? "If true" : "If false") + Where(op.origin) + notes;
      Section(title, [&] {
        for (const auto& inner : block.ops) Operator(*inner);
      });
    }
  }

  // Such as "split, tanh x2 (line 3); add (line 4)".
  std::string Members(const Op& op) const {
    Words places;
    std::map<std::string, Words> types;
    for (const Origin& source : PartsOf(op)) {
      if (!types.contains(Where(source))) places.push_back(Where(source));
      types[Where(source)].push_back(source.type);
    }
    for (std::string& place : places) place.insert(0, Tally(types[place]));
    return fmt::to_string(fmt::join(places, "; "));
  }

  std::string Describe(const Product& product) const {
    std::string suffix;
    if (product.has_addend()) suffix += ", onto a sum";
    if (product.kind.sharing != Product::Sharing::kNone) suffix += ", once for each id";
    if (product.kind.format == Product::Format::kFp8) suffix += ", on FP8 units";
    const Shape& out = program_.Type(product.out).shape;
    if (product.kind.form == Product::Form::kOuterSum)
      return fmt::format("gradient of {} by {} weights{}", out[0], out[1], suffix);
    return fmt::format("product {} -> {} with {}{}", program_.Type(product.x).shape.back(),
                       out.back(), Weights(product.y), suffix);
  }

  // The product that made the table which `op` looks up, perhaps with a bias added after it.
  std::optional<Product> Tabulated(const Op& op) const {
    if (!op.Is("embedding")) return std::nullopt;
    const Op* source = program_.vars[op.inputs[0]].producer;
    if (source != nullptr && !source->def->product && !source->inputs.empty())
      source = program_.vars[source->inputs.back()].producer;
    return source != nullptr ? AsProduct(program_, *source) : std::nullopt;
  }

  // In the user's names, through the joins and cuts that the passes made.
  std::string Weights(Var var) const {
    const Op* op = program_.vars[var].producer;
    if (op == nullptr) return program_.Name(var);
    if (op->Is("pack_weights") || op->Is("pack_narrow_weights") || op->Is("reshape"))
      return Weights(op->inputs[0]);
    if (op->Is("fp8_cast")) return Weights(op->inputs[0]) + " in " + op->String("format");
    if (op->Is("fp8_encode"))
      return Weights(Unpadded(op->inputs[0])) + " in " + op->String("format");
    if (op->Is("split")) return "part of " + Weights(op->inputs[0]);
    if (!op->Is("concat")) return program_.Name(var);
    Words parts;
    for (const Var part : op->inputs) parts.push_back(Weights(part));
    return fmt::format("[{}]", fmt::join(parts, ", "));
  }

  // Weights as they were before they were laid out for FP8 units.
  Var Unpadded(Var var) const {
    const auto is = [&](Var made, std::string_view type) {
      const Op* op = program_.vars[made].producer;
      return op != nullptr && op->Is(type);
    };
    const auto inputs = [&]() -> const Vars& { return program_.vars[var].producer->inputs; };
    if (is(var, "concat") && is(inputs().back(), "constant")) var = inputs().front();
    return is(var, "transpose") ? inputs().front() : var;
  }

  std::string WhyPlain(const Op& op) const {
    if (!plan_.settings().optimize) return "";  // The heading says it for all.
    if (const auto product = AsProduct(program_, op)) {
      if (!on_cpu() || HasTunedProduct(product->dtype)) return "";
      return fmt::format("Only float32 has a tuned product, and this is {}. Use float32.",
                         DTypeName(product->dtype));
    }
    // Work that does not grow with the batch, such as a learning rate's, is no slow path. Nor,
    // outside a step, is an operator that no row program could hold. A lookup only copies rows.
    if (!program_.Type(op.outputs[0]).has_rows() || op.Is("embedding")) return "";
    const bool row_wise = op.def->op_class == OpClass::kRowWise && !op.def->internal;
    const bool could_fuse = HasInstructions(op) || (row_wise && in_step_);
    return could_fuse ? WhyNotLowered(program_, op) : "";
  }

  std::string WhyAllocates(const LoopPlan::Call& call) const {
    if (call.on_slots) return "";
    if (std::ranges::count(call.slots, LoopPlan::kNoSlot) == 0)
      return "This operator has no kernel that fills planned buffers, so it makes its outputs.";
    return "A value that has a LoD inside the step has no planned buffer, and work on it is not "
           "hoisted. Do before the loop whatever needs no memory, such as projecting the keys of "
           "attention.";
  }

  std::string Where(const Origin& origin) const {
    const std::string& location = origin.location;
    if (location.empty()) return "";
    return fmt::format(
        " ({}{})", origin.is_gradient ? "gradient of " : "",
        files_.size() == 1 ? "line " + location.substr(location.rfind(':') + 1) : location);
  }

  // A mark that refers to `reason` at the foot of the text, or nothing if there is no reason.
  std::string Note(const char* label, const std::string& reason) {
    if (reason.empty()) return "";
    const auto number = std::ranges::find(notes_, reason) - notes_.begin();
    if (number == std::ssize(notes_)) notes_.push_back(reason);
    return fmt::format(", {} [{}]", label, number + 1);
  }

  void Add(const std::string& type, const std::string& suffix) {
    if (suffix != pending_.suffix) Flush();
    pending_.types.push_back(type);
    pending_.suffix = suffix;
  }

  void Flush() {
    if (!pending_.types.empty())
      lines_.push_back(std::string(indent_, ' ') + Tally(pending_.types) + pending_.suffix);
    pending_ = {};
  }

  void Line(const std::string& text) {
    Flush();
    lines_.push_back(std::string(indent_, ' ') + text);
  }

  bool on_cpu() const { return plan_.device().kind() == DeviceKind::kCpu; }

  const Plan& plan_;
  const Program& program_;
  std::set<std::string> files_;
  Words lines_;
  Words notes_;
  Pending pending_;
  size_t indent_ = 0;
  bool in_step_ = false;
};

}  // namespace

std::string Explain(const Plan& plan) { return Explainer(plan).Text(); }

}  // namespace lodrt
