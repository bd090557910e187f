#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "api/model.h"
#include "engine/executor/executor.h"
#include "engine/explain.h"
#include "framework/debug/program_dot.h"
#include "framework/files/model_file.h"
#include "framework/files/stream_rewrite.h"
#include "framework/files/streamable.h"
#include "framework/ir/builder.h"
#include "framework/ir/prune.h"
#include "framework/text.h"
#include "platform/error.h"
#include "python/src/bindings.h"
#include "python/src/feed_reader.h"
#include "python/src/gil.h"
#include "python/src/results.h"

namespace lodrt::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

// Python adds to programs only under the GIL, so holding it keeps a program still.
std::shared_ptr<BoundPlan> Prepare(Executor& self, const ProgramHandle& handle, const Vars& fetches,
                                   std::optional<bool> training) {
  Program& program = *handle.program;
  Builder root(program);
  for (const Var var : fetches) {
    LODRT_REQUIRE(
        program.Type(root.Import(var)).kind != VarKind::kSparseRows,
        "\"{}\" is an optimizer's sparse gradient. Fetch what lr.gradients returns instead.",
        program.Name(var));
  }
  return self.Prepare(handle.program, fetches, training);
}

std::string ExplainRun(Executor& self, const ProgramHandle& handle, const Vars& fetches,
                       std::optional<bool> training, std::string_view form) {
  const std::shared_ptr<BoundPlan> bound = Prepare(self, handle, fetches, training);
  if (form == "program") return bound->plan().program().ToString();
  if (form == "dot") return ToDot(bound->plan().program());
  LODRT_REQUIRE(form == "words",
                "explain: form is {}, but must be \"words\", \"program\" or \"dot\".", Quote(form));
  return Explain(bound->plan());
}

nb::list Run(Executor& self, const ProgramHandle& handle, const nb::dict& feed, const Vars& fetches,
             std::optional<bool> training) {
  const Program& program = *handle.program;
  const std::shared_ptr<BoundPlan> bound = Prepare(self, handle, fetches, training);
  FeedReader reader(bound->inputs());
  std::vector<LoDTensor> feeds = reader.Read(feed, program.inputs);
  const std::vector<Value> values =
      RunWithoutGil([&] { return self.Run(*bound, std::move(feeds)); });

  nb::list results;
  for (size_t i = 0; i < values.size(); ++i) {
    results.append(ToResult(values[i], program.vars[fetches[i]].symbols));
  }
  return results;
}

nb::dict ReadState(Executor& self) {
  return ToArrays(WithoutGil([&] { return self.state().ReadAll(); }));
}

void LoadState(Executor& self, const nb::dict& arrays, bool strict) {
  std::forward_list<ArrayView> views;
  TensorStreams values;
  for (const auto& [name, array] : arrays) {
    const ArrayView& view = views.emplace_front(array);
    const std::optional<DType> dtype = view.dtype();
    if (!dtype)
      Fail(ErrorKind::kType, "The state dict's {} is not a plain array.", nb::repr(name).c_str());
    values[nb::cast<std::string>(name)] =
        StreamOf(Cpu(), {*dtype, view.sizes(), kRowless, {}, view.data()});
  }
  WithoutGil([&] { self.state().LoadInPlace(values, strict); });
}

// Gives the next value of a state its input's feed key, unless it is fetched under that name.
void AddState(const Program& program, Var state, Var next, NamedOutputs& outputs) {
  const auto input = std::ranges::find(program.inputs, state, &InputSpec::var);
  LODRT_REQUIRE(input != program.inputs.end(),
                "save: the state \"{}\" is not an input. Declare it with lr.data, and pair it as "
                "state={{input: next value}}.",
                program.Name(state));
  const auto fetched = std::ranges::find(outputs, input->source, &NamedOutput::name);
  if (fetched != outputs.end() && fetched->var == next) {
    fetched->is_state = true;
  } else {
    outputs.push_back({input->source, next, /*is_state=*/true});
  }
}

PrecisionRequest RequestOf(const std::optional<std::string>& precision,
                           const std::vector<std::string>& keep_float32) {
  return {precision ? std::optional(ParsePrecision(*precision)) : std::nullopt, keep_float32};
}

