#pragma once

#include <string>
#include <vector>

#include "framework/files/model_file.h"

// What Fluid's save_inference_model writes: a program that has `feed` and `fetch` operators, and
// its parameters.
namespace lodrt::fluid {

// Whether `path` is a folder, a program file, or a prefix of a `.pdmodel` file.
bool IsInferenceModel(const std::string& path);

struct InferenceModel {
  ModelFile content;               // Unlike one of our files, it may mix samples.
  std::vector<std::string> files;  // All that it was read from.
};

// `parameters` is empty, or names a combined file. A name with no folder is looked for beside the
// program.
InferenceModel ReadInferenceModel(const std::string& path, const std::string& parameters);

}  // namespace lodrt::fluid
