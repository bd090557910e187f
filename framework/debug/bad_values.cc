#include "framework/debug/bad_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "framework/ir/op_names.h"
#include "framework/ir/op_registry.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

// A set of these is their sum.
enum Special : unsigned { kNan = 1U, kPlusInf = 2U, kMinusInf = 4U, kInf = kPlusInf | kMinusInf };

unsigned Classify(double value) {
  if (std::isfinite(value)) return 0;
  if (std::isnan(value)) return kNan;
  return value > 0 ? kPlusInf : kMinusInf;
}

// An infinity that is handed on may change its sign.
unsigned Excuses(double value) { return std::isinf(value) ? kInf : Classify(value); }

double At(const LoDTensor& host, int64_t i) {
  return VisitFloat(host.dtype(), [&]<typename T>() -> double { return host.data<T>()[i]; });
}

std::string Spell(double value) { return std::isnan(value) ? "NaN" : fmt::format("{:g}", value); }

// The tensors of floats that a value holds, on the host.
std::vector<LoDTensor> FloatsOf(const Device& device, const Value& value) {
  std::vector<LoDTensor> tensors;
  const auto add = [&](const LoDTensor& tensor) {
    if (IsFloat(tensor.dtype())) tensors.push_back(device.ToHost(tensor));
  };
  if (const auto* tensor = std::get_if<LoDTensor>(&value)) add(*tensor);
  if (const auto* sparse = std::get_if<SparseRows>(&value)) add(sparse->rows);
  const auto* array = std::get_if<TensorArray>(&value);
  for (int64_t i = 0; array != nullptr && i < array->size(); ++i) add((*array)[i]);
  return tensors;
}

// The first special element that allowed(row) does not cover.
std::optional<int64_t> FindBad(const LoDTensor& host, const auto& allowed) {
  return VisitFloat(host.dtype(), [&]<typename T>() -> std::optional<int64_t> {
    const std::span<const T> elements(host.data<T>(), host.size());
    for (int64_t i = 0; i < std::ssize(elements); ++i) {
      const unsigned special = Classify(elements[i]);
      if (special != 0 && (special & allowed(i / host.width())) == 0) return i;
    }
    return std::nullopt;
  });
}

// The special values that the program's author wrote into an operator, or into its blocks.
unsigned AskedFor(const Op& op) {
  unsigned asked = op.Is("constant") ? kNan | kInf : 0;
  for (const auto& [name, attr] : op.attrs) {
    if (const auto* number = std::get_if<double>(&attr)) asked |= Excuses(*number);
  }
  for (const Ops* block : op.Blocks()) {
    for (const auto& inner : *block) asked |= AskedFor(*inner);
  }
  return asked;
}

// What an operator may put into each row of its outputs.
class Allowance {
 public:
  Allowance(const Device& device, const Op& op, std::span<const Value> in)
      : everywhere_(AskedFor(op)) {
    for (const Value& value : in) {
      for (const LoDTensor& host : FloatsOf(device, value)) {
        const bool by_row = op.def->op_class == OpClass::kRowWise && host.has_rows();
        if (by_row) rows_.resize(host.rows());
        for (int64_t i = 0; i < host.size(); ++i)
          (by_row ? rows_[i / host.width()] : everywhere_) |= Excuses(At(host, i));
      }
    }
  }

  unsigned InRow(int64_t row) const { return everywhere_ | (rows_.empty() ? 0 : rows_[row]); }

 private:
  unsigned everywhere_;
  std::vector<unsigned> rows_;
};

// The sample that holds an entry beneath `lod`, and then its position at each level.
std::vector<int64_t> PathTo(const LoD& lod, int64_t entry) {
  std::vector<int64_t> path(lod.depth() + 1);
  for (int level = lod.depth(); level > 0; --level) {
    const Offsets& offsets = lod[level - 1];
    const int64_t sequence = std::ranges::upper_bound(offsets, entry) - offsets.begin() - 1;
    path[level] = entry - offsets[sequence];
    entry = sequence;
  }
  path[0] = entry;
  return path;
}

// Such as " in element [1, 0]", or nothing for a scalar.
std::string ElementOf(const Shape& shape, int64_t i) {
  std::vector<int64_t> index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; i /= shape[axis]) index[axis] = i % shape[axis];
  return shape.empty() ? "" : fmt::format(" in element [{}]", fmt::join(index, ", "));
}

// Such as `, where "x" = 0 and "y" = 0`, if the operator works element by element.
std::string Operands(const Device& device, const Program& program, const Op& op,
                     std::span<const Value> in, const LoDTensor& out, int64_t i) {
  if (op.def->op_class != OpClass::kRowWise || !op.attrs.empty()) return "";
  std::vector<std::string> operands;
  for (size_t k = 0; k < in.size(); ++k) {
    for (const LoDTensor& host : FloatsOf(device, in[k])) {
      if (host.shape() != out.shape() && host.size() != 1) return "";
      operands.push_back(fmt::format("{} = {}", Quote(program.Name(op.inputs[k])),
                                     Spell(At(host, i % host.size()))));
    }
  }
  return operands.empty() ? "" : fmt::format(", where {}", fmt::join(operands, " and "));
}

[[noreturn]] void Blame(const std::string& subject, const LoDTensor& host, int64_t i,
                        const std::string& after) {
  throw BadValue(fmt::format("{} {}{}", subject, Spell(At(host, i)),
                             ElementOf(host.shape(), i % host.width())),
                 host.has_rows() ? PathTo(host.lod(), i / host.width()) : std::vector<int64_t>(),
                 after);
}

