#include "framework/runtime/state_store.h"

#include <fmt/format.h>

#include <mutex>

#include "framework/runtime/initializer.h"
#include "platform/error.h"

namespace lodrt {
namespace {

VarType TypeOf(const LoDTensor& tensor) { return {tensor.dtype(), tensor.shape(), tensor.depth()}; }

std::optional<VarType> HeldType(const StateStore::Entry& entry) {
  if (entry.spec) return entry.spec->type;
  if (const auto* tensor = std::get_if<LoDTensor>(&entry.value)) return TypeOf(*tensor);
  return std::nullopt;
}

void RefuseNames(const std::vector<std::string>& names, std::string_view problem) {
  if (names.empty()) return;
  Fail(ErrorKind::kKey,
       "The state dict {}: \"{}\". Pass strict=False to load the names that match.", problem,
       fmt::join(names, "\", \""));
}

}  // namespace

StateStore::StateStore(const Device& device, int64_t seed) : device_(device), seed_(seed) {
  const std::string name(kRandomStateName);
  entries_[name].spec = {name, {DType::kInt64, {2}}, StateSpec::Role::kRandom};
}

void StateStore::Declare(const std::vector<StateSpec>& specs) {
  const std::unique_lock lock(mutex_);
  std::vector<std::string> missing;
  for (const StateSpec& spec : specs) {
    const auto found = entries_.find(spec.name);
    if (found == entries_.end()) {
      if (expects_complete_ && spec.role == StateSpec::Role::kParameter)
        missing.push_back(spec.name);
    } else if (const auto held = HeldType(found->second); held && *held != spec.type) {
      Fail(ErrorKind::kValue,
           "The program's \"{}\" is a {}, but the executor holds a {} under that name. Give the "
           "layer its own name, or use another executor.",
           spec.name, spec.type.ToString(), held->ToString());
    }
  }
  RefuseNames(missing, "that was loaded lacks parameters of this program");
  for (const StateSpec& spec : specs) {
    Entry& entry = entries_[spec.name];
    if (!entry.spec) entry.spec = spec;
    if (spec.role == StateSpec::Role::kRandom) continue;
    has_met_program_ = true;
    expects_complete_ = false;
  }
}

const LoDTensor& StateStore::Initialised(Entry& entry) {
  if (entry.spec && std::holds_alternative<std::monostate>(entry.value)) {
    const bool random = entry.spec->role == StateSpec::Role::kRandom;
    entry.value =
        device_.FromHost(random ? RandomTensor(updates_) : InitialValue(*entry.spec, seed_));
  }
  return std::get<LoDTensor>(entry.value);
}

LoDTensor StateStore::RandomTensor(int64_t updates) const {
  LoDTensor tensor = LoDTensor::OnHost(DType::kInt64, {2}, kRowless);
  tensor.data<int64_t>()[0] = seed_;
  tensor.data<int64_t>()[1] = updates;
  return tensor;
}

std::vector<StateStore::Entry*> StateStore::Bind(const std::vector<StateSpec>& specs) {
  const std::unique_lock lock(mutex_);
  const auto device_lock = device_.BeginRun();
  std::vector<Entry*> bound;
  for (const StateSpec& spec : specs) {
    bound.push_back(&entries_.at(spec.name));
    Initialised(*bound.back());
  }
  return bound;
}

StateDict StateStore::Read(const std::vector<StateSpec>& specs) {
  Declare(specs);
  const std::unique_lock lock(mutex_);
  const auto device_lock = device_.BeginRun();
  StateDict values;
  for (const StateSpec& spec : specs) {
    values[spec.name] = Cpu().Own(device_.ToHost(Initialised(entries_.at(spec.name))));
  }
  return values;
}

StateDict StateStore::ReadAll() {
  const std::unique_lock lock(mutex_);
  const auto device_lock = device_.BeginRun();
  StateDict values;
  for (auto& [name, entry] : entries_) values[name] = Cpu().Own(device_.ToHost(Initialised(entry)));
  return values;
}

void StateStore::CheckNames(const StateDict& values) const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries_) {
    if (entry.spec && name != kRandomStateName && !values.contains(name)) names.push_back(name);
  }
  RefuseNames(names, "lacks what the executor holds");
  for (const auto& [name, value] : values) {
    if (!entries_.contains(name)) names.push_back(name);
  }
  RefuseNames(names, "has names that the executor's programs do not");
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the tensors are moved out.
void StateStore::Load(StateDict values, bool strict) {
  const std::unique_lock lock(mutex_);
  if (strict && has_met_program_) CheckNames(values);
  const auto device_lock = device_.BeginRun();
  int64_t seed = seed_;
  int64_t updates = updates_;
  for (auto& [name, value] : values) {
    const auto found = entries_.find(name);
    const bool declared = found != entries_.end() && found->second.spec;
    const VarType wanted = declared ? *HeldType(found->second) : TypeOf(value).WithDepth(kRowless);
    LODRT_REQUIRE(TypeOf(value) == wanted, "The state dict's \"{}\" is a {}, but must be a {}.",
                  name, TypeOf(value).ToString(), wanted.ToString());
    if (name == kRandomStateName) {
      seed = value.data<int64_t>()[0];
      updates = value.data<int64_t>()[1];
    }
    value = device_.Own(device_.FromHost(std::move(value)));
  }

  for (auto& [name, value] : values) {
    Entry& entry = entries_[name];
    entry.value = std::move(value);
    ++entry.version;
  }
  seed_ = seed;
  updates_ = updates;
  expects_complete_ = strict && !has_met_program_;
}

void StateStore::CountUpdate() {
  const auto updates = static_cast<int64_t>(static_cast<uint64_t>(updates_) + 1);
  Entry& entry = entries_.find(kRandomStateName)->second;
  if (std::holds_alternative<LoDTensor>(entry.value))
    entry.value = device_.FromHost(RandomTensor(updates));
  updates_ = updates;
  ++entry.version;
}

}  // namespace lodrt
