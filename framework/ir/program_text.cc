#include <fmt/format.h>

#include <array>
#include <cstring>
#include <iterator>

#include "framework/ir/op_names.h"
#include "framework/ir/program.h"

namespace lodrt {
namespace {

class Printer {
 public:
  explicit Printer(const Program& program) : program_(program) {}

  std::string Print() {
    for (const auto& input : program_.inputs)
      Line("input {}: {}", input.name, input.type.ToString());
    for (const auto& state : program_.states)
      Line("state {}: {}", state.name, state.type.ToString());
    PrintOps(program_.ops);
    return std::move(text_);
  }

 private:
  template <typename... Args>
  void Line(fmt::format_string<Args...> format, Args&&... args) {
    text_.append(indent_, ' ');
    text_ += fmt::format(format, std::forward<Args>(args)...);
    text_ += '\n';
  }

  const std::string& Name(Var var) const { return program_.Name(var); }

  std::string Names(const Vars& vars) const {
    std::string names;
    for (const Var var : vars) names += (names.empty() ? "" : ", ") + Name(var);
    return names;
  }

  // The value of a constant, if it has only one.
  std::string FormatData(const Op& op, const std::string& data) const {
    const DType dtype = program_.Type(op.outputs[0]).dtype;
    if (std::ssize(data) != SizeOf(dtype)) return fmt::format("<{} bytes>", data.size());
    return VisitDType(dtype, [&]<typename T>() {
      T value{};
      std::memcpy(&value, data.data(), sizeof(T));
      return dtype == DType::kBool ? fmt::to_string(value != 0) : fmt::to_string(value);
    });
  }

  std::string Format(const Op& op, const std::string& name, const Attr& attr) const {
    if (const auto* ints = std::get_if<std::vector<int64_t>>(&attr)) return FormatShape(*ints);
    if (const auto* number = std::get_if<int64_t>(&attr)) return fmt::to_string(*number);
    if (const auto* number = std::get_if<double>(&attr)) return fmt::to_string(*number);
    const auto& text = std::get<std::string>(attr);
    return name == "data" ? FormatData(op, text) : text;
  }

  void PrintOps(const Ops& ops) {
    for (const auto& op : ops) PrintOp(*op);
  }

  void PrintOp(const Op& op, std::string_view prefix = "") {
    constexpr std::array kStages = {"[before] ", "", "[after] "};
    std::string operands = Names(op.inputs);
    for (const auto& [name, attr] : op.attrs)
      operands +=
          fmt::format("{}{}={}", operands.empty() ? "" : ", ", name, Format(op, name, attr));
    Line("{}{}{} = {}({})", prefix, kStages[static_cast<size_t>(op.stage)], Names(op.outputs),
         TypeWithParts(op), operands);
    if (op.loop) PrintLoop(*op.loop);
    if (op.control) PrintControl(*op.control);
  }

  void PrintControl(const Control& control) {
    for (const Control::Block& block : control.blocks) {
      indent_ += 2;
      if (control.is_while()) {
        Line("{} = carried from {}", Names(block.arguments), Names(control.initial));
      }
      const bool first = &block == control.blocks.data();
      Line("{} {}",
           control.is_while() ? "while"
           : first            ? "if"
                              : "unless",
           Name(control.predicate));
      PrintOps(block.ops);
      Line("yield {}", Names(block.results));
      indent_ -= 2;
    }
  }

  void PrintLoop(const Loop& loop) {
    indent_ += 2;
    if (loop.reverse) Line("reverse");
    if (loop.schedule.replayed) PrintOp(*loop.schedule.replayed, "[replayed] ");
    for (const auto& in : loop.step_inputs) Line("{} = step of {}", Name(in.inner), Name(in.outer));
    for (const auto& in : loop.static_inputs)
      Line("{} = static {}", Name(in.inner), Name(in.outer));
    for (const auto& memory : loop.memories) {
      Line("{} = memory from {}, then {}", Name(memory.inner), Name(memory.initial),
           Name(memory.update));
    }
    PrintOps(loop.ops);
    for (const auto& out : loop.stacked) Line("{} = stacked {}", Name(out.outer), Name(out.inner));
    for (const auto& out : loop.sums) Line("{} = summed {}", Name(out.outer), Name(out.inner));
    PrintSchedule(loop);
    indent_ -= 2;
  }

  void PrintSchedule(const Loop& loop) {
    Vars finals;
    for (const size_t i : loop.schedule.unread_finals) finals.push_back(loop.memories[i].final);
    if (!finals.empty()) Line("nothing reads {}", Names(finals));

    const bool writes = loop.schedule.tape_role == LoopSchedule::TapeRole::kWrites;
    Vars tapes;
    for (const size_t i : loop.schedule.tapes)
      tapes.push_back((writes ? loop.stacked : loop.step_inputs)[i].outer);
    if (!tapes.empty()) Line("{} the tapes {}", writes ? "writes" : "reads", Names(tapes));
  }

  const Program& program_;
  std::string text_;
  size_t indent_ = 0;
};

}  // namespace

std::string Program::ToString() const { return Printer(*this).Print(); }

}  // namespace lodrt
