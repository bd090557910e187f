#pragma once

#include <string>

#include "framework/files/program_proto.h"
#include "framework/ir/narrow_weights.h"
#include "framework/runtime/state_store.h"

namespace lodrt {

// What a model file holds; docs/model-format.md has the layout. There is a weight of the right type
// for each state of the program.
struct ModelFile {
  Program program;
  NamedOutputs outputs;
  StateDict weights;
};

// The same, with the weights still in the open file. Their streams check them, and throw as
// ReadModel does.
struct StoredModel {
  Program program;
  NamedOutputs outputs;
  TensorStreams weights;
  NarrowWeights narrow;  // Those that the file holds so. Their streams give float32.
};

// Saves what `outputs` need at inference, with the weights that `state` holds now. Refuses an
// output that mixes samples, an update and a sparse gradient. The file at `path` is replaced whole
// or not at all. No thread may add to the program during the call. With `fp8`, the weights that
// EncodeWeights chooses take a byte for each element. It excludes a precision.
void SaveModel(const std::string& path, const Program& program, const NamedOutputs& outputs,
               StateStore& state, bool fp8 = false, const PrecisionRequest& request = {});

// The same with `weights`, which has one of the right type for each state of the program.
void SaveModel(const std::string& path, const Program& program, const NamedOutputs& outputs,
               const TensorStreams& weights, NarrowWeights narrow = {});

// Throws a file error if the file cannot be read, and a value error if it is not a whole model.
ModelFile ReadModel(const std::string& path);
StoredModel OpenModel(const std::string& path);

}  // namespace lodrt
