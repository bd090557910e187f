#include "api/model.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "engine/executor/executor.h"
#include "framework/feeds/feed.h"
#include "framework/files/model_file.h"
#include "tests/framework/tagger.h"

namespace lodrt {
namespace {

using ModelTest = FolderTest;

std::vector<LoDTensor> Sentences(const Model& model, const std::vector<int>& lengths) {
  Feeds feeds(model.inputs(), Feeds::Unit::kSample);
  for (const int length : lengths) {
    Feed& words = *feeds.Find("words");
    words.BeginList();
    for (int i = 0; i < length; ++i) words.Integer(i * length % 3);
    words.EndList();
    feeds.EndSample();
  }
  return feeds.Finish();
}

bool AreIdentical(const Value& first, const Value& second) {
  const auto& a = std::get<LoDTensor>(first);
  const auto& b = std::get<LoDTensor>(second);
  return a.lod() == b.lod() && a.bytes() == b.bytes() &&
         std::memcmp(a.data(), b.data(), a.bytes()) == 0;
}

TEST_F(ModelTest, ThreadsGetTheResultsOfTheUnsavedProgram) {
  const Tagger tagger;
  Executor executor("cpu", /*seed=*/5);
  SaveModel(path_, *tagger.program, tagger.outputs, executor.state());
  const Model model(path_, "cpu");
  std::filesystem::remove(path_);
  ASSERT_EQ(model.outputs().size(), 2);
  EXPECT_EQ(model.outputs()[0].symbols->Find("NOUN"), 1);
  EXPECT_EQ(model.outputs()[1].type, (VarType{DType::kFloat32, {2}, 0}));

  const auto unsaved =
      executor.Prepare(tagger.program, {tagger.outputs[0].var, tagger.outputs[1].var});
  std::vector<std::jthread> threads;
  for (int thread = 1; thread <= 8; ++thread) {
    const auto feeds = Sentences(model, {thread, 0, 40 - thread});
    threads.emplace_back([&model, feeds, expected = executor.Run(*unsaved, feeds)] {
      for (int run = 0; run < 20; ++run) {
        EXPECT_TRUE(std::ranges::equal(model.Run(feeds), expected, AreIdentical));
      }
    });
  }
}

TEST_F(ModelTest, NamesABadCall) {
  const Tagger tagger;
  StateStore state(Cpu(), 0);
  SaveModel(path_, *tagger.program, tagger.outputs, state);
  EXPECT_TRUE(FailsWith([&] { Model(path_, "abacus"); }, "no device \"abacus\""));
  EXPECT_TRUE(FailsWith([&] { Model(folder_, "cpu"); }, "it is a directory"));
  EXPECT_TRUE(FailsWith([&] { Model(path_ + "x", "cpu"); }, "No such file"));
  EXPECT_TRUE(FailsWith([&] { Model(path_, "cpu").Run({}); }, "1 inputs, but got 0 feeds"));
}

}  // namespace
}  // namespace lodrt
