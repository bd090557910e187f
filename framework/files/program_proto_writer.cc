#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "framework/files/program_proto.h"
#include "framework/ir/limits.h"
#include "framework/text.h"
#include "platform/error.h"
#include "proto/program.pb.h"

namespace lodrt {
namespace {

// Released readers take +0 for "none", and -0 for a coefficient of 0.
double StoredDecay(std::optional<double> decay) {
  if (!decay) return 0;
  return *decay == 0 ? -0.0 : *decay;
}

proto::DType ToProto(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return proto::FLOAT32;
    case DType::kFloat64:
      return proto::FLOAT64;
    case DType::kInt32:
      return proto::INT32;
    case DType::kInt64:
      return proto::INT64;
    case DType::kBool:
      break;
  }
  return proto::BOOL;
}

// Reader and writer cast between our enums and the schema's, whose numbers can never change.
template <auto... kValues>
constexpr bool kCountsFromZero = [] {
  int expected = 0;
  return ((static_cast<int>(kValues) == expected++) && ...);
}();
static_assert(
    kCountsFromZero<DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64, DType::kBool>);
static_assert(kCountsFromZero<Initializer::Kind::kConstant, Initializer::Kind::kUniform,
                              Initializer::Kind::kNormal, Initializer::Kind::kValues>);
static_assert(kCountsFromZero<StateSpec::Role::kParameter, StateSpec::Role::kOptimizer,
                              StateSpec::Role::kRandom>);

void WriteAttribute(const std::string& name, const Attr& value, proto::Attribute* out) {
  out->set_name(name);
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    out->set_integer(*integer);
  } else if (const auto* real = std::get_if<double>(&value)) {
    out->set_real(*real);
  } else if (const auto* data = std::get_if<std::string>(&value)) {
    out->set_data(*data);
  } else {
    const auto& integers = std::get<std::vector<int64_t>>(value);
    out->mutable_integers()->mutable_values()->Add(integers.begin(), integers.end());
  }
}

void WriteInitializer(const Initializer& initializer, proto::Initializer* out) {
  out->set_kind(static_cast<proto::Initializer::Kind>(initializer.kind));
  out->set_first(initializer.first);
  out->set_second(initializer.second);
  if (initializer.values) out->set_values(*initializer.values);
}

class Writer {
 public:
  explicit Writer(const Program& program) : program_(program), numbers_(program.vars.size(), -1) {}

  std::string Write(const NamedOutputs& outputs) {
    message_.set_version(1);
    for (const InputSpec& input : program_.inputs) WriteInput(input, message_.add_inputs());
    for (const StateSpec& state : program_.states) WriteState(state, message_.add_states());
    for (const auto& op : program_.ops) WriteOperator(*op, message_.add_operators());
    CheckOutputs(program_, outputs);
    for (const NamedOutput& output : outputs) {
      proto::Output* out = message_.add_outputs();
      out->set_name(output.name);
      out->set_variable(Number(output.var));
      if (output.is_state) out->set_is_state(true);
      if (!output.timing) continue;
      out->mutable_timing()->set_stride(output.timing->stride);
      out->mutable_timing()->set_delay(output.timing->delay);
    }
    LODRT_REQUIRE(message_.ByteSizeLong() <= std::numeric_limits<int32_t>::max(),
                  "The program passes the limit of 2 GiB. Hold large arrays in parameters with an "
                  "initializer, and not in constants or starting values.");
    return message_.SerializeAsString();
  }

 private:
  void NeedVersion(uint32_t version) {
    message_.set_version(std::max(message_.version(), version));
  }

  uint32_t Number(Var var) const {
    LODRT_REQUIRE(numbers_[var] >= 0,
                  "The variable \"{}\" comes from a DynamicRNN block that is not finished. Leave "
                  "the block first.",
                  program_.Name(var));
    return numbers_[var];
  }

