#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "framework/ir/program.h"

// The private extension `lodrt._core`. The package checks the types of arguments before it calls
// in, and python/lodrt/_core.pyi describes what it may call.
namespace lodrt::python {

namespace nb = nanobind;

// These two hold the core's own shared pointers. One that nanobind made would need the GIL to be
// released, and would be a new owner, and so miss the executor's plans, at every call.
struct ProgramHandle {
  std::shared_ptr<Program> program = std::make_shared<Program>();
};

struct VocabularyHandle {
  VocabularyPtr vocabulary;
};

// The base of lodrt.LoDTensor.
struct TensorHandle {
  nb::object values;  // A NumPy array, with the rows along its first axis.
  LoD lod;
  VocabularyPtr symbols;
};

inline VocabularyPtr SymbolsOf(const VocabularyHandle* handle) {
  return handle == nullptr ? nullptr : handle->vocabulary;
}

inline nb::object ToPython(const VocabularyPtr& symbols) {
  return symbols ? nb::cast(VocabularyHandle{symbols}) : nb::none();
}

void BindTensors(nb::module_& module);
void BindPrograms(nb::module_& module);
void BindBlocks(nb::module_& module);
void BindExecutors(nb::module_& module);
void BindFunctions(nb::module_& module);
void BindCheckpoints(nb::module_& module);
void BindTraining(nb::module_& module);
void BindProfiles(nb::module_& module);
void BindFluid(nb::module_& module);
void BindRanks(nb::module_& module);

}  // namespace lodrt::python
