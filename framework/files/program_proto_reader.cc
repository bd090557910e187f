#include <cmath>
#include <limits>

#include "framework/files/capped_arena.h"
#include "framework/files/program_proto.h"
#include "framework/ir/control_builder.h"
#include "framework/ir/limits.h"
#include "framework/ir/loop_builder.h"
#include "framework/text.h"
#include "platform/error.h"
#include "proto/program.pb.h"

namespace lodrt {
namespace {

constexpr std::string_view kLoopType = "dynamic_rnn";

// Every message passes through here before it is used: to skip a field from a later release could
// change results silently. An enum value that we lack is kept as an unknown field too.
template <typename Message>
const Message& Known(const Message& message) {
  LODRT_REQUIRE(message.unknown_fields().empty(),
                "A {} has a field or value that this release does not know. If a newer lodrt wrote "
                "it, upgrade.",
                message.GetTypeName());
  return message;
}

const std::string& Text(const std::string& text) {
  CheckLimit(text.size(), kMaxNameBytes, "A name", "bytes");
  RequireUtf8(text, "The name");
  return text;
}

DType FromProto(proto::DType dtype) {
  switch (dtype) {
    case proto::FLOAT32:
      return DType::kFloat32;
    case proto::FLOAT64:
      return DType::kFloat64;
    case proto::INT32:
      return DType::kInt32;
    case proto::INT64:
      return DType::kInt64;
    case proto::BOOL:
      break;
  }
  return DType::kBool;
}

template <typename Message>
VarType ReadType(const Message& message, int depth) {
  return {FromProto(message.dtype()), Shape(message.shape().begin(), message.shape().end()), depth};
}

// Files spell "none" as +0, and a coefficient of 0 as -0.
std::optional<double> ReadDecay(double stored) {
  if (stored != 0) return stored;
  return std::signbit(stored) ? std::optional(0.0) : std::nullopt;
}

Initializer ReadInitializer(const proto::Initializer& in) {
  return {static_cast<Initializer::Kind>(in.kind()), in.first(), in.second(),
          in.has_values() ? std::make_shared<const std::string>(in.values()) : nullptr};
}

Attr ReadAttribute(const proto::Attribute& in) {
  switch (in.value_case()) {
    case proto::Attribute::kInteger:
      return in.integer();
    case proto::Attribute::kReal:
      return in.real();
    case proto::Attribute::kData:
      return in.data();
    case proto::Attribute::kIntegers: {
      const auto& values = Known(in.integers()).values();
      return std::vector<int64_t>(values.begin(), values.end());
    }
    case proto::Attribute::VALUE_NOT_SET:
      break;
  }
  Fail(ErrorKind::kValue, "The attribute {} has no value.", Quote(in.name()));
}

class Reader {
 public:
  explicit Reader(Program& program) : program_(program), root_(program, Builder::Mode::kFile) {}

  NamedOutputs Read(const proto::Program& in) {
    for (const auto& vocabulary : in.vocabularies()) {
      const auto& symbols = Known(vocabulary).symbols();
      vocabularies_.push_back(std::make_shared<const Vocabulary>(
          std::vector<std::string>(symbols.begin(), symbols.end())));
    }
    for (const auto& input : in.inputs()) ReadInput(Known(input));
    for (const auto& state : in.states()) ReadState(Known(state));
    for (const auto& op : in.operators()) ReadOperator(root_, Known(op));
    NamedOutputs outputs;
    for (const auto& out : in.outputs()) {
      outputs.push_back({Known(out).name(), Find(out.variable()), out.is_state()});
      if (out.has_timing())
        outputs.back().timing = {Known(out.timing()).stride(), out.timing().delay()};
    }
    CheckOutputs(program_, outputs);
    return outputs;
  }

 private:
  Var Find(uint32_t number) const {
    LODRT_REQUIRE(number < vars_.size(), "Variable {} is read before it is defined.", number);
    return vars_[number];
  }

