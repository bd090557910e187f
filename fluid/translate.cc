#include "fluid/translate.h"

#include <deque>

#include "fluid/layout.h"
#include "framework/text.h"

namespace lodrt::fluid {
namespace {

constexpr int kMaxAttempts = 128;

void UntilSettled(const std::function<void()>& attempt) {
  for (int i = 0; i < kMaxAttempts; ++i) {
    try {
      return attempt();
    } catch (const Restart&) {
      continue;
    }
  }
  Fail(ErrorKind::kValue, "the types of its variables are still changing after {} passes.",
       kMaxAttempts);
}

void RefuseUnsupported(const ProgramDesc& source, const OpList& ops) {
  NameSet unsupported;
  for (const OpDesc* op : ops) {
    Walk(source, *op, [&](const OpDesc& each) {
      if (!AllRules().contains(each.type)) unsupported.insert(each.type);
    });
  }
  std::string list;
  for (const std::string& type : unsupported) list += (list.empty() ? "" : ", ") + Printable(type);
  LODRT_REQUIRE(unsupported.empty(), "it uses Fluid operators that are not supported: {}.", list);
}

Tensor Fetch(Translator& t, const std::string& name) {
  try {
    const Tensor x = t.Get(name);
    const bool is_id = x.type.is_tensor() && IsInteger(x.type.dtype) && x.type.shape == Shape{1};
    return t.for_model() && is_id && x.has_rows() ? t.Like(x, Shaped(t(x), {})) : x;
  } catch (const Error& error) {
    Fail(error.kind(), "the output {}: {}", Quote(name), error.what());
  }
}

Translation Translate(const ProgramDesc& source, const std::optional<Names>& feeds,
                      const Names& fetches, Use use, Program& target) {
  CheckBlocks(source);
  const OpList ops = Needed(source, fetches);
  RefuseUnsupported(source, ops);
  const Names inputs = feeds ? *feeds : ReadFirst(source, ops, fetches);

  Assumptions assumptions;
  const auto translate = [&](Program& program) {
    Translator t(program, source, assumptions, use);
    Translation result;
    for (const std::string& name : inputs) {
      const VarDesc* var = t.Declaration(name);
      const bool can_be_fed = var != nullptr && var->kind == kTensorKind && !var->persistable;
      LODRT_REQUIRE(can_be_fed || !feeds, "the input {} is not declared as one.", Quote(name));
      if (!can_be_fed) continue;
      t.Declare(*var);
      result.inputs.emplace_back(name, t.Peek(name));
    }
    t.CountReads(ops, fetches);
    for (const OpDesc* op : ops) t.Apply(*op);
    for (const std::string& name : fetches) result.outputs.push_back(Fetch(t, name));
    return result;
  };
  // Nothing can be taken back from `target`, so the assumptions settle on a scratch program.
  UntilSettled([&] {
    Program scratch;
    translate(scratch);
  });
  return translate(target);
}

}  // namespace

Translation TranslateModel(const ProgramDesc& source, const Names& feeds, const Names& fetches,
                           Program& target) {
  return Translate(source, feeds, fetches, Use::kModel, target);
}

Translation TranslateScript(const ProgramDesc& source, const Names& fetches, bool independent_feeds,
                            Program& target) {
  const Use use = independent_feeds ? Use::kScriptWithIndependentFeeds : Use::kScript;
  return Translate(source, std::nullopt, fetches, use, target);
}

struct TypeInference::State {
  using Step = std::variant<VarDesc, OpDesc>;

  void Take(const Step& step) const {
    if (const auto* var = std::get_if<VarDesc>(&step)) return translator->Declare(*var);
    translator->Apply(std::get<OpDesc>(step));
  }

  void Replay() {
    UntilSettled([&] {
      program = std::make_unique<Program>();
      translator = std::make_unique<Translator>(*program, no_blocks, assumptions, Use::kScript);
      for (const Step& step : steps) Take(step);
    });
  }

  const ProgramDesc no_blocks = {};
  std::deque<Step> steps;
  Assumptions assumptions;
  std::unique_ptr<Program> program;
  std::unique_ptr<Translator> translator;
};

TypeInference::TypeInference() : state_(std::make_unique<State>()) { state_->Replay(); }
TypeInference::~TypeInference() = default;

void TypeInference::Declare(VarDesc var) { Add(std::move(var)); }
void TypeInference::Append(OpDesc op) { Add(std::move(op)); }
Tensor TypeInference::Describe(const std::string& name) { return state_->translator->Peek(name); }

void TypeInference::Add(std::variant<VarDesc, OpDesc> step) {
  Assumptions before = state_->assumptions;
  try {
    try {
      state_->Take(state_->steps.emplace_back(std::move(step)));
    } catch (const Restart&) {
      state_->Replay();
    }
  } catch (const Error&) {
    state_->steps.pop_back();
    state_->assumptions = std::move(before);
    state_->Replay();
    throw;
  }
}

Names SupportedOperators() {
  Names types;
  for (const auto& [type, rule] : AllRules()) types.push_back(type);
  return types;
}

}  // namespace lodrt::fluid
