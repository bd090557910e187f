// An input is a model file.

#include "framework/files/checksums.h"
#include "tests/fuzz/message_mutator.h"

namespace lodrt::fuzz {
namespace {

fs::path AsFile(std::string_view bytes) {
  fs::path path = ScratchFolder() / "model.lodrt";
  WriteFile(path, bytes);
  return path;
}

// Changes some bytes of one tensor, and its checksum with them.
void MutateTensor(std::string& bytes, Random& random) {
  const SafetensorsReader file(AsFile(bytes), "model");
  if (file.entries().empty()) return;
  auto chosen = file.entries().find("lodrt.program");
  if (chosen == file.entries().end() || random.OneIn(2))
    chosen = std::next(file.entries().begin(), random.Below(file.entries().size()));
  const SafetensorsReader::Entry& entry = chosen->second;
  if (entry.bytes == 0) return;

  const std::string_view tensor = std::string_view(bytes).substr(entry.offset, entry.bytes);
  const size_t checksum = bytes.find(Checksum(tensor));
  const int64_t start = random.Below(entry.bytes);
  const size_t size = std::min<int64_t>(entry.bytes - start, 8);
  LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(&bytes[entry.offset + start]), size, size);
  if (checksum != bytes.npos) std::ranges::copy(Checksum(tensor), &bytes[checksum]);
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  Random random(seed);
  if (random.OneIn(8)) return LLVMFuzzerMutate(data, size, max_size);
  std::string bytes(AsText(data, size));
  if (random.OneIn(3) || !Attempt([&] { MutateTensor(bytes, random); })) {
    auto [header, tensors] = TwoParts::Split(bytes);
    bytes = TwoParts{MutateBytes(header), tensors}.Join();
  }
  return Store(bytes, data, size, max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Random random(AsText(data, size));
  LoadAndRun(AsFile(AsText(data, size)), random);
  return 0;
}

}  // namespace lodrt::fuzz
