#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "framework/autodiff/autodiff.h"
#include "framework/ir/control_builder.h"
#include "framework/ir/limits.h"
#include "framework/ir/loop_builder.h"
#include "operators/fp8/measure.h"
#include "python/src/bindings.h"

namespace lodrt::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

// A builder, and whatever must outlive it.
struct Block {
  explicit Block(const ProgramHandle& handle)
      : program(handle.program), builder(std::make_shared<Builder>(*program)) {}

  Block(Block& outer, std::shared_ptr<Builder> inner)
      : program(outer.program), parent(nb::find(outer)), builder(std::move(inner)) {}

  std::shared_ptr<Program> program;
  nb::object parent = nb::none();
  std::shared_ptr<Builder> builder;
};

struct Step : Block {
  Step(Block& outer, int64_t level, bool reverse)
      : Block(outer, std::make_shared<LoopBuilder>(*outer.builder, level, reverse)) {}

  LoopBuilder& loop() const { return static_cast<LoopBuilder&>(*builder); }
};

// A `while` or a `cond`, which builds in the block that it has open.
struct Branches : Block {
  template <typename... Operands>
  explicit Branches(Block& outer, const Operands&... operands)
      : Block(outer, nullptr),
        control(std::make_shared<ControlBuilder>(*outer.builder, operands...)) {
    FollowBlock();
  }

  void FollowBlock() { builder = {control, &control->block()}; }

  std::shared_ptr<ControlBuilder> control;
};

Vars Emit(Block& self, std::string_view type, Vars inputs, const nb::dict& attributes) {
  Attrs attrs;
  for (const auto& [name, value] : attributes) {
    Attr& attr = attrs[nb::cast<std::string>(name)];
    if (nb::isinstance<nb::bytes>(value)) {
      const auto data = nb::borrow<nb::bytes>(value);
      attr = std::string(data.c_str(), data.size());
    } else {
      attr = nb::cast<Attr>(value);
    }
  }
  return self.builder->EmitAll(type, std::move(inputs), std::move(attrs));
}

Var AddInput(Block& self, std::string name, std::string_view dtype, Shape shape, int64_t depth,
             std::string source, const VocabularyHandle* symbols,
             std::optional<std::string> unknown) {
  const auto levels = static_cast<int>(std::min<int64_t>(depth, INT32_MAX));
  return self.builder->AddInput({std::move(name),
                                 {ParseDType(dtype), std::move(shape), levels},
                                 std::move(source),
                                 SymbolsOf(symbols),
                                 std::move(unknown)});
}

// The package has checked that no other layer owns the name.
Var FindOrAddState(Block& self, const StateSpec& spec) {
  const auto found = self.program->declared.find(spec.name);
  const bool held =
      found != self.program->declared.end() && self.builder->Type(found->second) == spec.type;
  return held ? found->second : self.builder->AddState(spec);
}

Vars EmitGradients(Block& self, Var y, const Vars& xs, bool for_optimizer) {
  return Gradients(*self.builder, y, xs,
                   {.allow_sparse = for_optimizer, .fill_zeros = !for_optimizer});
}

// For each delayed scale that `results` need: its state, its amax and its recipe.
nb::list MeasureFp8(Block& self, const Vars& results) {
  nb::list scales;
  for (const auto& [scale, amax] : MeasureFp8Casts(*self.program, results))
    scales.append(nb::make_tuple(scale->inputs[0], amax, scale->attrs));
  return scales;
}

}  // namespace

void BindBlocks(nb::module_& module) {
  module.attr("NO_VARIABLE") = kNoVar;
  module.attr("MAX_LISTED") = kMaxListed;

  nb::class_<Block>(module, "Block")
      .def(nb::init<const ProgramHandle&>())
      .def_ro("parent", &Block::parent)
      .def("set_location",
           [](Block& self, std::string location) {
             self.builder->origin().location = std::move(location);
           })
      .def("emit", Emit)
      .def("add_input", AddInput, "name"_a, "dtype"_a, "shape"_a, "depth"_a, "source"_a,
           "symbols"_a.none(), "unknown"_a.none())
      .def("find_or_add_state", FindOrAddState)
      .def("set_symbols",
           [](Block& self, Var var, const VocabularyHandle& symbols) {
             self.builder->SetSymbols(var, symbols.vocabulary);
           })
      .def("step_keys", [](Block& self) { return self.builder->StepKeys(); })
      .def("random_state", [](Block& self) { return self.builder->RandomState(); })
      .def("row_keys", [](Block& self, Var like,
                          bool per_sequence) { return self.builder->RowKeys(like, per_sequence); })
      .def("measure_fp8", MeasureFp8)
      .def("gradients", EmitGradients, "y"_a, "xs"_a, "for_optimizer"_a);

  nb::class_<Step, Block>(module, "Step")
      .def(nb::init<Block&, int64_t, bool>())
      .def("step_input", [](Step& self, Var outer) { return self.loop().StepInput(outer); })
      .def("static_input", [](Step& self, Var outer) { return self.loop().StaticInput(outer); })
      .def("memory", [](Step& self, Var initial) { return self.loop().Memory(initial); })
      .def("update_memory",
           [](Step& self, Var memory, Var value) { self.loop().UpdateMemory(memory, value); })
      .def("final", [](Step& self, Var memory) { return self.loop().Final(memory); })
      .def("stack", [](Step& self, Var inner) { return self.loop().Stack(inner); })
      .def("finish", [](Step& self) { self.loop().Finish(); });

  nb::class_<Branches, Block>(module, "Branches")
      .def(nb::init<Block&, Var>())
      .def(nb::init<Block&, Var, const Vars&, int64_t>())
      .def("arguments", [](Branches& self) { return self.control->arguments(); })
      .def("next_block",
           [](Branches& self, Vars results) {
             self.control->Yield(std::move(results));
             self.FollowBlock();
           })
      .def("revise", [](Branches& self, size_t i, Var outer) { self.control->Revise(i, outer); })
      .def("finish", [](Branches& self, Vars results) {
        self.control->Yield(std::move(results));
        return self.control->Finish();
      });
}

}  // namespace lodrt::python
