#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <string>

namespace {

namespace fs = std::filesystem;

// A file may include from its own folder, and from folders with a lower number.
const std::map<std::string, int> kLayers = {{"proto", 0},       {"platform", 1},  {"memory", 2},
                                            {"framework", 3},   {"operators", 4}, {"engine", 5},
                                            {"distributed", 6}, {"fluid", 6},     {"api", 7},
                                            {"runner", 8},      {"python", 8}};

const std::set<fs::path> kSources = {".h", ".cc", ".cuh"};

// Calls visit(folder, file, included) for every include in the product's sources.
void ForEachInclude(const auto& visit) {
  int count = 0;
  for (const auto& [folder, layer] : kLayers) {
    for (const auto& entry :
         fs::recursive_directory_iterator(fs::path(LODRT_SOURCE_DIR) / folder)) {
      if (!kSources.contains(entry.path().extension())) continue;
      std::ifstream file(entry.path());
      for (std::string line; std::getline(file, line);) {
        if (!line.starts_with("#include ")) continue;
        visit(folder, entry.path(), line.substr(10, line.find_first_of("\">", 10) - 10));
        ++count;
      }
    }
  }
  EXPECT_GT(count, 100);
}

TEST(Layering, IncludesPointOneWay) {
  ForEachInclude([](const std::string& folder, const fs::path& file, const std::string& included) {
    const auto target = kLayers.find(included.substr(0, included.find('/')));
    const bool allowed =
        target == kLayers.end() || target->first == folder || target->second < kLayers.at(folder);
    EXPECT_TRUE(allowed && !included.starts_with("..")) << file << " includes " << included;
  });
}

TEST(Layering, OnlyCudaFoldersIncludeCuda) {
  ForEachInclude([](const std::string&, const fs::path& file, const std::string& included) {
    const bool is_cuda = included.starts_with("cu") || included.find("/cuda/") != std::string::npos;
    const fs::path folder = file.parent_path().filename();
    EXPECT_TRUE(!is_cuda || folder == "cuda" || folder == "nccl") << file;
  });
}

TEST(Layering, OnlyTheirOwnFoldersIncludeMpiAndNccl) {
  ForEachInclude([](const std::string&, const fs::path& file, const std::string& included) {
    const bool is_engine = included == "mpi.h" || included == "nccl.h";
    EXPECT_TRUE(!is_engine || file.parent_path().filename() == fs::path(included).stem()) << file;
  });
}

TEST(Layering, OneFileIncludesEigen) {
  ForEachInclude([](const std::string&, const fs::path& file, const std::string& included) {
    EXPECT_TRUE(!included.starts_with("Eigen/") || file.filename() == "plain_product.cc") << file;
  });
}

}  // namespace
