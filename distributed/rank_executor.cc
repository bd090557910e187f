#include "distributed/rank_executor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "distributed/data_parallel.h"
#include "distributed/ranks.h"
#include "framework/files/checksums.h"

namespace lodrt {
namespace {

// Equal for programs that compute the same, whatever their source lines and first weights.
std::string Fingerprint(const Graph& graph) {
  std::string text = fmt::format("{}", graph.results);
  const auto out = std::back_inserter(text);
  for (const InputSpec& input : graph.program.inputs) {
    fmt::format_to(out, "{} {}\n", input.name, input.type.ToString());
    if (input.symbols) fmt::format_to(out, "{}\n", fmt::join(input.symbols->symbols(), "\n"));
  }
  for (const StateSpec& state : graph.program.states)
    fmt::format_to(out, "{} {}\n", state.name, state.type.ToString());
  ForEachOp(graph.program.ops, [&](const Op& op) {
    fmt::format_to(out, "{} {}", op.type(), op.inputs);
    for (const auto& [name, attr] : op.attrs)
      std::visit([&](const auto& value) { fmt::format_to(out, " {}", value); }, attr);
  });
  return text;
}

}  // namespace

class RankExecutor::JointPlan final : public BoundPlan {
 public:
  JointPlan(std::unique_ptr<const Plan> plan, RankExecutor& executor, const std::string& checksum)
      : BoundPlan(std::move(plan)), executor_(executor), purpose_("run the plan " + checksum) {}

 private:
  // The news that a rank brings to the start of a run.
  static constexpr int64_t kHasSamples = 1;
  static constexpr int64_t kHasOwnState = 2;

  bool BeginBatch(bool has_samples) override {
    const int64_t changes = executor_.state_changes_;
    const int64_t mine = (has_samples ? kHasSamples : 0) | (changes != shared_ ? kHasOwnState : 0);
    int64_t news = 0;
    for (const int64_t theirs : Ranks::Get().RollCall(purpose_, mine)) news |= theirs;
    if ((news & kHasOwnState) != 0) ShareState();
    shared_ = changes;
    return (news & kHasSamples) != 0;
  }

  // So an update happens on all ranks, or on none.
  void EndBatch() override {
    Ranks::Get().RollCall("finish a run");
    Ranks::Get().Settle();
  }

  void ShareState() const {
    Ranks& ranks = Ranks::Get();
    std::vector<StateSpec> specs = plan().program().states;
    // Its seed also decides the first weights of later programs.
    specs.push_back(
        {std::string(kRandomStateName), {DType::kInt64, {2}}, StateSpec::Role::kRandom});
    StateDict values = executor_.state().Read(specs);
    ranks.RollCall("share the weights");
    for (const auto& [name, value] : values)
      ranks.host().Broadcast(std::span(value.data(), value.bytes()), 0);
    if (ranks.rank() != 0) executor_.state().Load(std::move(values), /*strict=*/false);
  }

  RankExecutor& executor_;
  const std::string purpose_;
  int64_t shared_ = -1;  // The executor's count of changes when the state was last shared.
};

bool RankExecutor::IsJoint(const BoundPlan& plan) {
  return dynamic_cast<const JointPlan*>(&plan) != nullptr;
}

std::shared_ptr<BoundPlan> RankExecutor::MakePlan(const Program& program, const Vars& fetches,
                                                  bool training, const Settings& settings) {
  std::string checksum;
  const auto rewrite = [&](Graph& graph) {
    if (!NeedsAllRanks(graph)) return;
    // The passes may change the order of the collectives, so all ranks must run them, or none.
    checksum = Checksum(fmt::format("{} {} {}", static_cast<int>(device().kind()),
                                    settings.optimize, Fingerprint(graph)));
    graph = MakeDataParallel(graph);
  };
  auto plan = std::make_unique<const Plan>(program, fetches, training, device(), settings, rewrite);
  if (checksum.empty()) return std::make_shared<BoundPlan>(std::move(plan));
  return std::make_shared<JointPlan>(std::move(plan), *this, checksum);
}

}  // namespace lodrt
