// What lodrt.fluid needs of the translator. Programs cross as tuples, which _core.pyi describes.

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "fluid/files.h"
#include "fluid/translate.h"
#include "platform/error.h"
#include "python/src/bindings.h"
#include "python/src/feed_reader.h"
#include "python/src/results.h"

namespace lodrt::python {
namespace {

fluid::Path ToPath(const nb::bytes& path) { return std::string(path.c_str(), path.size()); }

fluid::VarDesc ToVar(nb::handle var) {
  return {nb::cast<std::string>(var[0]), nb::cast<int>(var[1]), nb::cast<int>(var[2]),
          nb::cast<Shape>(var[3]),       nb::cast<int>(var[4]), nb::cast<bool>(var[5])};
}

std::vector<fluid::VarDesc> ToVars(nb::handle vars) {
  std::vector<fluid::VarDesc> all;
  for (const nb::handle var : vars) all.push_back(ToVar(var));
  return all;
}

fluid::OpDesc ToOp(nb::handle op) {
  return {nb::cast<std::string>(op[0]), nb::cast<fluid::Slots>(op[1]),
          nb::cast<fluid::Slots>(op[2]), nb::cast<decltype(fluid::OpDesc::attrs)>(op[3]),
          nb::cast<std::string>(op[4])};
}

fluid::ProgramDesc ToProgram(nb::handle blocks) {
  fluid::ProgramDesc program;
  for (const nb::handle block : blocks) {
    program.push_back({nb::cast<int>(block[0]), ToVars(block[1]), {}});
    for (const nb::handle op : nb::object(block[2])) program.back().ops.push_back(ToOp(op));
  }
  return program;
}

nb::list ReadProgram(const nb::bytes& path) {
  nb::list blocks;
  for (const fluid::BlockDesc& block : fluid::ReadProgramFile(ToPath(path))) {
    nb::list vars;
    for (const fluid::VarDesc& var : block.vars)
      vars.append(
          nb::make_tuple(var.name, var.kind, var.dtype, var.dims, var.lod_level, var.persistable));
    nb::list ops;
    for (const fluid::OpDesc& op : block.ops)
      ops.append(nb::make_tuple(op.type, op.inputs, op.outputs, op.attrs, op.location));
    blocks.append(nb::make_tuple(block.parent, vars, ops));
  }
  return blocks;
}

nb::tuple ToPort(const fluid::Tensor& x) {
  return nb::make_tuple(x.var, x.dims(), x.levels, x.padded);
}

nb::tuple Translate(const ProgramHandle& target, nb::handle blocks, const fluid::Names& fetches,
                    bool independent_feeds) {
  const fluid::Translation result =
      fluid::TranslateScript(ToProgram(blocks), fetches, independent_feeds, *target.program);
  nb::dict inputs;
  for (const auto& [name, x] : result.inputs) inputs[nb::cast(name)] = ToPort(x);
  nb::list outputs;
  for (const fluid::Tensor& x : result.outputs) outputs.append(ToPort(x));
  return nb::make_tuple(inputs, outputs);
}

void WriteParameters(const nb::bytes& path, const nb::dict& arrays, bool combined) {
  std::forward_list<ArrayView> views;
  StateDict values;
  for (const auto& [name, array] : arrays) {
    const ArrayView& view = views.emplace_front(array);
    const std::optional<DType> dtype = view.dtype();
    if (!dtype)
      Fail(ErrorKind::kType, "The parameter {} is not a plain array.", nb::repr(name).c_str());
    values[nb::cast<std::string>(name)] = {*dtype, view.sizes(), kRowless, {}, view.data()};
  }
  fluid::WriteParameters(ToPath(path), values, combined);
}

}  // namespace

void BindFluid(nb::module_& module) {
  nb::class_<fluid::TypeInference>(module, "FluidTypeInference")
      .def(nb::init<>())
      .def("declare", [](fluid::TypeInference& self, nb::handle var) { self.Declare(ToVar(var)); })
      .def("append", [](fluid::TypeInference& self, nb::handle op) { self.Append(ToOp(op)); })
      .def("describe", [](fluid::TypeInference& self, const std::string& name) {
        const fluid::Tensor x = self.Describe(name);
        Shape dims = x.dims();
        if (x.has_rows()) dims[0] = x.rows;
        return nb::make_tuple(DTypeName(x.type.dtype), dims, x.levels);
      });
  module.def("fluid_operators", fluid::SupportedOperators);
  module.def("translate_fluid", Translate);
  module.def("read_fluid_program", ReadProgram);
  module.def("write_fluid_program", [](const nb::bytes& path, nb::handle blocks) {
    fluid::WriteProgramFile(ToPath(path), ToProgram(blocks));
  });
  module.def("read_fluid_parameters", [](const nb::bytes& path, nb::handle vars, bool combined) {
    return ToArrays(fluid::ReadParameters(ToPath(path), ToVars(vars), combined));
  });
  module.def("write_fluid_parameters", WriteParameters);
}

}  // namespace lodrt::python
