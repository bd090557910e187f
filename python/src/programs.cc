#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "framework/debug/program_dot.h"
#include "framework/files/program_proto.h"
#include "python/src/bindings.h"

namespace lodrt::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

std::optional<Var> Find(const ProgramHandle& self, std::string_view name) {
  const Program& program = *self.program;
  if (const auto found = program.declared.find(name); found != program.declared.end()) {
    return found->second;
  }
  const auto found = std::ranges::find(program.vars, name, &VarInfo::name);
  if (found == program.vars.end()) return std::nullopt;
  return static_cast<Var>(found - program.vars.begin());
}

// The type and the inputs of the operator that makes a variable, or None.
nb::object Producer(const ProgramHandle& self, Var var) {
  const Op* op = self.program->vars[var].producer;
  if (op == nullptr) return nb::none();
  return nb::make_tuple(op->type(), op->inputs);
}

void BindTypes(nb::module_& module) {
  nb::enum_<VarKind>(module, "Kind")
      .value("TENSOR", VarKind::kTensor)
      .value("RANK_TABLE", VarKind::kRankTable)
      .value("SPARSE_ROWS", VarKind::kSparseRows)
      .value("UPDATE", VarKind::kUpdate)
      .value("ARRAY", VarKind::kArray);

  nb::class_<VarType>(module, "Type")
      .def_ro("kind", &VarType::kind)
      .def_prop_ro("dtype", [](const VarType& self) { return DTypeName(self.dtype); })
      .def_prop_ro("shape", [](const VarType& self) { return nb::tuple(nb::cast(self.shape)); })
      .def_ro("depth", &VarType::depth)
      .def_prop_ro("has_rows", &VarType::has_rows)
      .def("__str__", &VarType::ToString);
}

void BindState(nb::module_& module) {
  nb::enum_<Initializer::Kind>(module, "Draw")
      .value("CONSTANT", Initializer::Kind::kConstant)
      .value("UNIFORM", Initializer::Kind::kUniform)
      .value("NORMAL", Initializer::Kind::kNormal);

  nb::class_<StateSpec>(module, "StateSpec")
      .def(
          "__init__",
          [](StateSpec* self, std::string name, std::string_view dtype, Shape shape,
             bool parameter) {
            new (self)
                StateSpec{std::move(name),
                          {ParseDType(dtype), std::move(shape)},
                          parameter ? StateSpec::Role::kParameter : StateSpec::Role::kOptimizer};
          },
          "name"_a, "dtype"_a, "shape"_a, "is_parameter"_a)
      .def("start_from",
           [](StateSpec& self, Initializer::Kind kind, double first, double second) {
             self.initializer = {kind, first, second};
           })
      .def("start_at",
           [](StateSpec& self, const nb::bytes& values) {
             self.initializer = {
                 .kind = Initializer::Kind::kValues,
                 .values = std::make_shared<const std::string>(values.c_str(), values.size())};
           })
      .def_ro("name", &StateSpec::name)
      .def_ro("type", &StateSpec::type)
      .def_prop_ro("is_parameter",
                   [](const StateSpec& self) { return self.role == StateSpec::Role::kParameter; })
      .def_ro("number", &StateSpec::var)
      .def_rw("trainable", &StateSpec::trainable)
      .def_rw("need_clip", &StateSpec::need_clip)
      .def_rw("learning_rate", &StateSpec::learning_rate)
      .def_rw("l1_decay", &StateSpec::l1_decay)
      .def_rw("l2_decay", &StateSpec::l2_decay);
}

}  // namespace

void BindPrograms(nb::module_& module) {
  BindTypes(module);
  BindState(module);
  nb::class_<ProgramHandle>(module, "Program")
      .def(nb::init<>())
      .def_static("parse",
                  [](const nb::bytes& data) {
                    ParsedProgram parsed = ParseProgram({data.c_str(), data.size()});
                    return ProgramHandle{std::make_shared<Program>(std::move(parsed.program))};
                  })
      .def("serialize",
           [](const ProgramHandle& self) {
             const std::string data = SerializeProgram(*self.program);
             return nb::bytes(data.data(), data.size());
           })
      .def("__str__", [](const ProgramHandle& self) { return self.program->ToString(); })
      .def("to_dot", [](const ProgramHandle& self) { return ToDot(*self.program); })
      .def_prop_ro("num_vars", [](const ProgramHandle& self) { return self.program->vars.size(); })
      .def("name", [](const ProgramHandle& self, Var var) { return self.program->Name(var); })
      .def("type", [](const ProgramHandle& self, Var var) { return self.program->Type(var); })
      .def("symbols", [](const ProgramHandle& self,
                         Var var) { return ToPython(self.program->vars[var].symbols); })
      .def("find", Find)
      .def("producer", Producer)
      .def("states", [](const ProgramHandle& self) { return self.program->states; });
}

}  // namespace lodrt::python
