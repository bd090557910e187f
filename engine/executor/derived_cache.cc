#include "engine/executor/derived_cache.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "engine/executor/plan_run.h"

namespace lodrt {

// A state, a value that is derived from some, or the call of the operator that derives it.
struct DerivedCache::Entry {
  uint64_t number = 0;      // Stands for it in the recipes of others.
  uint64_t changed_at = 0;  // When the cache last saw a change in it, or in any of its sources.
  bool lasts = true;        // Whether all its sources have versions.

  std::optional<uint64_t> version;     // Of a state.
  std::shared_ptr<const Value> value;  // Of one that is derived, if it is kept and up to date.
};

namespace {

// Equal for operators that do the same to their inputs. Nothing for one that cannot be compared.
std::optional<std::string> Fingerprint(const Program& program, const Op& op) {
  const std::optional<std::string> body = op.fused ? op.fused->Fingerprint() : "";
  if (!body || op.loop || op.control) return std::nullopt;
  std::string text = fmt::format("{} {}", op.type(), *body);
  for (const Var var : op.outputs) text += fmt::format(" {}", program.Type(var).ToString());
  for (const auto& [name, attr] : op.attrs) {
    const std::string value = std::visit([](const auto& v) { return fmt::format("{}", v); }, attr);
    text += fmt::format(" {}={}:{}", name, value.size(), value);
  }
  return text;
}

}  // namespace

DerivedCache::Lease DerivedCache::Admit(const Plan& plan) {
  const Program& program = plan.program();
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });

  Lease lease;
  lease.groups_ = plan.derived().Groups();
  lease.entries_.resize(program.vars.size());
  for (const Var var : plan.derived_from())
    lease.entries_[var] = EntryFor("state " + program.Name(var));
  for (const auto& group : lease.groups_) {
    for (const Op* op : group) {
      std::string recipe =
          fmt::format("{} {} of", VariantOf(plan.settings()),
                      Fingerprint(program, *op).value_or(std::to_string(++clock_)));
      for (const Var var : op->inputs) recipe += fmt::format(" {}", lease.entries_[var]->number);
      const uint64_t call = lease.calls_.emplace_back(EntryFor(std::move(recipe)))->number;
      for (size_t i = 0; i < op->outputs.size(); ++i)
        lease.entries_[op->outputs[i]] = EntryFor(fmt::format("output {} of {}", i, call));
    }
  }
  return lease;
}

DerivedCache::Values DerivedCache::Provide(const Lease& lease, const PlanRun& run,
                                           const FindState& find_state, Frame& frame) {
  const Vars& vars = run.plan().derived_vars();
  if (vars.empty()) return {};
  const std::lock_guard lock(mutex_);
  NoteChanges(lease, run.plan(), find_state);

  std::optional<Frame> made;
  Values values;
  values.reserve(vars.size());
  for (const Var var : vars) {
    Entry& entry = *lease.entries_[var];
    if (!entry.value && !made) made = Derive(lease, run, find_state);
    values.push_back(entry.value ? entry.value : std::make_shared<const Value>(made->Get(var)));
    if (entry.lasts) entry.value = values.back();
    frame.Refer(var, *values.back());
  }
  return values;
}

std::shared_ptr<DerivedCache::Entry> DerivedCache::EntryFor(std::string recipe) {
  std::weak_ptr<Entry>& known = entries_[std::move(recipe)];
  if (auto entry = known.lock()) return entry;
  auto entry = std::make_shared<Entry>();
  entry->number = ++clock_;
  known = entry;
  return entry;
}

// Drops the values that are out of date, so that the new ones can take their memory.
void DerivedCache::NoteChanges(const Lease& lease, const Plan& plan, const FindState& find_state) {
  for (const Var var : plan.derived_from()) {
    Entry& entry = *lease.entries_[var];
    const std::optional<uint64_t> version = find_state(var).version;
    if (!version || version != entry.version) entry.changed_at = ++clock_;
    entry.version = version;
    entry.lasts = version.has_value();
  }
  for (const auto& group : lease.groups_) {
    for (const Op* op : group) {
      uint64_t changed_at = 0;
      bool lasts = true;
      for (const Var var : op->inputs) {
        changed_at = std::max(changed_at, lease.entries_[var]->changed_at);
        lasts = lasts && lease.entries_[var]->lasts;
      }
      for (const Var var : op->outputs) {
        Entry& entry = *lease.entries_[var];
        if (std::exchange(entry.changed_at, changed_at) != changed_at) entry.value.reset();
        entry.lasts = lasts;
      }
    }
  }
}

// Runs just the operators that the missing values need. They get a frame of their own, as they
// release their inputs, which the run may still need.
Frame DerivedCache::Derive(const Lease& lease, const PlanRun& run, const FindState& find_state) {
  const Plan& plan = run.plan();
  Frame frame(plan.program().vars.size());
  for (const Var var : plan.derived_from()) frame.Refer(var, find_state(var).value);

  std::vector<bool> missing(plan.program().vars.size());
  const auto need = [&](Var var) {
    const std::shared_ptr<const Value>& kept = lease.entries_[var]->value;
    if (kept) frame.Refer(var, *kept);
    missing[var] = !kept;
  };
  std::ranges::for_each(plan.derived_vars(), need);
  std::vector<bool> chosen(lease.groups_.size());
  for (size_t i = chosen.size(); i-- > 0;) {
    chosen[i] = std::ranges::any_of(lease.groups_[i], [&](const Op* op) {
      return std::ranges::any_of(op->outputs, [&](Var var) { return missing[var]; });
    });
    for (const Op* op : lease.groups_[i]) {
      if (chosen[i]) std::ranges::for_each(op->inputs, need);
    }
  }
  plan.derived().Run(run.context(), frame, &chosen);
  RaiseDeviceFault(plan.device());
  return frame;
}

}  // namespace lodrt