// Returns a warning, if the model is unfit for streaming.
std::optional<std::string> Save(Executor& self, const nb::bytes& path, const ProgramHandle& handle,
                                const std::vector<std::pair<std::string, Var>>& fetches,
                                const std::vector<std::pair<Var, Var>>& states, bool fp8,
                                bool stream, const std::optional<std::string>& precision,
                                const std::vector<std::string>& keep_float32) {
  const PrecisionRequest request = RequestOf(precision, keep_float32);
  NamedOutputs outputs;
  for (const auto& [name, var] : fetches) outputs.push_back({name, var});
  for (const auto& [state, next] : states) AddState(*handle.program, state, next, outputs);
  CheckOutputs(*handle.program, outputs);
  Vars vars;
  for (const NamedOutput& output : outputs) vars.push_back(output.var);
  const Graph copy = Prune(*handle.program, vars, false);  // Which no other thread can add to.
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].var = copy.results[i];
  const std::string file(path.c_str(), path.size());
  WithoutGil([&] {
    if (!stream) return SaveModel(file, copy.program, outputs, self.state(), fp8, request);
    const ParsedProgram chunked = RewriteAsStream(copy.program, outputs);
    SaveModel(file, chunked.program, chunked.outputs, self.state(), fp8, request);
  });
  return FindStreamingProblem(copy.program, outputs);
}

nb::list RunModel(const Model& self, const nb::dict& feed) {
  FeedReader reader(self.inputs(), self.optional_keys());
  std::vector<LoDTensor> feeds = reader.Read(feed, self.inputs());
  const std::vector<Value> values = RunWithoutGil([&] { return self.Run(std::move(feeds)); });
  nb::list results;
  for (size_t i = 0; i < values.size(); ++i) {
    results.append(ToResult(values[i], self.outputs()[i].symbols));
  }
  return results;
}

nb::list DescribeInputs(const Model& self) {
  nb::list inputs;
  for (const InputSpec& input : self.inputs()) {
    inputs.append(nb::make_tuple(input.name, VarType(input.type), ToPython(input.symbols),
                                 input.unknown, input.source));
  }
  return inputs;
}

nb::list DescribeOutputs(const Model& self) {
  nb::list outputs;
  for (const OutputSpec& output : self.outputs()) {
    const auto delay = output.timing ? std::optional(output.timing->delay) : std::nullopt;
    outputs.append(
        nb::make_tuple(output.name, VarType(output.type), ToPython(output.symbols), delay));
  }
  return outputs;
}

}  // namespace

void BindExecutors(nb::module_& module) {
  module.def("empty_cache", [](const std::string& device) {
    WithoutGil([&] { FindDevice(device).EmptyCache(); });
  });
  nb::class_<Executor>(module, "Executor")
      .def(nb::init<std::string_view, int64_t>())
      .def("run", Run, "program"_a, "feed"_a, "fetches"_a, "training"_a.none())
      .def("explain", ExplainRun, "program"_a, "fetches"_a, "training"_a.none(), "form"_a)
      .def("read_state", ReadState)
      .def("load_state", LoadState)
      .def("save", Save, "path"_a, "program"_a, "fetches"_a, "states"_a, "fp8"_a, "stream"_a,
           "precision"_a.none(), "keep_float32"_a);

  nb::class_<Model>(module, "Model")
      .def(
          "__init__",
          [](Model* self, const nb::bytes& path, std::string_view device,
             const nb::bytes& parameters, const std::optional<std::string>& precision,
             const std::vector<std::string>& keep_float32) {
            const std::string file(path.c_str(), path.size());
            const std::string combined(parameters.c_str(), parameters.size());
            WithoutGil([&] {
              new (self) Model(file, device, combined, RequestOf(precision, keep_float32));
            });
          },
          "path"_a, "device"_a, "parameters"_a, "precision"_a.none(), "keep_float32"_a)
      .def("narrow_weights",
           [](const Model& self) {
             std::vector<std::string> names;
             for (const auto& [name, axis] : self.narrow().axes) names.push_back(name);
             return names;
           })
      .def("precision", [](const Model& self) { return PrecisionName(self.narrow().precision); })
      .def("stored_precision",
           [](const Model& self) { return PrecisionName(self.stored_precision()); })
      .def("run", RunModel)
      .def("save",
           [](const Model& self, const nb::bytes& path, bool stream) {
             const std::string file(path.c_str(), path.size());
             WithoutGil([&] { self.Save(file, stream); });
           })
      .def("explain", &Model::Explain)
      .def("state_keys", &Model::state_keys)
      .def("inputs", DescribeInputs)
      .def("outputs", DescribeOutputs);
}

}  // namespace lodrt::python
