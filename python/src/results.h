#pragma once

#include "framework/state_store.h"
#include "framework/value.h"
#include "python/src/bindings.h"

namespace lodrt::python {

// These take over the host memory of their argument, and copy nothing.

nb::object ToArray(const LoDTensor& tensor);
nb::dict ToArrays(const StateDict& state);

// Read-only, of shape (sequences, 2).
nb::object ToArray(const RankTablePtr& table);

// None, an array, or a tuple for the package to wrap: (rank table,) or (values, lod, symbols).
nb::object ToResult(const Value& value, const VocabularyPtr& symbols);

}  // namespace lodrt::python
