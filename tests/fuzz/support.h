#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "framework/ir/program.h"

// libFuzzer's own change of some bytes. Returns their new size.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

// What all targets share. A finding is a crash, a sanitizer's report, or an exception that is not
// one of ours.
namespace lodrt::fuzz {

namespace fs = std::filesystem;

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // The draws for one input, so that a finding can be repeated from its file.
  explicit Random(std::string_view input) : engine_(std::hash<std::string_view>()(input)) {}

  int64_t Below(size_t count) { return static_cast<int64_t>(engine_() % count); }
  bool OneIn(size_t count) { return Below(count) == 0; }
  const auto& Among(const auto& list) { return list[Below(std::size(list))]; }

  // Mostly small and plain, and sometimes at the edge of a type or of a limit.
  int64_t Integer();
  double Real();

 private:
  std::mt19937_64 engine_;
};

// Runs `work` with little memory and little time, and says whether it got through.
bool Attempt(const std::function<void()>& work);

// Small values for a run. Their LoDs mostly agree, and their integers are mostly valid ids.
LoDTensor DrawWeight(const VarType& type, Random& random);
std::vector<LoDTensor> DrawFeeds(const std::vector<InputSpec>& inputs, Random& random);

// Loads a model of either format, runs it, and writes its results as JSON.
void LoadAndRun(const fs::path& path, Random& random);

// A folder that lasts as long as the process.
const fs::path& ScratchFolder();

std::string ReadFile(const fs::path& path);
void WriteFile(const fs::path& path, std::string_view bytes);

// The committed models of our own format.
std::vector<fs::path> ModelFixtures();

inline std::string_view AsText(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// Ends a custom mutator: stores `mutant` if it fits, and returns the size of what is stored.
size_t Store(std::string_view mutant, uint8_t* data, size_t size, size_t max_size);

// Model files start with a part whose size is in their first 8 bytes, and so do Fluid's inputs:
// the program, and then its combined parameters.
struct TwoParts {
  static TwoParts Split(std::string_view bytes);
  std::string Join() const;

  std::string first;
  std::string second;
};

}  // namespace lodrt::fuzz
