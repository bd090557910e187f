#include "framework/files/safetensors.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "framework/files/atomic_file.h"
#include "framework/text.h"
#include "memory/capped_vector.h"
#include "memory/pool.h"
#include "platform/error.h"

namespace lodrt {
namespace {

// Two bytes of a header can stand for fifty in memory, so its values count against the memory cap.
using Json = nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t,
                                  double, CappedAllocator>;

static_assert(std::endian::native == std::endian::little, "Files hold little-endian elements.");

constexpr int64_t kSizeBytes = 8;
constexpr int64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr std::string_view kMetadataKey = "__metadata__";

int64_t ElementBytes(const SafetensorsView& view) {
  return view.bytes / std::max<int64_t>(NumElements(view.shape), 1);
}

// Sizes and offsets. The bound keeps their sums from overflowing.
std::vector<int64_t> ReadCounts(const Json& list, const std::string& name) {
  std::vector<int64_t> counts;
  for (const Json& count : list.get_ref<const Json::array_t&>()) {
    LODRT_REQUIRE(count.is_number_unsigned() && count.get<uint64_t>() < uint64_t{1} << 62,
                  "its header is damaged: the tensor {} has a bad size", Quote(name));
    counts.push_back(count.get<int64_t>());
  }
  return counts;
}

[[noreturn]] void FailToRead(const std::error_code& code) {
  Fail(ErrorKind::kFile, "{}", code.message());
}

// An ONNX model is a protobuf message whose first field is a small version number. The next is its
// producer's name or another of the fields 2 to 8.
bool StartsLikeOnnx(uint64_t first_bytes) {
  const auto byte = [&](int i) { return static_cast<char>(first_bytes >> (8 * i)); };
  constexpr std::string_view kLaterFields = "\x12\x1a\x22\x28\x32\x3a\x42";
  return byte(0) == '\x08' && byte(1) > 0 && byte(1) < 64 &&
         kLaterFields.find(byte(2)) != std::string_view::npos;
}

}  // namespace

std::string SafetensorsDType(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return "F32";
    case DType::kFloat64:
      return "F64";
    case DType::kInt32:
      return "I32";
    case DType::kInt64:
      return "I64";
    case DType::kBool:
      break;
  }
  return "BOOL";
}

void WriteSafetensors(const std::string& path, const SafetensorsMetadata& metadata,
                      const std::map<std::string, SafetensorsView>& tensors) {
  LODRT_REQUIRE(!tensors.contains(std::string(kMetadataKey)),
                "A weight cannot be saved under the name \"{}\". Rename it.", kMetadataKey);
  std::vector<const std::pair<const std::string, SafetensorsView>*> order;
  order.reserve(tensors.size());
  for (const auto& tensor : tensors) order.push_back(&tensor);
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto* tensor) { return ElementBytes(tensor->second); });

  Json header;
  header[kMetadataKey] = metadata;
  int64_t offset = 0;
  for (const auto* tensor : order) {
    const auto& [name, view] = *tensor;
    Json& entry = header[name];
    entry["dtype"] = view.dtype;
    entry["shape"] = view.shape;
    entry["data_offsets"] = std::array{offset, offset + view.bytes};
    offset += view.bytes;
  }
  std::string text = header.dump();
  text.resize(RoundUp(kSizeBytes + std::ssize(text), kAlignment) - kSizeBytes, ' ');
  LODRT_REQUIRE(text.size() <= kMaxHeaderBytes,
                "The names of the weights pass the file format's limit of 100 MB.");

  const auto size = std::bit_cast<std::array<char, kSizeBytes>>(uint64_t{text.size()});
  ReplaceFile(path, [&](const PieceSink& sink) {
    sink({size.data(), size.size()});
    sink(text);
    for (const auto* tensor : order) tensor->second.content(sink);
  });
}