  Vars FindAll(const google::protobuf::RepeatedField<uint32_t>& numbers) const {
    Vars vars;
    for (const uint32_t number : numbers) vars.push_back(Find(number));
    return vars;
  }

  VocabularyPtr FindVocabulary(uint32_t number) const {
    LODRT_REQUIRE(number < vocabularies_.size(), "There is no vocabulary {}.", number);
    return vocabularies_[number];
  }

  void Define(Var var, const proto::Variable& in) {
    // A builder hands back an earlier variable when it is asked for the same thing twice.
    is_defined_.resize(program_.vars.size());
    LODRT_REQUIRE(!is_defined_[var], "The variable {} is a second name for \"{}\".",
                  Quote(in.name()), program_.Name(var));
    is_defined_[var] = true;
    vars_.push_back(var);
    root_.editor().Rename(var, Text(Known(in).name()));
    if (in.has_vocabulary()) root_.SetSymbols(var, FindVocabulary(in.vocabulary()));
  }

  void DefineAll(const std::string& type, const Vars& vars,
                 const google::protobuf::RepeatedPtrField<proto::Variable>& in) {
    LODRT_REQUIRE(std::ssize(vars) == in.size(), "{} has {} outputs, but {} are listed.", type,
                  vars.size(), in.size());
    for (int i = 0; i < in.size(); ++i) Define(vars[i], in[i]);
  }

  void ReadInput(const proto::Input& in) {
    LODRT_REQUIRE(in.lod_level() <= kMaxLoDDepth,
                  "An input has {} LoD levels, and the limit is {}.", in.lod_level(), kMaxLoDDepth);
    InputSpec spec{Text(in.variable().name()), ReadType(in, static_cast<int>(in.lod_level())),
                   Text(in.source())};
    if (in.has_vocabulary()) spec.symbols = FindVocabulary(in.vocabulary());
    if (in.has_unknown()) spec.unknown = in.unknown();
    Define(root_.AddInput(std::move(spec)), in.variable());
  }

  void ReadState(const proto::State& in) {
    const Var var = root_.AddState({.name = Text(in.variable().name()),
                                    .type = ReadType(in, kRowless),
                                    .role = static_cast<StateSpec::Role>(in.role()),
                                    .initializer = ReadInitializer(Known(in.initializer())),
                                    .trainable = in.trainable(),
                                    .need_clip = in.need_clip(),
                                    .learning_rate = in.learning_rate(),
                                    .l1_decay = ReadDecay(in.l1_decay()),
                                    .l2_decay = ReadDecay(in.l2_decay())});
    Define(var, in.variable());
  }

  void ReadOperator(Builder& builder, const proto::Operator& in) {
    builder.origin() = {Printable(in.location()), in.is_gradient()};
    LODRT_REQUIRE(in.has_loop() == (in.type() == kLoopType), "The operator {} {} a step block.",
                  Quote(in.type()), in.has_loop() ? "cannot have" : "needs");
    if (in.has_loop() || in.has_blocks()) {
      LODRT_REQUIRE(in.inputs().empty() && in.outputs().empty() && in.attributes().empty(),
                    "A {} has operands outside its step block.", in.type());
      in.has_loop() ? ReadLoop(builder, Known(in.loop()))
                    : ReadControl(builder, in.type(), Known(in.blocks()));
      return;
    }
    Attrs attrs;
    for (const auto& attribute : in.attributes()) {
      const bool is_new = attrs.emplace(attribute.name(), ReadAttribute(Known(attribute))).second;
      LODRT_REQUIRE(is_new, "The attribute {} is given twice.", Quote(attribute.name()));
    }
    DefineAll(in.type(), builder.EmitAll(in.type(), FindAll(in.inputs()), std::move(attrs)),
              in.outputs());
  }

