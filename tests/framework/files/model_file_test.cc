#include "framework/files/model_file.h"

#include <sys/resource.h>

#include <csignal>
#include <cstring>
#include <fstream>

#include "framework/autodiff/autodiff.h"
#include "tests/framework/tagger.h"

namespace lodrt {
namespace {

namespace fs = std::filesystem;

class ModelFileTest : public FolderTest {
 protected:
  void Save(const NamedOutputs& outputs) { SaveModel(path_, *tagger_.program, outputs, state_); }

  std::string Content() const {
    std::string bytes(fs::file_size(path_), '\0');
    std::ifstream(path_, std::ios::binary).read(bytes.data(), std::ssize(bytes));
    return bytes;
  }

  testing::AssertionResult Refuses(const std::string& bytes, std::string_view message) const {
    fs::remove(path_);
    std::ofstream(path_, std::ios::binary) << bytes;
    return FailsWith([&] { ReadModel(path_); }, message);
  }

  Tagger tagger_;
  StateStore state_{Cpu(), 0};
};

TEST_F(ModelFileTest, HoldsOnlyWhatTheOutputsNeed) {
  tagger_.builder.AddInput({"labels", {DType::kInt64, {}, 1}});
  tagger_.builder.AddState({"unused", {DType::kFloat32, {4}}});
  Save(tagger_.outputs);
  const ModelFile file = ReadModel(path_);

  EXPECT_EQ(file.program.inputs.size(), 1);
  ASSERT_EQ(file.weights.size(), 2);
  for (const auto& [name, held] : state_.Read(file.program.states)) {
    EXPECT_EQ(std::memcmp(file.weights.at(name).data(), held.data(), held.bytes()), 0) << name;
  }
  ForEachOp(file.program.ops, [](const Op& op) { EXPECT_EQ(op.origin.location, "tagger.py:7"); });
}

TEST_F(ModelFileTest, RefusesOutputsThatAModelCannotGive) {
  Builder& builder = tagger_.builder;
  const Var total = builder.Emit("sum_rows", {tagger_.scores});
  const Var centred = builder.Emit("sub", {tagger_.scores, total});
  const Var sparse = Gradients(builder, tagger_.scores, {tagger_.table}, {.allow_sparse = true})[0];
  const Var update = builder.Emit("assign", {tagger_.table, builder.Emit("neg", {tagger_.table})});
  EXPECT_TRUE(FailsWith(
      [&] {
        Save({tagger_.outputs[0], {"y", centred}});
      },
      "\"y\" mixes samples: the operator sum_rows (at /home/ada/tagger.py:7)"));
  EXPECT_TRUE(FailsWith([&] { Save({{"y", sparse}}); }, "is a sparse gradient"));
  EXPECT_TRUE(FailsWith([&] { Save({{"y", update}}); }, "an update, made by the operator assign"));
  EXPECT_TRUE(FailsWith([&] { Save({}); }, "at least one output"));
  EXPECT_TRUE(fs::is_empty(folder_));
}

TEST_F(ModelFileTest, NoticesEveryCutAndEveryChangedByte) {
  Save(tagger_.outputs);
  const std::string whole = Content();
  for (size_t i = 0; i < whole.size(); ++i) {
    EXPECT_TRUE(Refuses(whole.substr(0, i), i == 0 ? "empty" : "cut short")) << i;
    for (const int mask : {0x01, 0x20, 0xff}) {
      std::string changed = whole;
      changed[i] = static_cast<char>(changed[i] ^ mask);
      EXPECT_TRUE(Refuses(changed, path_)) << i << " ^ " << mask;
    }
  }
  EXPECT_TRUE(Refuses(whole + '\n', "damaged"));
}

TEST_F(ModelFileTest, AFailedSaveLeavesTheOldFileAndNothingElse) {
  Save(tagger_.outputs);
  const std::string old = Content();

  rlimit limit = {};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small = {100, limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const auto failed = FailsWith([&] { Save({{"y", tagger_.scores}}); }, "File too large");
  setrlimit(RLIMIT_FSIZE, &limit);
  std::signal(SIGXFSZ, handler);

  EXPECT_TRUE(failed);
  EXPECT_EQ(Content(), old);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 1);
}

TEST_F(ModelFileTest, SavingAgainKeepsALinkAndThePermissions) {
  std::ofstream(folder_ / "target") << "old";
  fs::permissions(folder_ / "target", fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("target", path_);
  Save(tagger_.outputs);
  EXPECT_TRUE(fs::is_symlink(path_));
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(ReadModel(folder_ / "target").outputs.size(), 2);
}

}  // namespace
}  // namespace lodrt
