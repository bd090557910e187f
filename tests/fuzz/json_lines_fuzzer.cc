// An input is a byte that chooses one of the committed models, and then lines for it.

#include <deque>

#include "api/json_lines.h"
#include "tests/fuzz/support.h"

namespace lodrt::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static std::deque<Model> models;
  if (models.empty()) {
    for (const fs::path& path : ModelFixtures()) models.emplace_back(path, "cpu");
  }
  if (size == 0) return 0;
  Attempt([&] { RunJsonLines(models[data[0] % models.size()], AsText(data + 1, size - 1)); });
  return 0;
}

}  // namespace lodrt::fuzz
