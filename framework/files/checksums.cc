#include "framework/files/checksums.h"

#include <zlib.h>

#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

const std::string kKeyPrefix = "lodrt.crc32.";

}  // namespace

std::string Checksum(std::string_view bytes) {
  return fmt::format("{:08x}",
                     crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

SafetensorsView ViewOf(const LoDTensor& tensor) {
  return {SafetensorsDType(tensor.dtype()), tensor.shape(),
          std::string_view(tensor.data<char>(), tensor.bytes())};
}

void WriteChecked(const std::string& path, SafetensorsMetadata metadata,
                  const std::map<std::string, SafetensorsView>& tensors) {
  for (const auto& [name, view] : tensors) metadata[kKeyPrefix + name] = Checksum(view.bytes);
  WriteSafetensors(path, metadata, tensors);
}

void ReadChecked(SafetensorsReader& file, const std::string& name, char* out) {
  const auto expected = file.metadata().find(kKeyPrefix + name);
  LODRT_REQUIRE(expected != file.metadata().end(), "it is damaged: the tensor {} has no checksum",
                Quote(name));
  const SafetensorsReader::Entry& entry = file.entries().at(name);
  file.Read(entry, out);
  LODRT_REQUIRE(Checksum(std::string_view(out, entry.bytes)) == expected->second,
                "it is damaged: the tensor {} does not match its checksum. Copy or save the file "
                "again",
                Quote(name));
}

LoDTensor ReadCheckedTensor(SafetensorsReader& file, const std::string& name, DType dtype) {
  const SafetensorsReader::Entry& entry = file.entries().at(name);
  CheckShape(entry.shape);
  LODRT_REQUIRE(entry.bytes == LoDTensor::BytesFor(dtype, entry.shape, kRowless),
                "it is damaged: the tensor {} has {} bytes, which do not fit its shape",
                Quote(name), entry.bytes);
  LoDTensor tensor = LoDTensor::OnHost(dtype, entry.shape, kRowless);
  ReadChecked(file, name, tensor.data<char>());
  return tensor;
}

void CheckNoneMissing(const SafetensorsReader& file) {
  for (const auto& [key, checksum] : file.metadata()) {
    if (!key.starts_with(kKeyPrefix)) continue;
    const std::string name = key.substr(kKeyPrefix.size());
    LODRT_REQUIRE(file.entries().contains(name), "it is damaged: the tensor {} is missing",
                  Quote(name));
  }
}

}  // namespace lodrt
