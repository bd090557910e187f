#pragma once

#include "framework/files/safetensors.h"
#include "framework/tensor/lod_tensor.h"

// Models and checkpoints are safetensors files whose metadata has a checksum for each tensor.
// Errors are clauses about the file, as those of SafetensorsReader are.
namespace lodrt {

// The CRC-32, in 8 hex digits.
std::string Checksum(std::string_view bytes);

// Borrows a rowless host tensor.
SafetensorsView ViewOf(const LoDTensor& tensor);

// WriteSafetensors, with the checksums added to `metadata`.
void WriteChecked(const std::string& path, SafetensorsMetadata metadata,
                  const std::map<std::string, SafetensorsView>& tensors);

// `name` must be one of the file's entries.
void ReadChecked(SafetensorsReader& file, const std::string& name, char* out);
LoDTensor ReadCheckedTensor(SafetensorsReader& file, const std::string& name, DType dtype);

// Throws if a tensor that has a checksum is not in the file.
void CheckNoneMissing(const SafetensorsReader& file);

}  // namespace lodrt
