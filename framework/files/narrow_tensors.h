#pragma once

#include <optional>

#include "framework/files/checksums.h"
#include "framework/runtime/narrow_stream.h"

// How a model file holds a weight in int8 or bf16; docs/model-format.md has the layout.
namespace lodrt {

// The tensor beside an int8 weight.
std::string ScalesName(const std::string& weight);

SafetensorsView ViewOfCodes(const NarrowStream& weight);
SafetensorsView ViewOfScales(const NarrowStream& weight);

// Or nothing if the file's tensor of that name has another dtype. Errors are clauses about the
// file.
std::optional<NarrowStream> OpenNarrowWeight(const SharedReader& file, const std::string& name,
                                             const Shape& shape);

}  // namespace lodrt
