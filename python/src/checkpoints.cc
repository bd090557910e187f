#include <nanobind/stl/string.h>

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
  WithoutGil([&] { WriteCheckpoint(file, {executor.state().ReadAll(), metadata}); });
}

nb::tuple Read(const nb::bytes& path) {
  const std::string file(path.c_str(), path.size());
  const auto [state, metadata] = WithoutGil([&] { return ReadCheckpoint(file); });
  return nb::make_tuple(ToArrays(state), nb::bytes(metadata.data(), metadata.size()));
}

nb::dict ReadWeights(const nb::bytes& path) {
  const std::string file(path.c_str(), path.size());
  return ToArrays(WithoutGil([&] { return ReadModel(file).weights; }));
}

}  // namespace

void BindCheckpoints(nb::module_& module) {
  module.def("save_checkpoint", Save);
  module.def("read_checkpoint", Read);
  module.def("read_weights", ReadWeights);
}

}  // namespace lodrt::python
