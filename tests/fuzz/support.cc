#include "tests/fuzz/support.h"

#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <limits>
#include <sstream>

#include "api/json_output.h"
#include "api/model.h"
#include "platform/error.h"
#include "platform/flags.h"
#include "platform/interrupt.h"

namespace lodrt::fuzz {
namespace {

constexpr int kMicrosecondsForAnAttempt = 200'000;

// Past this many entries, a finer level adds no more.
constexpr int64_t kEnoughEntries = 16;

Interrupt out_of_time;

// It counts the process's own time, so a busy machine cuts no run short.
void InterruptAfter(int microseconds) {
  const itimerval timer = {.it_interval = {}, .it_value = {.tv_sec = 0, .tv_usec = microseconds}};
  setitimer(ITIMER_VIRTUAL, &timer, nullptr);
  out_of_time.Request(false);
}

std::vector<Offsets> DrawLevels(int64_t samples, int depth, Random& random) {
  std::vector<Offsets> levels;
  const int shortest = random.OneIn(2) ? 0 : 1;
  for (int64_t count = samples; std::ssize(levels) < depth; count = levels.back().back()) {
    Offsets& level = levels.emplace_back(1, 0);
    for (int64_t i = 0; i < count; ++i)
      level.push_back(level.back() + (count > kEnoughEntries ? 1 : shortest + random.Below(3)));
  }
  return levels;
}

LoDTensor Filled(LoDTensor tensor, Random& random) {
  const bool is_wild = random.OneIn(16);
  VisitDType(tensor.dtype(), [&]<typename T>() {
    // A large tensor repeats its start, which takes less time.
    const int64_t drawn = std::min<int64_t>(tensor.size(), 1021);
    T* values = tensor.data<T>();
    std::generate_n(values, drawn, [&] {
      if constexpr (std::is_floating_point_v<T>) {
        return is_wild ? static_cast<T>(random.Real()) : static_cast<T>(random.Below(33) - 16) / 8;
      } else {
        return static_cast<T>(is_wild ? random.Integer() : random.Below(2));
      }
    });
    for (int64_t done = drawn; done < tensor.size(); done += drawn)
      std::copy_n(values, std::min(drawn, tensor.size() - done), values + done);
  });
  return tensor;
}

}  // namespace

int64_t Random::Integer() {
  if (!OneIn(4)) return Below(8) - 2;
  const auto power = uint64_t{1} << Among(std::array{4, 6, 8, 12, 20, 31, 32, 40, 62, 63});
  const uint64_t near = power + static_cast<uint64_t>(Below(3) - 1);
  return static_cast<int64_t>(OneIn(4) ? -near : near);
}

double Random::Real() {
  using Limits = std::numeric_limits<double>;
  if (!OneIn(4)) return static_cast<double>(Integer()) / (OneIn(2) ? 1 : 4);
  return Among(std::array{Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(),
                          Limits::max(), Limits::denorm_min(), -0.0, 1e30, -1e30});
}

bool Attempt(const std::function<void()>& work) {
  [[maybe_unused]] static const bool is_set_up = [] {
    SetFlags({{"cpu_memory_limit_mb", "16"}, {"num_threads", "1"}});
    std::signal(SIGVTALRM, [](int) { out_of_time.Request(true); });
    return true;
  }();
  const Interruptible interruptible(&out_of_time);
  InterruptAfter(kMicrosecondsForAnAttempt);
  try {
    work();
    return true;
  } catch (const Error&) {
    return false;
  } catch (const Interrupted&) {
    return false;
  }
}

LoDTensor DrawWeight(const VarType& type, Random& random) {
  return Filled(LoDTensor::OnHost(type.dtype, type.shape, kRowless), random);
}

std::vector<LoDTensor> DrawFeeds(const std::vector<InputSpec>& inputs, Random& random) {
  int deepest = 0;
  for (const InputSpec& input : inputs) deepest = std::max(deepest, input.type.depth);
  const int64_t samples = random.Below(5);
  const std::vector<Offsets> common = DrawLevels(samples, deepest, random);
  std::vector<LoDTensor> feeds;
  for (const InputSpec& input : inputs) {
    const VarType& type = input.type;
    std::vector<Offsets> levels = random.OneIn(8) ? DrawLevels(samples, deepest, random) : common;
    levels.resize(type.depth);
    const int64_t rows = levels.empty() ? samples : levels.back().back();
    const LoD lod = LoD::FromOffsets(std::move(levels), rows);
    feeds.push_back(Filled(LoDTensor::OnHost(type.dtype, type.shape, rows, lod), random));
  }
  return feeds;
}

void LoadAndRun(const fs::path& path, Random& random) {
  Attempt([&] {
    const Model model(path, "cpu");
    const std::vector<LoDTensor> feeds = DrawFeeds(model.inputs(), random);
    FormatResults(model.outputs(), model.Run(feeds), feeds.empty() ? 1 : feeds[0].NumEntries(0));
  });
}

const fs::path& ScratchFolder() {
  static const struct Folder {
    Folder() { fs::create_directories(path); }
    ~Folder() {
      std::error_code ignored;
      fs::remove_all(path, ignored);
    }
    fs::path path = fs::temp_directory_path() / fmt::format("lodrt-fuzz-{}", getpid());
  } folder;
  return folder.path;
}

std::string ReadFile(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void WriteFile(const fs::path& path, std::string_view bytes) {
  fs::remove(path);  // Some file systems write a file to disk when it is truncated and closed.
  std::ofstream(path, std::ios::binary) << bytes;
}

std::vector<fs::path> ModelFixtures() {
  std::vector<fs::path> models;
  for (const fs::path& folder : fs::directory_iterator(LODRT_SOURCE_DIR "/tests/formats")) {
    if (folder.filename().string().starts_with("format_")) models.push_back(folder / "model.lodrt");
  }
  std::ranges::sort(models);
  return models;
}

size_t Store(std::string_view mutant, uint8_t* data, size_t size, size_t max_size) {
  if (mutant.size() > max_size) return std::min(size, max_size);
  std::ranges::copy(mutant, data);
  return mutant.size();
}

TwoParts TwoParts::Split(std::string_view bytes) {
  uint64_t size = 0;
  if (bytes.size() < sizeof(size)) return {};
  std::memcpy(&size, bytes.data(), sizeof(size));
  bytes.remove_prefix(sizeof(size));
  size = std::min<uint64_t>(size, bytes.size());
  return {std::string(bytes.substr(0, size)), std::string(bytes.substr(size))};
}

std::string TwoParts::Join() const {
  const uint64_t size = first.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + first + second;
}

}  // namespace lodrt::fuzz