SafetensorsReader::SafetensorsReader(const std::string& path, std::string_view kind) {
  if (path.find('\0') != std::string::npos) Fail(ErrorKind::kFile, "it is not a file name");
  std::error_code code;
  const std::filesystem::file_status status = std::filesystem::status(path, code);
  if (code) FailToRead(code);
  if (is_directory(status)) Fail(ErrorKind::kFile, "it is a directory, and a {} is one file", kind);
  if (!is_regular_file(status)) Fail(ErrorKind::kFile, "it is not a regular file");
  file_ = Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const int64_t file_size = file_.is_open() ? lseek(file_.get(), 0, SEEK_END) : -1;
  if (file_size < 0) FailToRead({errno, std::generic_category()});

  LODRT_REQUIRE(file_size > 0, "it is empty");
  LODRT_REQUIRE(file_size > kSizeBytes, "it is cut short or is not a {}: it has only {} bytes",
                kind, file_size);
  uint64_t header_size = 0;
  char first = 0;
  Read(0, kSizeBytes, reinterpret_cast<char*>(&header_size));
  Read(kSizeBytes, 1, &first);
  const bool has_header = first == '{' && header_size <= kMaxHeaderBytes;
  LODRT_REQUIRE(has_header || !StartsLikeOnnx(header_size),
                "it is an ONNX file. Convert it with `python -m lodrt.onnx IN.onnx OUT.lodrt`, or "
                "load it in Python with lodrt.onnx.load");
  LODRT_REQUIRE(has_header, "it is not a {}, or its start is damaged: it has no safetensors header",
                kind);
  const int64_t data_offset = kSizeBytes + static_cast<int64_t>(header_size);
  LODRT_REQUIRE(data_offset <= file_size,
                "it is cut short or damaged: it has {} bytes, and its header alone needs {}",
                file_size, data_offset);

  std::string text(header_size, '\0');
  Read(kSizeBytes, std::ssize(text), text.data());
  ParseHeader(text, data_offset);
  CheckCoverage(data_offset, file_size);
}

void SafetensorsReader::Read(const Entry& entry, const PieceSink& sink) const {
  std::vector<char> piece;
  for (int64_t first = 0; first < entry.bytes; first += kPieceBytes) {
    piece.resize(std::min(kPieceBytes, entry.bytes - first));
    Read(entry.offset + first, std::ssize(piece), piece.data());
    sink({piece.data(), piece.size()});
  }
}

void SafetensorsReader::Read(int64_t offset, int64_t bytes, char* out) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = pread(file_.get(), out + done, bytes - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) Fail(ErrorKind::kFile, "reading failed at byte {}", offset + done);
    done += count;
  }
}

void SafetensorsReader::ParseHeader(const std::string& text, int64_t data_offset) {
  // The parser would take a zero byte for the end of the text.
  LODRT_REQUIRE(text.find('\0') == std::string::npos, "its header is damaged: it has a zero byte");
  try {
    const Json header = Json::parse(text);
    for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
      if (name == kMetadataKey) {
        metadata_ = entry.get<SafetensorsMetadata>();
        continue;
      }
      const std::vector<int64_t> range = ReadCounts(entry.at("data_offsets"), name);
      LODRT_REQUIRE(range.size() == 2 && range[0] <= range[1],
                    "its header is damaged: the tensor {} has bad offsets", Quote(name));
      entries_[name] = {entry.at("dtype").get<std::string>(), ReadCounts(entry.at("shape"), name),
                        data_offset + range[0], range[1] - range[0]};
    }
  } catch (const Json::exception& error) {
    Fail(ErrorKind::kValue, "its header is damaged: {}", Quote(error.what()));
  }
}

void SafetensorsReader::CheckCoverage(int64_t data_offset, int64_t file_size) const {
  std::vector<std::tuple<int64_t, int64_t, std::string_view>> ranges;
  ranges.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) ranges.emplace_back(entry.offset, entry.bytes, name);
  std::ranges::sort(ranges);
  int64_t end = data_offset;
  for (const auto& [offset, bytes, name] : ranges) {
    LODRT_REQUIRE(offset == end, "its header is damaged: there is {} before the tensor {}",
                  offset > end ? "a gap" : "an overlap", Quote(name));
    end += bytes;
  }
  LODRT_REQUIRE(end == file_size, "it is {}: it has {} bytes, and its header describes {}",
                end > file_size ? "cut short" : "damaged", file_size, end);
}

}  // namespace lodrt
