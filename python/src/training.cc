// What lr.fit asks about its program and its weights.

#include <fmt/ranges.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <limits>
#include <set>

#include "engine/executor/executor.h"
#include "framework/files/checksums.h"
#include "framework/ir/prune.h"
#include "python/src/bindings.h"
#include "python/src/gil.h"

namespace lodrt::python {
namespace {

using Counts = std::pair<int64_t, int64_t>;  // Of NaNs, and of infinities.

template <typename T>
Counts CountSpecials(const TensorStream& tensor) {
  Counts counts;
  tensor.ForEachPiece<T>([&](std::span<const T> piece) {
    int special = 0;
    for (const T value : piece) special += !(std::abs(value) <= std::numeric_limits<T>::max());
    if (special == 0) return;
    const int64_t nans = std::ranges::count_if(piece, [](T value) { return std::isnan(value); });
    counts.first += nans;
    counts.second += special - nans;
  });
  return counts;
}

// Those of `specs`, which belong to the program, that are not finite.
std::map<std::string, Counts> CountNonFinite(Executor& executor, const ProgramHandle& handle,
                                             const std::vector<StateSpec>& specs) {
  const std::vector<StateSpec> all = handle.program->states;
  return WithoutGil([&] {
    executor.state().Declare(all);  // As a run would, so that it finds missing parameters.
    std::map<std::string, Counts> found;
    for (const auto& entry : executor.state().Lend(specs)) {
      const TensorStream& tensor = entry.second;
      if (!IsFloat(tensor.dtype)) continue;
      const Counts counts =
          VisitFloat(tensor.dtype, [&]<typename T>() { return CountSpecials<T>(tensor); });
      if (counts != Counts()) found[entry.first] = counts;
    }
    return found;
  });
}

// Notes how a step is tied to its loop, but not what it only saves for a gradient.
void NoteWiring(const Loop& loop, const std::set<Var>& forward_reads,
                const std::function<void(Var)>& note) {
  for (const auto& input : loop.step_inputs) note(input.inner);
  for (const auto& input : loop.static_inputs) note(input.inner);
  for (const auto& memory : loop.memories) {
    for (const Var var : {memory.inner, memory.update, memory.final}) note(var);
  }
  for (const auto& output : loop.stacked) {
    if (!forward_reads.contains(output.outer)) continue;
    note(output.inner);
    note(output.outer);
  }
}

// Checkpoints keep this checksum, so it leaves out what may change while the job stays the same:
// source lines, first weights, the numbers of variables, and how a release spells a gradient.
std::string ChecksumOf(const Program& program) {
  std::string text;
  const auto out = std::back_inserter(text);
  for (const InputSpec& input : program.inputs) {
    fmt::format_to(out, "{} {}\n", input.source, input.unknown.value_or(""));
    if (input.symbols) fmt::format_to(out, "{}\n", fmt::join(input.symbols->symbols(), "\n"));
  }
  std::set<Var> forward_reads;
  ForEachOp(program.ops, [&](const Op& op) {
    if (!op.origin.is_gradient) forward_reads.insert(op.inputs.begin(), op.inputs.end());
  });
  // A variable goes by the order in which the forward operators first meet it.
  std::map<Var, size_t> numbers;
  const auto note = [&](Var var) {
    const Op* producer = program.vars[var].producer;
    if (producer != nullptr && producer->origin.is_gradient) return;
    fmt::format_to(out, " {}", numbers.emplace(var, numbers.size()).first->second);
    if (program.declared.contains(program.Name(var))) text += " " + program.Name(var);
  };
  ForEachOp(program.ops, [&](const Op& op) {
    if (op.origin.is_gradient) return;
    fmt::format_to(out, "\n{} {}", op.type(), op.loop && op.loop->reverse);
    for (const auto& [name, attr] : op.attrs)
      std::visit([&](const auto& value) { fmt::format_to(out, " {}", value); }, attr);
    std::ranges::for_each(op.inputs, note);
    if (op.loop) return NoteWiring(*op.loop, forward_reads, note);
    std::ranges::for_each(op.outputs, note);
    for (size_t i = 0; op.control && i < op.control->blocks.size(); ++i) {
      std::ranges::for_each(op.control->blocks[i].arguments, note);
      std::ranges::for_each(op.control->blocks[i].results, note);
    }
  });
  return Checksum(text);
}

// A checksum of how training computes `results`, and the feed key of each input that it reads.
std::pair<std::string, std::map<std::string, std::string>> Summarize(const ProgramHandle& handle,
                                                                     const Vars& results) {
  const Graph graph = Prune(*handle.program, results, /*training=*/true);
  std::map<std::string, std::string> keys;
  for (const InputSpec& input : graph.program.inputs) keys[input.name] = input.source;
  return {ChecksumOf(graph.program), keys};
}

}  // namespace

void BindTraining(nb::module_& module) {
  module.def("count_non_finite", CountNonFinite);
  module.def("summarize", Summarize);
}

}  // namespace lodrt::python
