#pragma once

#include <memory>

#include "framework/files/safetensors.h"

// Models and checkpoints are safetensors files whose metadata has a checksum for each tensor.
// Errors are clauses about the file, as those of SafetensorsReader are.
namespace lodrt {

// A stream keeps its file open, so it may outlive the file's name.
using SharedReader = std::shared_ptr<const SafetensorsReader>;

// The CRC-32, in 8 hex digits.
std::string Checksum(std::string_view bytes);

SafetensorsView ViewOf(const TensorStream& tensor);

// WriteSafetensors, with the checksums added to `metadata`. They come before the tensors, so it
// reads each tensor twice.
void WriteChecked(const std::string& path, SafetensorsMetadata metadata,
                  const std::map<std::string, SafetensorsView>& tensors);

// `name` must be one of the file's entries. The stream throws at its end if the checksum differs.
ByteStream CheckedBytes(const SharedReader& file, const std::string& name);
TensorStream CheckedTensor(const SharedReader& file, const std::string& name, DType dtype);

// Throws if a tensor that has a checksum is not in the file.
void CheckNoneMissing(const SafetensorsReader& file);

// Makes a sentence of such a clause: `Cannot load the model "a.lodrt": it is empty.`
[[noreturn]] void FailToLoad(std::string_view kind, const std::string& path, const Error& clause);

// Makes the errors of `streams` such sentences, for readers that know nothing of the file.
void NameFileInErrors(std::string_view kind, const std::string& path, TensorStreams& streams);

}  // namespace lodrt
