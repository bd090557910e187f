#include "framework/files/checksums.h"

#include <zlib.h>

#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

const std::string kKeyPrefix = "lodrt.crc32.";

std::string ChecksumOfPieces(const ByteStream& content) {
  uLong crc = 0;
  content([&](std::string_view piece) {
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
  });
  return fmt::format("{:08x}", crc);
}

}  // namespace

std::string Checksum(std::string_view bytes) {
  return ChecksumOfPieces([&](const PieceSink& sink) { sink(bytes); });
}

SafetensorsView ViewOf(const TensorStream& tensor) {
  return {SafetensorsDType(tensor.dtype), tensor.shape, tensor.bytes(), tensor.content};
}

void WriteChecked(const std::string& path, SafetensorsMetadata metadata,
                  const std::map<std::string, SafetensorsView>& tensors) {
  for (const auto& [name, view] : tensors)
    metadata[kKeyPrefix + name] = ChecksumOfPieces(view.content);
  WriteSafetensors(path, metadata, tensors);
}

ByteStream CheckedBytes(const SharedReader& file, const std::string& name) {
  LODRT_REQUIRE(file->metadata().contains(kKeyPrefix + name),
                "it is damaged: the tensor {} has no checksum", Quote(name));
  return [file, name](const PieceSink& sink) {
    const std::string found = ChecksumOfPieces([&](const PieceSink& count) {
      file->Read(file->entries().at(name), [&](std::string_view piece) {
        count(piece);
        sink(piece);
      });
    });
    LODRT_REQUIRE(found == file->metadata().at(kKeyPrefix + name),
                  "it is damaged: the tensor {} does not match its checksum. Copy or save the file "
                  "again",
                  Quote(name));
  };
}

TensorStream CheckedTensor(const SharedReader& file, const std::string& name, DType dtype) {
  const SafetensorsReader::Entry& entry = file->entries().at(name);
  CheckShape(entry.shape);
  LODRT_REQUIRE(entry.bytes == LoDTensor::BytesFor(dtype, entry.shape, kRowless),
                "it is damaged: the tensor {} has {} bytes, which do not fit its shape",
                Quote(name), entry.bytes);
  return {dtype, entry.shape, CheckedBytes(file, name)};
}

void CheckNoneMissing(const SafetensorsReader& file) {
  for (const auto& [key, checksum] : file.metadata()) {
    if (!key.starts_with(kKeyPrefix)) continue;
    const std::string name = key.substr(kKeyPrefix.size());
    LODRT_REQUIRE(file.entries().contains(name), "it is damaged: the tensor {} is missing",
                  Quote(name));
  }
}

void FailToLoad(std::string_view kind, const std::string& path, const Error& clause) {
  const std::string_view cause = clause.what();
  Fail(clause.kind(), "Cannot load the {} \"{}\": {}{}", kind, Printable(path), cause,
       cause.ends_with('.') ? "" : ".");
}

void NameFileInErrors(std::string_view kind, const std::string& path, TensorStreams& streams) {
  for (auto& [name, stream] : streams) {
    stream.content = [kind = std::string(kind), path,
                      content = std::move(stream.content)](const PieceSink& sink) {
      try {
        content(sink);
      } catch (const Error& error) {
        FailToLoad(kind, path, error);
      }
    };
  }
}

}  // namespace lodrt