  // Equal lists are stored once, even if they are different objects.
  uint32_t VocabularyNumber(const VocabularyPtr& vocabulary) {
    const auto [entry, is_new] = vocabularies_.emplace(vocabulary, message_.vocabularies_size());
    if (is_new) {
      proto::Vocabulary* out = message_.add_vocabularies();
      for (const std::string& symbol : vocabulary->symbols()) out->add_symbols(symbol);
    }
    return entry->second;
  }

  void Define(Var var, proto::Variable* out) {
    const VarInfo& info = program_.vars[var];
    RequireUtf8(info.name, "The name");
    numbers_[var] = defined_++;
    out->set_name(info.name);
    if (info.symbols) out->set_vocabulary(VocabularyNumber(info.symbols));
    if (info.symbols && info.type.kind == VarKind::kArray) NeedVersion(2);
  }

  void WriteInput(const InputSpec& input, proto::Input* out) {
    Define(input.var, out->mutable_variable());
    out->set_dtype(ToProto(input.type.dtype));
    out->mutable_shape()->Add(input.type.shape.begin(), input.type.shape.end());
    out->set_lod_level(input.type.depth);
    RequireUtf8(input.source, "The feed key");
    out->set_source(input.source);
    if (input.symbols) out->set_vocabulary(VocabularyNumber(input.symbols));
    if (input.unknown) out->set_unknown(*input.unknown);
  }

  void WriteState(const StateSpec& state, proto::State* out) {
    Define(state.var, out->mutable_variable());
    out->set_dtype(ToProto(state.type.dtype));
    out->mutable_shape()->Add(state.type.shape.begin(), state.type.shape.end());
    out->set_role(static_cast<proto::State::Role>(state.role));
    WriteInitializer(state.initializer, out->mutable_initializer());
    out->set_trainable(state.trainable);
    out->set_need_clip(state.need_clip);
    out->set_learning_rate(state.learning_rate);
    out->set_l1_decay(StoredDecay(state.l1_decay));
    out->set_l2_decay(StoredDecay(state.l2_decay));
  }

  void WriteOperator(const Op& op, proto::Operator* out) {
    out->set_type(op.type());
    if (!op.origin.location.empty()) out->set_location(Printable(op.origin.location));
    if (op.origin.is_gradient) out->set_is_gradient(true);
    if (op.loop) {
      WriteLoop(*op.loop, out->mutable_loop());
      return;
    }
    if (op.control) {
      WriteControl(op, out->mutable_blocks());
      return;
    }
    for (const Var input : op.inputs) out->add_inputs(Number(input));
    for (const Var output : op.outputs) Define(output, out->add_outputs());
    for (const auto& [name, value] : op.attrs) WriteAttribute(name, value, out->add_attributes());
  }

  void WriteControl(const Op& op, proto::Control* out) {
    const Control& control = *op.control;
    out->set_predicate(Number(control.predicate));
    const bool per_sample = program_.Type(control.predicate).has_rows();
    for (const Var var : control.initial) {
      out->add_initial(Number(var));
      if (per_sample && program_.Type(var).kind == VarKind::kArray) NeedVersion(2);
    }
    if (control.is_while()) out->set_max_iterations(control.max_iterations);
    for (const Control::Block& block : control.blocks) {
      proto::Control::Block* written = out->add_blocks();
      for (const Var var : block.arguments) Define(var, written->add_arguments());
      for (const auto& inner : block.ops) WriteOperator(*inner, written->add_operators());
      for (const Var var : block.results) written->add_results(Number(var));
    }
    for (const Var var : op.outputs) Define(var, out->add_outputs());
  }

  void WriteArgument(const Loop::Binding& binding, proto::Loop::Argument* out) {
    out->set_outer(Number(binding.outer));
    Define(binding.inner, out->mutable_inner());
  }

