#include "framework/runtime/state_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <shared_mutex>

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

using SharedLock = std::shared_ptr<std::shared_lock<FairSharedMutex>>;

SharedLock LockShared(FairSharedMutex& mutex) {
  return std::make_shared<SharedLock::element_type>(mutex);
}

// A stream that holds `lock`.
TensorStream Lent(const Device& device, const StateStore::Entry& entry, const SharedLock& lock) {
  TensorStream stream = StreamOf(device, std::get<LoDTensor>(entry.value));
  stream.content = [lock, content = std::move(stream.content)](const PieceSink& sink) {
    content(sink);
  };
  return stream;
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
    try {
      entry.value =
          device_.FromHost(random ? RandomTensor(updates_) : InitialValue(*entry.spec, seed_));
    } catch (const Error& error) {
      FailToHold(entry.spec->name, error);
    }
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

TensorStreams StateStore::Lend(const std::vector<StateSpec>& specs) {
  Declare(specs);
  const std::vector<Entry*> entries = Bind(specs);
  const SharedLock lock = LockShared(mutex_);
  TensorStreams streams;
  for (size_t i = 0; i < specs.size(); ++i)
    streams[specs[i].name] = Lent(device_, *entries[i], lock);
  return streams;
}

TensorStreams StateStore::LendAll() {
  const auto is_initialised = [](const auto& entry) {
    return std::holds_alternative<LoDTensor>(entry.second.value);
  };
  // Between the two locks, another thread may declare more.
  for (;;) {
    if (const SharedLock lock = LockShared(mutex_); std::ranges::all_of(entries_, is_initialised)) {
      TensorStreams streams;
      for (const auto& [name, entry] : entries_) streams[name] = Lent(device_, entry, lock);
      return streams;
    }
    const std::unique_lock lock(mutex_);
    const auto device_lock = device_.BeginRun();
    for (auto& [name, entry] : entries_) Initialised(entry);
  }
}

void StateStore::CheckNames(const Types& types) const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries_) {
    if (entry.spec && name != kRandomStateName && !types.contains(name)) names.push_back(name);
  }
  RefuseNames(names, "lacks what the executor holds");
  for (const auto& [name, type] : types) {
    if (!entries_.contains(name)) names.push_back(name);
  }
  RefuseNames(names, "has names that the executor's programs do not");
}

void StateStore::CheckLoad(const Types& types, bool strict) const {
  if (strict && has_met_program_) CheckNames(types);
  for (const auto& [name, type] : types) {
    const auto found = entries_.find(name);
    const bool declared = found != entries_.end() && found->second.spec;
    const VarType wanted = declared ? *HeldType(found->second) : type.WithDepth(kRowless);
    LODRT_REQUIRE(type == wanted, "The state dict's \"{}\" is a {}, but must be a {}.", name,
                  type.ToString(), wanted.ToString());
  }
}

void StateStore::Adopt(StateDict& on_device, bool strict) {
  if (const auto random = on_device.find(std::string(kRandomStateName));
      random != on_device.end()) {
    const LoDTensor on_host = device_.ToHost(random->second);
    seed_ = on_host.data<int64_t>()[0];
    updates_ = on_host.data<int64_t>()[1];
  }
  for (auto& [name, value] : on_device) {
    Entry& entry = entries_[name];
    entry.value = std::move(value);
    ++entry.version;
  }
  expects_complete_ = strict && !has_met_program_;
}

void StateStore::Load(StateDict values, bool strict) {
  Types types;
  for (const auto& [name, value] : values) types[name] = TypeOf(value);
  const std::unique_lock lock(mutex_);
  CheckLoad(types, strict);
  const auto device_lock = device_.BeginRun();
  for (auto& [name, value] : values) {
    try {
      value = device_.Own(device_.FromHost(std::move(value)));
    } catch (const Error& error) {
      FailToHold(name, error);
    }
  }
  Adopt(values, strict);
}

void StateStore::LoadInPlace(const TensorStreams& values, bool strict) {
  Types types;
  for (const auto& [name, value] : values) types[name] = {value.dtype, value.shape};
  const std::unique_lock lock(mutex_);
  CheckLoad(types, strict);
  const auto device_lock = device_.BeginRun();

  StateDict loaded;
  std::vector<std::string> reused;
  for (const auto& [name, value] : values) {
    const auto found = entries_.find(name);
    const auto* held =
        found == entries_.end() ? nullptr : std::get_if<LoDTensor>(&found->second.value);
    if (held != nullptr && TypeOf(*held) == types.at(name) && held->buffer().use_count() == 1) {
      value.content([](std::string_view /*piece*/) {});  // A damaged file throws here.
      loaded[name] = *held;
      reused.push_back(name);
    } else {
      loaded[name] = Collect(device_, name, value);
    }
  }
  try {
    for (const std::string& name : reused) {
      ++entries_.at(name).version;
      Overwrite(device_, loaded.at(name), values.at(name));
    }
  } catch (const Error& error) {
    Fail(error.kind(), "{} The executor now holds a part of the new state, so load it again.",
         error.what());
  }
  Adopt(loaded, strict);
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