void CheckGiven(const Device& device, const Value& value, const std::string& subject) {
  for (const LoDTensor& host : FloatsOf(device, value)) {
    if (const auto i = FindBad(host, [](int64_t) { return kMinusInf; }))
      Blame(subject, host, *i, "");
  }
}

// It makes an infinity finite, where a float32 product would have spread it.
void CheckFp8Cast(const Device& device, const Program& program, const Op& op, const Value& x) {
  const LoDTensor host = device.ToHost(std::get<LoDTensor>(x));
  if (const auto i = FindBad(host, [](int64_t) { return kNan; })) {
    Blame(fmt::format("{}: {} is", UsersName(op), Quote(program.Name(op.inputs[0]))), host, *i,
          ", which saturates in FP8" + BuiltAt(op.origin));
  }
}

}  // namespace

BadValue::BadValue(std::string before, const std::vector<int64_t>& path, std::string after)
    : before_(std::move(before)), after_(std::move(after)) {
  for (const int64_t index : path) path_.push_back({index});
}

void BadValue::LeaveStep(const LoD& lod, std::span<const int64_t> entries) {
  if (path_.empty() || path_[0].value >= std::ssize(entries)) return path_.clear();
  std::vector<Index> path;
  for (const int64_t index : PathTo(lod, entries[path_[0].value])) path.push_back({index});
  path.back().is_step = true;
  path.insert(path.end(), path_.begin() + 1, path_.end());
  path_ = std::move(path);
}

void BadValue::LeaveBlock(std::span<const int64_t> samples) {
  if (path_.empty() || path_[0].value >= std::ssize(samples)) return path_.clear();
  path_[0].value = samples[path_[0].value];
}

void BadValue::LeaveWhile(int64_t iteration) {
  iterations_.insert(0, fmt::format(" in iteration {}", iteration));
}

void BadValue::Raise() const {
  std::string place;
  bool in_step = false;
  for (size_t i = 0; i < path_.size(); ++i) {
    const bool last = i + 1 == path_.size();
    const char* label = "subsequence";
    if (i == 0) {
      label = last ? "sample" : "sequence";
    } else if (path_[i].is_step) {
      label = in_step ? "inner time step" : "time step";
      in_step = true;
    } else if (last) {
      label = in_step ? "row" : "time step";
    }
    place += fmt::format("{} {} {}", i == 0 ? " at" : ",", label, path_[i].value);
  }
  Fail(ErrorKind::kValue, "check_nan_inf: {}{}{}{}", before_, place, iterations_, after_);
}

void CheckGivenValues(const Device& device, const Program& program, const Frame& frame) {
  for (const InputSpec& input : program.inputs)
    CheckGiven(device, frame.Get(input.var), "the feed " + Quote(input.source) + " holds");
  for (const StateSpec& state : program.states)
    CheckGiven(device, frame.Get(state.var), "the state " + Quote(state.name) + " holds");
}

void CheckMadeValues(const Device& device, const Program& program, const Op& op,
                     std::span<const Value> in, std::span<const Value> out) {
  if (op.Is("fp8_cast")) CheckFp8Cast(device, program, op, in[0]);
  std::optional<Allowance> allowance;  // Most operators never need it.
  const auto allowed = [&](int64_t row) {
    if (!allowance) allowance.emplace(device, op, in);
    return allowance->InRow(row);
  };
  for (size_t k = 0; k < out.size(); ++k) {
    if (std::holds_alternative<TensorArray>(out[k])) continue;  // It only holds checked values.
    for (LoDTensor& host : FloatsOf(device, out[k])) {
      const std::optional<int64_t> i = FindBad(host, allowed);
      if (!i) continue;
      std::string after = Operands(device, program, op, in, host, *i) + BuiltAt(op.origin);
      int64_t element = *i;
      if (const auto* sparse = std::get_if<SparseRows>(&out[k])) {  // Its rows are no samples.
        const int64_t row = *i / host.width();
        after.insert(0, fmt::format(" of id {}", device.ToHost(sparse->ids).data<int64_t>()[row]));
        element %= host.width();
        host = {host.dtype(),
                host.shape(),
                kRowless,
                {},
                Buffer(host.buffer(), host.data() + row * host.row_bytes())};
      }
      Blame(fmt::format("{}: {} is", UsersName(op), Quote(program.Name(op.outputs[k]))), host,
            element, after);
    }
  }
}

void RehearseUpdates(const Device& device, const Program& program,
                     std::span<const CompiledOp> updates, const std::set<Var>& updated_state,
                     const Frame& frame) {
  Frame copies(program.vars.size());
  for (const CompiledOp& update : updates) {
    const Op& op = update.op();
    for (const Var var : op.inputs) {
      if (updated_state.contains(var)) {
        copies.Set(var, device.Clone(frame.Tensor(var)));
      } else if (program.Type(var).kind != VarKind::kUpdate) {
        copies.Refer(var, frame.Get(var));
      }
    }
    update.Run({device, 1, 1}, copies);
    for (const Var var : op.inputs) {
      if (!updated_state.contains(var)) continue;
      for (const LoDTensor& host : FloatsOf(device, copies.Get(var))) {
        const LoDTensor before = device.ToHost(frame.Tensor(var));
        for (int64_t i = 0; i < host.size(); ++i) {
          if (Classify(At(host, i)) == 0 || At(host, i) == At(before, i)) continue;
          Blame(fmt::format("{}: {} would become", UsersName(op), Quote(program.Name(var))), host,
                i, BuiltAt(op.origin));
        }
      }
    }
  }
}

}  // namespace lodrt