  void WriteLoop(const Loop& loop, proto::Loop* out) {
    out->set_table(Number(loop.table));
    out->set_reverse(loop.reverse);
    for (const auto& binding : loop.step_inputs) WriteArgument(binding, out->add_step_inputs());
    for (const auto& binding : loop.static_inputs) WriteArgument(binding, out->add_static_inputs());
    for (const Loop::Memory& memory : loop.memories) {
      proto::Loop::Memory* written = out->add_memories();
      written->set_initial(Number(memory.initial));
      Define(memory.inner, written->mutable_inner());
    }
    for (const auto& op : loop.ops) WriteOperator(*op, out->add_operators());
    for (int i = 0; i < out->memories_size(); ++i) {
      out->mutable_memories(i)->set_update(Number(loop.memories[i].update));
      Define(loop.memories[i].final, out->mutable_memories(i)->mutable_final());
    }
    for (const Loop::Binding& binding : loop.stacked) {
      proto::Loop::Stacked* written = out->add_stacked();
      written->set_inner(Number(binding.inner));
      Define(binding.outer, written->mutable_outer());
    }
    for (const Loop::Sum& sum : loop.sums) {
      proto::Loop::Sum* written = out->add_sums();
      written->set_inner(Number(sum.inner));
      if (sum.like != kNoVar) written->set_like(Number(sum.like));
      Define(sum.outer, written->mutable_outer());
    }
  }

  struct BySymbols {
    bool operator()(const VocabularyPtr& a, const VocabularyPtr& b) const {
      return a != b && a->symbols() < b->symbols();
    }
  };

  const Program& program_;
  std::vector<int32_t> numbers_;  // For each variable, or -1 while it is not defined.
  int32_t defined_ = 0;
  std::map<VocabularyPtr, uint32_t, BySymbols> vocabularies_;
  proto::Program message_;
};

void CheckState(const Program& program, const std::string& key, Var next) {
  const InputSpec* state = nullptr;
  for (const InputSpec& input : program.inputs) {
    if (input.source != key) continue;
    LODRT_REQUIRE(state == nullptr,
                  "The inputs {} and {} both read the feed key {}, but a state needs a key of its "
                  "own. Give it another `source`.",
                  Quote(state->name), Quote(input.name), Quote(key));
    state = &input;
  }
  LODRT_REQUIRE(state != nullptr,
                "No output depends on the state {}. Start the recurrence from it, as in "
                "layer(x, state) or rnn.memory(init=state).",
                Quote(key));
  const VarInfo& info = program.vars[next];
  LODRT_REQUIRE(info.type == state->type,
                "The state {} is {}, but its next value {} is {}. Pair it with a value of its own "
                "type, such as the final state of the recurrence.",
                Quote(key), state->type.ToString(), Quote(info.name), info.type.ToString());
  LODRT_REQUIRE(
      !info.symbols || !state->symbols || info.symbols->symbols() == state->symbols->symbols(),
      "The state {} and its next value {} have different symbols. Give both the same list.",
      Quote(key), Quote(info.name));
}

}  // namespace

void CheckOutputs(const Program& program, const NamedOutputs& outputs) {
  CheckLimit(outputs.size(), kMaxListed, "The model", "outputs");
  std::set<std::string_view> names;
  for (const auto& [name, var, is_state, timing] : outputs) {
    RequireUtf8(name, "The output name");
    LODRT_REQUIRE(names.insert(name).second, "Two outputs have the name {}.{}", Quote(name),
                  is_state ? " A state comes back under its feed key, so rename the other." : "");
    LODRT_REQUIRE(var >= 0 && var < std::ssize(program.vars),
                  "The output {} is not a variable of this program.", Quote(name));
    LODRT_REQUIRE(program.vars[var].block == kRootBlock,
                  "The output {} exists only inside a DynamicRNN block. Pass it to output(), and "
                  "use what the DynamicRNN returns.",
                  Quote(name));
    LODRT_REQUIRE(
        !timing || (timing->stride > 0 && std::isfinite(timing->stride) && timing->delay >= 0),
        "The output {} has a stride or a delay that is out of range.", Quote(name));
    if (is_state) CheckState(program, name, var);
  }
}

std::string SerializeProgram(const Program& program, const NamedOutputs& outputs) {
  return Writer(program).Write(outputs);
}

}  // namespace lodrt
