#include "framework/files/program_proto.h"

#include "framework/autodiff/autodiff.h"
#include "tests/framework/tagger.h"

namespace lodrt {
namespace {

TEST(ProgramProto, KeepsATrainingProgramAndItsBytes) {
  Tagger tagger;
  Gradients(tagger.builder, tagger.scores, {tagger.table, tagger.program->declared.at("mix")});
  const std::string bytes = SerializeProgram(*tagger.program, tagger.outputs);
  const ParsedProgram parsed = ParseProgram(bytes);

  EXPECT_EQ(parsed.program.ToString(), tagger.program->ToString());
  EXPECT_EQ(SerializeProgram(parsed.program, parsed.outputs), bytes);
  EXPECT_EQ(parsed.program.inputs[0].unknown, "<unk>");
  EXPECT_EQ(parsed.program.ops.front()->origin.location, "/home/ada/tagger.py:7");
  EXPECT_TRUE(parsed.program.ops.back()->origin.is_gradient);
  EXPECT_EQ(parsed.outputs[0].name, "tags");
  EXPECT_EQ(parsed.program.vars[parsed.outputs[0].var].symbols->Find("NOUN"), 1);
}

TEST(ProgramProto, TellsADecayOfZeroFromNone) {
  Program program;
  Builder(program).AddState({.name = "w", .type = {}, .l2_decay = 0});
  const StateSpec spec = ParseProgram(SerializeProgram(program)).program.states.at(0);
  EXPECT_EQ(spec.l1_decay, std::nullopt);
  EXPECT_EQ(spec.l2_decay, 0.0);
}

TEST(ProgramProto, KeepsStartingValuesAndOptimizerSettings) {
  Program program;
  const auto values = std::make_shared<const std::string>("\x01\x00\xff\x7f", 4);
  Builder(program).AddState({"w",
                             {DType::kInt32, {1}},
                             StateSpec::Role::kOptimizer,
                             {Initializer::Kind::kValues, 0, 0, values},
                             false,
                             false,
                             2,
                             3,
                             4});
  const StateSpec spec = ParseProgram(SerializeProgram(program)).program.states.at(0);
  EXPECT_EQ(*spec.initializer.values, *values);
  EXPECT_EQ(spec.role, StateSpec::Role::kOptimizer);
  EXPECT_FALSE(spec.trainable || spec.need_clip);
  EXPECT_TRUE(spec.learning_rate == 2 && spec.l1_decay == 3 && spec.l2_decay == 4);
}

TEST(ProgramProto, LeavesOutAnAbandonedLoop) {
  Tagger tagger;
  const std::string before = SerializeProgram(*tagger.program);
  const Var abandoned = LoopBuilder(tagger.builder, 0, false).Memory(tagger.outputs[1].var);
  EXPECT_EQ(SerializeProgram(*tagger.program), before);
  EXPECT_TRUE(FailsWith(
      [&] {
        SerializeProgram(*tagger.program, {{"h", abandoned}});
      },
      "only inside a DynamicRNN block"));
}

TEST(ProgramProto, StoresEqualVocabulariesOnce) {
  Program program;
  for (const char* name : {"a", "b"}) {
    Builder(program).AddInput({name, {DType::kInt64, {}, 0}, "", Symbols({"needle"})});
  }
  const std::string bytes = SerializeProgram(program);
  EXPECT_EQ(bytes.find("needle"), bytes.rfind("needle"));
  EXPECT_EQ(ParseProgram(bytes).program.inputs[1].symbols->Find("needle"), 0);
}

TEST(ProgramProto, NamesWhatItCannotRead) {
  const Tagger tagger;
  const std::string bytes = SerializeProgram(*tagger.program);
  const auto replaced = [&](std::string_view old, std::string_view with) {
    return std::string(bytes).replace(bytes.find(old), old.size(), with);
  };
  const std::pair<std::string, const char*> cases[] = {
      {"", "not a lodrt program"},
      {bytes.substr(0, bytes.size() - 1), "cut short"},
      {bytes + "\x08\x03", "version 3"},
      {bytes + "\x78\x01", "does not know"},                // Field 15.
      {bytes + "\x1a\x02\x10\x63", "does not know"},        // An input of dtype 99.
      {bytes + "\x32\x02\x10\x63", "Variable 99 is read"},  // An output.
      {replaced("tanh", "tanx"), "tanx"},
      {replaced("table", "tabl\xff"), "not valid UTF-8"},
      {replaced("NOUN", "NOU\xff"), "not valid UTF-8"},
  };
  for (const auto& bad : cases) {
    EXPECT_TRUE(FailsWith([&] { ParseProgram(bad.first); }, bad.second)) << bad.second;
  }
}

TEST(ProgramProto, AnyChangedBitGivesAnErrorOrAValidProgram) {
  Tagger tagger;
  Gradients(tagger.builder, tagger.scores, {tagger.table, tagger.program->declared.at("mix")});
  const std::string bytes = SerializeProgram(*tagger.program, tagger.outputs);
  int refused = 0;
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    std::string changed = bytes;
    changed[bit / 8] = static_cast<char>(changed[bit / 8] ^ (1 << bit % 8));
    ParsedProgram parsed;
    try {
      parsed = ParseProgram(changed);
    } catch (const Error&) {
      ++refused;
      continue;
    }
    const std::string again = SerializeProgram(parsed.program);
    EXPECT_EQ(SerializeProgram(ParseProgram(again).program), again) << "bit " << bit;
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace lodrt
