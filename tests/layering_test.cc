#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <vector>

namespace {

namespace fs = std::filesystem;

// From the bottom up. A file belongs to the longest of these that starts its path. It may include
// from there and from the rows above, but not from another part in its own row.
const std::vector<std::vector<std::string>> kLayers = {
    {"proto/"},
    {"platform/"},
    {"platform/cuda/"},
    {"memory/"},
    {"memory/cuda/"},
    {"framework/text."},
    {"framework/tensor/"},
    {"framework/ir/"},
    {"framework/autodiff/", "framework/feeds/", "framework/runtime/"},
    {"framework/debug/", "framework/files/"},
    {"operators/expr.", "operators/primitives/"},
    {"operators/cuda/", "operators/indexing/", "operators/math/", "operators/products/",
     "operators/reduction/", "operators/structured/"},
    {"operators/convolution/", "operators/fp8/", "operators/optimizer/", "operators/sequence/",
     "operators/shape/"},
    {"operators/control/", "operators/stream/"},
    {"engine/product/", "engine/row_program/", "engine/sequence_program/"},
    {"engine/loop/", "engine/passes/"},
    {"engine/pipeline."},
    {"engine/executor/"},
    {"engine/explain."},
    {"distributed/", "fluid/"},
    {"distributed/mpi/", "distributed/nccl/", "fluid/rules/"},
    {"api/"},
    {"server/metrics.", "server/options."},
    {"server/http/"},
    {"server/protocol/"},
    {"server/batching/"},
    {"python/", "runner/", "server/"},
};

struct Part {
  std::string prefix;
  size_t layer = 0;
};

// With no prefix if `path` is in none.
Part PartOf(const std::string& path) {
  Part part;
  for (size_t layer = 0; layer < kLayers.size(); ++layer) {
    for (const std::string& prefix : kLayers[layer]) {
      if (path.starts_with(prefix) && prefix.size() > part.prefix.size()) part = {prefix, layer};
    }
  }
  return part;
}

const std::set<fs::path> kSources = {".h", ".cc", ".cuh"};

// Calls visit(file, line) for every line of the product's sources. The path starts at the root.
void ForEachLine(const auto& visit) {
  std::set<std::string> folders;
  for (const auto& layer : kLayers) {
    for (const std::string& prefix : layer) folders.insert(prefix.substr(0, prefix.find('/')));
  }
  const fs::path root = LODRT_SOURCE_DIR;
  int count = 0;
  for (const std::string& folder : folders) {
    for (const auto& entry : fs::recursive_directory_iterator(root / folder)) {
      if (!kSources.contains(entry.path().extension())) continue;
      const fs::path path = entry.path().lexically_relative(root);
      std::ifstream file(entry.path());
      for (std::string line; std::getline(file, line);) visit(path, line);
      ++count;
    }
  }
  EXPECT_GT(count, 100);
}

void ForEachInclude(const auto& visit) {
  ForEachLine([&](const fs::path& file, const std::string& line) {
    if (line.starts_with("#include "))
      visit(file, line.substr(10, line.find_first_of("\">", 10) - 10));
  });
}

TEST(Layering, IncludesPointOneWay) {
  ForEachInclude([](const fs::path& file, const std::string& included) {
    const Part own = PartOf(file);
    const Part target = PartOf(included);
    EXPECT_NE(own.prefix, "") << file << " needs a place in kLayers";
    const bool allowed =
        target.prefix.empty() || target.prefix == own.prefix || target.layer < own.layer;
    EXPECT_TRUE(allowed && !included.starts_with("..")) << file << " includes " << included;
  });
}

TEST(Layering, OperatorsAreMatchedByCheckedNames) {
  ForEachLine([](const fs::path& file, const std::string& line) {
    for (const char* unchecked : {"type() == \"", "type() != \"", "type().find(",
                                  "type().starts_with(", "type().ends_with("})
      EXPECT_EQ(line.find(unchecked), std::string::npos) << file << " should use Op::Is: " << line;
  });
}

TEST(Layering, OnlyCudaFoldersIncludeCuda) {
  ForEachInclude([](const fs::path& file, const std::string& included) {
    const bool is_cuda = included.starts_with("cu") || included.find("/cuda/") != std::string::npos;
    const fs::path folder = file.parent_path().filename();
    EXPECT_TRUE(!is_cuda || folder == "cuda" || folder == "nccl") << file;
  });
}

TEST(Layering, OnlyTheirOwnFoldersIncludeMpiAndNccl) {
  ForEachInclude([](const fs::path& file, const std::string& included) {
    const bool is_engine = included == "mpi.h" || included == "nccl.h";
    EXPECT_TRUE(!is_engine || file.parent_path().filename() == fs::path(included).stem()) << file;
  });
}

TEST(Layering, OnlyTheSourcesOfTheServersHttpIncludeBoost) {
  ForEachInclude([](const fs::path& file, const std::string& included) {
    EXPECT_TRUE(!included.starts_with("boost/") ||
                (file.parent_path() == "server/http" && file.extension() == ".cc"))
        << file;
  });
}

TEST(Layering, OneFileIncludesEigen) {
  ForEachInclude([](const fs::path& file, const std::string& included) {
    EXPECT_TRUE(!included.starts_with("Eigen/") || file.filename() == "plain_product.cc") << file;
  });
}

}  // namespace
