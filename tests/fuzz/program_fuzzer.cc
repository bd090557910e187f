// An input is a serialized program. One that the validator accepts is run, with and without the
// passes, on feeds and weights that are drawn for it.

#include <array>

#include "engine/executor/executor.h"
#include "framework/autodiff/autodiff.h"
#include "framework/files/servable.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/prune.h"
#include "platform/error.h"
#include "platform/flags.h"
#include "tests/fuzz/message_mutator.h"

namespace lodrt::fuzz {
namespace {

constexpr int kTriesForAnOperator = 40;

Attr DrawAttr(AttrKind kind, Random& random) {
  constexpr std::array kWords = {"float32", "float64", "int32", "int64", "bool",  "sum",
                                 "mean",    "sqrt",    "max",   "min",   "first", "last"};
  if (kind == AttrKind::kInt) return random.OneIn(2) ? random.Below(2) : random.Integer();
  if (kind == AttrKind::kFloat) return random.Real();
  if (kind == AttrKind::kString) return std::string(random.Among(kWords));
  std::vector<int64_t> list(random.Below(4));
  for (int64_t& value : list) value = random.OneIn(2) ? random.Below(3) : random.Integer();
  return list;
}

Vars RootVars(const Program& program) {
  Vars vars;
  for (Var var = 0; var < std::ssize(program.vars); ++var) {
    if (program.vars[var].block == kRootBlock) vars.push_back(var);
  }
  return vars;
}

// Variables of many types, so that most operators find operands that they accept.
void AddOperands(Builder& builder, Random& random) {
  for (int i = 0; i < 8; ++i) {
    const std::string name = fmt::format("operand{}", builder.program().vars.size());
    VarType type{
        random.Among(std::array{DType::kFloat32, DType::kFloat32, DType::kFloat32, DType::kFloat64,
                                DType::kInt32, DType::kInt64, DType::kInt64, DType::kBool}),
        Shape(random.Below(3)), static_cast<int>(random.Below(4)) - 1};
    for (int64_t& size : type.shape) size = random.Among(std::array{0, 1, 2, 3, 3, 3, 3, 17});
    type.has_rows() ? builder.AddInput({name, type}) : builder.AddState({name, type});
  }
}

// The fixtures lack many operators, such as those of gradients, and a change of one field seldom
// makes another. So this tries operands and attributes until the validator accepts some.
Vars AddOperator(Builder& builder, Random& random) {
  AddOperands(builder, random);
  const OpDef& def = std::next(AllOps().begin(), random.Below(AllOps().size()))->second;
  const Vars vars = RootVars(builder.program());
  Vars outputs;
  for (int i = 0; i < kTriesForAnOperator && outputs.empty() && !def.internal; ++i) {
    Vars inputs(def.inputs.size());
    const auto last_is = [&](unsigned bit) {
      return !inputs.empty() && (def.inputs[inputs.size() - 1].accepts & bit) != 0;
    };
    while (last_is(kOptional) && random.OneIn(2)) inputs.pop_back();
    if (last_is(kRepeated) && random.OneIn(2)) inputs.emplace_back();
    for (size_t j = 0; j < inputs.size(); ++j)
      inputs[j] = j > 0 && random.OneIn(4) ? inputs[0] : random.Among(vars);
    Attrs attrs;
    for (const auto& [name, kind] : def.attrs) attrs[name] = DrawAttr(kind, random);
    Attempt([&] { outputs = builder.EmitAll(def.type, inputs, attrs); });
  }
  return outputs;
}

Vars AddGradients(Builder& builder, Var y) {
  Vars xs;
  const auto add = [&](const auto& specs) {
    for (const auto& spec : specs) {
      if (IsFloat(spec.type.dtype)) xs.push_back(spec.var);
    }
  };
  add(builder.program().inputs);
  add(builder.program().states);
  return Gradients(builder, y, xs, {});
}

// The program with an operator or a gradient more, and with only what that needs.
void Extend(std::string& bytes, Random& random) {
  ParsedProgram parsed = ParseProgram(bytes);
  Builder builder(parsed.program);
  const Vars results = parsed.outputs.empty() || !random.OneIn(4)
                           ? AddOperator(builder, random)
                           : AddGradients(builder, random.Among(parsed.outputs).var);
  LODRT_REQUIRE(!results.empty(), "Nothing was added.");
  const Graph graph = Prune(parsed.program, results, /*training=*/true);
  NamedOutputs outputs;
  for (const Var var : graph.results) outputs.push_back({std::to_string(outputs.size()), var});
  bytes = SerializeProgram(graph.program, outputs);
}

void Run(const std::shared_ptr<const Program>& program, const Vars& fetches, Random& random) {
  Executor executor("cpu", /*seed=*/0);
  const auto bound = executor.Prepare(program, fetches, /*training=*/random.OneIn(2));
  StateDict weights;
  for (const StateSpec& spec : program->states) {
    if (!random.OneIn(8)) weights[spec.name] = DrawWeight(spec.type, random);
  }
  executor.state().Declare(program->states);
  executor.state().Load(std::move(weights), /*strict=*/false);
  for (int i = 0; i < 2; ++i)
    Attempt([&] { executor.Run(*bound, DrawFeeds(bound->inputs(), random)); });
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  static MessageMutator mutator("lodrt.proto.Program");
  Random random(seed);
  if (random.OneIn(32)) return LLVMFuzzerMutate(data, size, max_size);
  std::string bytes(AsText(data, size));
  if (!random.OneIn(3) || !Attempt([&] { Extend(bytes, random); }))
    bytes = mutator.Mutate(bytes, random);
  return Store(bytes, data, size, max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ParsedProgram parsed;
  if (!Attempt([&] { parsed = ParseProgram(AsText(data, size)); })) return 0;
  Attempt([&] { CheckServable(parsed.program, parsed.outputs); });
  const auto program = std::make_shared<const Program>(std::move(parsed.program));
  Vars fetches;
  for (const NamedOutput& output : parsed.outputs) fetches.push_back(output.var);
  Random random(AsText(data, size));
  for (const char* optimize : {"false", "true"}) {
    SetFlags({{"optimize", optimize}, {"cpu_deterministic", random.OneIn(4) ? "true" : "false"}});
    Attempt([&] { Run(program, fetches, random); });
  }
  return 0;
}

}  // namespace lodrt::fuzz
