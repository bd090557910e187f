#include "framework/files/checkpoint_file.h"

#include "framework/files/checksums.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

constexpr const char* kFormatKey = "lodrt.checkpoint";
constexpr const char* kFormat = "1";
constexpr const char* kModelFormatKey = "lodrt.format";
constexpr const char* kMetadataKey = "lodrt.metadata";
constexpr const char* kMetadataChecksumKey = "lodrt.metadata_crc32";
constexpr size_t kMaxMetadataBytes = 16 << 20;  // Well within the header's limit, even escaped.

void CheckFormat(const SafetensorsMetadata& header) {
  LODRT_REQUIRE(!header.contains(kModelFormatKey),
                "it is a model, which has no optimizer or random state. To train from its "
                "weights, give lr.read_weights(path) to exe.load_state_dict");
  const auto format = header.find(kFormatKey);
  LODRT_REQUIRE(format != header.end(),
                "it is a safetensors file but not a lodrt checkpoint: its metadata has no \"{}\"",
                kFormatKey);
  LODRT_REQUIRE(format->second == kFormat,
                "it has format version {}, and this release reads version {}. Upgrade lodrt",
                Quote(format->second), kFormat);
}

std::string ReadMetadata(const SafetensorsMetadata& header) {
  LODRT_REQUIRE(header.contains(kMetadataKey) && header.contains(kMetadataChecksumKey) &&
                    Checksum(header.at(kMetadataKey)) == header.at(kMetadataChecksumKey),
                "it is damaged: its metadata does not match its checksum");
  return header.at(kMetadataKey);
}

DType DTypeOf(const std::string& name, const SafetensorsReader::Entry& entry) {
  using enum DType;
  for (const DType dtype : {kFloat32, kFloat64, kInt32, kInt64, kBool}) {
    if (entry.dtype == SafetensorsDType(dtype)) return dtype;
  }
  Fail(ErrorKind::kValue, "it is damaged: the tensor {} has the dtype {}", Quote(name),
       Quote(entry.dtype));
}

}  // namespace

void WriteCheckpoint(const std::string& path, const Checkpoint& checkpoint) {
  LODRT_REQUIRE(checkpoint.metadata.size() <= kMaxMetadataBytes,
                "The checkpoint's metadata has {} bytes, and the limit is 16 MiB. Keep large data "
                "in a file of its own.",
                checkpoint.metadata.size());
  std::map<std::string, SafetensorsView> tensors;
  for (const auto& [name, tensor] : checkpoint.state) tensors[name] = ViewOf(tensor);
  WriteChecked(path,
               {{kFormatKey, kFormat},
                {kMetadataKey, checkpoint.metadata},
                {kMetadataChecksumKey, Checksum(checkpoint.metadata)}},
               tensors);
}

Checkpoint OpenCheckpoint(const std::string& path) try {
  const auto file = std::make_shared<const SafetensorsReader>(path, "checkpoint");
  CheckFormat(file->metadata());
  CheckNoneMissing(*file);
  Checkpoint checkpoint{{}, ReadMetadata(file->metadata())};
  for (const auto& [name, entry] : file->entries())
    checkpoint.state[name] = CheckedTensor(file, name, DTypeOf(name, entry));
  NameFileInErrors("checkpoint", path, checkpoint.state);
  return checkpoint;
} catch (const Error& error) {
  FailToLoad("checkpoint", path, error);
}

}  // namespace lodrt
