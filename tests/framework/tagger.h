#pragma once

// What the tests of feeds and files share.

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "framework/files/program_proto.h"
#include "framework/ir/loop_builder.h"
#include "platform/error.h"

namespace lodrt {

// Whether `action` throws an Error whose message contains `text`.
inline testing::AssertionResult FailsWith(const std::function<void()>& action,
                                          std::string_view text) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(text) != text.npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "another message: " << error.what();
  }
  return testing::AssertionFailure() << "no error";
}

inline VocabularyPtr Symbols(std::vector<std::string> symbols) {
  return std::make_shared<const Vocabulary>(std::move(symbols));
}

// A small recurrent tagger with every kind of declaration and loop binding.
struct Tagger {
  Tagger() {
    const auto weight = [&](const std::string& name, const Shape& shape) {
      return builder.AddState({.name = name,
                               .type = {DType::kFloat32, shape},
                               .initializer = {Initializer::Kind::kUniform, -1, 1}});
    };
    builder.origin().location = "/home/ada/tagger.py:7";
    const Var words = builder.AddInput({.name = "words",
                                        .type = {DType::kInt64, {}, 1},
                                        .symbols = Symbols({"<unk>", "a", "cat"}),
                                        .unknown = "<unk>"});
    table = weight("table", {3, 2});
    const Var rows = builder.Emit("embedding", {table, words});
    const Var context =
        builder.Emit("sequence_pool", {rows}, {{"kind", "mean"}, {"level", int64_t{0}}});

    LoopBuilder step(builder, 0, /*reverse=*/true);
    const Var x = step.Emit("add", {step.StepInput(rows), context});
    const Var h = step.Memory(step.Constant(DType::kFloat32, 0.5, {2}));
    const Var mixed = step.Emit("linear", {h, weight("mix", {2, 2})}, {{"transpose", int64_t{0}}});
    const Var next = step.Emit("tanh", {step.Emit("add", {x, mixed})});
    step.UpdateMemory(h, next);
    scores = step.Stack(next);
    const Var last = step.Final(h);
    step.Finish();

    const Var tags = builder.Emit("argmax", {scores}, {{"axis", int64_t{-1}}});
    builder.SetSymbols(tags, Symbols({"DET", "NOUN"}));
    outputs = {{"tags", tags}, {"last", last}};
  }

  std::shared_ptr<Program> program = std::make_shared<Program>();
  Builder builder{*program};
  Var table = kNoVar;
  Var scores = kNoVar;
  NamedOutputs outputs;
};

// Gives each test an empty folder.
class FolderTest : public testing::Test {
 protected:
  FolderTest() { std::filesystem::create_directory(folder_); }
  ~FolderTest() override { std::filesystem::remove_all(folder_); }

  const std::filesystem::path folder_ = fmt::format("{}lodrt-{}", testing::TempDir(), getpid());
  const std::string path_ = folder_ / "model.lodrt";
};

}  // namespace lodrt
