#pragma once

#include <nanobind/ndarray.h>

#include "framework/runtime/state_store.h"
#include "framework/tensor/value.h"
#include "python/src/bindings.h"

namespace lodrt::python {

// These take over the host memory of their argument, and copy nothing.

nb::object ToArray(const LoDTensor& tensor);
nb::dict ToArrays(const StateDict& state);

// Read-only, of shape (sequences, 2).
nb::object ToArray(const RankTablePtr& table);

// Names lodrt.LoDTensor, so that results need no call into Python.
void SetTensorClass(nb::handle type);

// As Executor.run returns it.
nb::object ToResult(const Value& value, const VocabularyPtr& symbols);

// A DLPack capsule that shares the tensor's memory, which lies on that device.
nb::object ToCapsule(const LoDTensor& tensor, int device_type, int device_id);
DType FromDLPack(nb::dlpack::dtype given);

}  // namespace lodrt::python
