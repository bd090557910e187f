#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "engine/executor/executor.h"
#include "framework/files/checkpoint_file.h"
#include "framework/files/model_file.h"
#include "python/src/bindings.h"
#include "python/src/gil.h"
#include "python/src/results.h"

namespace lodrt::python {
namespace {

void Save(const nb::bytes& path, Executor& executor, const std::string& metadata) {
  const std::string file(path.c_str(), path.size());
  WithoutGil([&] { WriteCheckpoint(file, {executor.state().LendAll(), metadata}); });
}

void Open(Checkpoint* self, const nb::bytes& path) {
  const std::string file(path.c_str(), path.size());
  WithoutGil([&] { new (self) Checkpoint(OpenCheckpoint(file)); });
}

std::vector<std::string> Names(const Checkpoint& self) {
  std::vector<std::string> names;
  names.reserve(self.state.size());
  for (const auto& [name, tensor] : self.state) names.push_back(name);
  return names;
}

nb::object Read(const Checkpoint& self, const std::string& name) {
  return ToArray(WithoutGil([&] { return Collect(Cpu(), name, self.state.at(name)); }));
}

void Load(const Checkpoint& self, Executor& executor, bool strict) {
  WithoutGil([&] { executor.state().LoadInPlace(self.state, strict); });
}

nb::dict ReadWeights(const nb::bytes& path) {
  const std::string file(path.c_str(), path.size());
  return ToArrays(WithoutGil([&] { return ReadModel(file).weights; }));
}

}  // namespace

void BindCheckpoints(nb::module_& module) {
  module.def("save_checkpoint", Save);
  nb::class_<Checkpoint>(module, "Checkpoint")
      .def("__init__", Open)
      .def("metadata",
           [](const Checkpoint& self) {
             return nb::bytes(self.metadata.data(), self.metadata.size());
           })
      .def("names", Names)
      .def("read", Read)
      .def("load", Load);
  module.def("read_weights", ReadWeights);
}

}  // namespace lodrt::python
