#pragma once

#include "fluid/description.h"

// Fluid's protobuf messages, to and from plain data.
namespace lodrt::fluid {

// Throws for bytes that are not a program whose names are UTF-8 and whose blocks pass CheckBlocks.
ProgramDesc Decode(std::string_view bytes);
std::string Encode(const ProgramDesc& program);

// The header of a stored tensor.
struct TensorDesc {
  int dtype;
  Shape dims;
};

TensorDesc DecodeTensor(std::string_view bytes);
std::string Encode(const TensorDesc& tensor);

}  // namespace lodrt::fluid