  void ReadControl(Builder& parent, const std::string& type, const proto::Control& in) {
    const bool is_cond = type == "cond" && in.initial().empty() && !in.has_max_iterations();
    LODRT_REQUIRE(is_cond || type == "while", "The operator {} cannot have these blocks.",
                  Quote(type));
    const Var predicate = Find(in.predicate());
    ControlBuilder control =
        is_cond ? ControlBuilder(parent, predicate)
                : ControlBuilder(parent, predicate, FindAll(in.initial()), in.max_iterations());
    for (const auto& block : in.blocks()) {
      DefineAll(type, control.arguments(), Known(block).arguments());
      for (const auto& op : block.operators()) ReadOperator(control.block(), Known(op));
      control.Yield(FindAll(block.results()));
    }
    DefineAll(type, control.Finish(), in.outputs());
  }

  // A file does not say whose gradient a loop is. It is that of the loop whose saved values it
  // reads, and those come after the gradients among its step inputs.
  const Loop* FindForward(const proto::Loop& gradient) const {
    for (int i = gradient.step_inputs_size(); i-- > 0;) {
      const Op* op = program_.vars[Find(gradient.step_inputs(i).outer())].producer;
      if (op != nullptr && op->loop && op->loop->table == Find(gradient.table()) &&
          op->loop->reverse != gradient.reverse())
        return op->loop.get();
    }
    return nullptr;
  }

  void ReadLoop(Builder& parent, const proto::Loop& in) {
    LoopBuilder step(parent, 0, in.reverse());
    step.UseTable(Find(in.table()));
    for (const auto& argument : in.step_inputs()) {
      Define(step.StepInput(Find(Known(argument).outer())), argument.inner());
    }
    if (const Loop* forward = step.origin().is_gradient ? FindForward(in) : nullptr)
      step.SetGradientOf(*forward);
    for (const auto& argument : in.static_inputs()) {
      Define(step.StaticInput(Find(Known(argument).outer())), argument.inner());
    }
    Vars memories;
    for (const auto& memory : in.memories()) {
      memories.push_back(step.Memory(Find(Known(memory).initial())));
      Define(memories.back(), memory.inner());
    }
    for (const auto& op : in.operators()) ReadOperator(step, Known(op));

    // The outputs get their numbers last, so that nothing in the loop can read them.
    std::vector<std::pair<Var, const proto::Variable*>> outputs;
    for (int i = 0; i < in.memories_size(); ++i) {
      step.UpdateMemory(memories[i], Find(in.memories(i).update()));
      outputs.emplace_back(step.Final(memories[i]), &in.memories(i).final());
    }
    for (const auto& stacked : in.stacked()) {
      outputs.emplace_back(step.Stack(Find(Known(stacked).inner())), &stacked.outer());
    }
    for (const auto& sum : in.sums()) {
      const Var like = Known(sum).has_like() ? Find(sum.like()) : kNoVar;
      outputs.emplace_back(step.Sum(Find(sum.inner()), like), &sum.outer());
    }
    step.Finish();
    for (const auto& [var, variable] : outputs) Define(var, *variable);
  }

  Program& program_;
  Builder root_;
  Vars vars_;  // By their numbers in the message.
  std::vector<bool> is_defined_;
  std::vector<VocabularyPtr> vocabularies_;
};

}  // namespace

ParsedProgram ParseProgram(std::string_view bytes) {
  google::protobuf::Arena arena(CappedArena());
  auto& message = *google::protobuf::Arena::CreateMessage<proto::Program>(&arena);
  LODRT_REQUIRE(bytes.size() <= std::numeric_limits<int32_t>::max() &&
                    message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
                    message.version() > 0,
                "The bytes are not a lodrt program, or are damaged or cut short.");
  LODRT_REQUIRE(
      message.version() <= kProgramVersion,
      "The program has version {}, and this release reads up to version {}. Upgrade lodrt.",
      message.version(), kProgramVersion);
  try {
    ParsedProgram parsed;
    parsed.outputs = Reader(parsed.program).Read(Known(message));
    return parsed;
  } catch (const Error& error) {
    // The message may quote any bytes of the file.
    Fail(ErrorKind::kValue, "The program is not valid: {}", Printable(error.what()));
  }
}

}  // namespace lodrt
