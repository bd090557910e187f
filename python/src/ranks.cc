#include "distributed/ranks.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "distributed/collectives.h"
#include "distributed/rank_executor.h"
#include "platform/cpu_features.h"
#include "python/src/bindings.h"
#include "python/src/feed_reader.h"
#include "python/src/gil.h"
#include "python/src/results.h"

namespace lodrt::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

// The arrays are plain, and hold numbers of one dtype.
nb::list ReduceArrays(const Ranks& /*ranks*/, const nb::list& arrays, std::string_view op) {
  std::forward_list<ArrayView> views;
  std::vector<LoDTensor> parts;
  for (const nb::handle array : arrays) {
    const ArrayView& view = views.emplace_front(array);
    parts.emplace_back(view.dtype().value(), view.sizes(), kRowless, LoD(), view.data());
  }
  const Reduction reduction = ParseReduction(op);
  nb::list results;
  for (const LoDTensor& result : WithoutGil([&] {
         return AllReduce({Cpu(), 1, 1}, parts, reduction);
       })) {
    results.append(ToArray(result));
  }
  return results;
}

nb::bytes Broadcast(Ranks& ranks, const std::string& purpose, const nb::bytes& mine, int root) {
  std::string bytes(mine.c_str(), mine.size());
  WithoutGil([&] {
    bytes.resize(ranks.RollCall(purpose, std::ssize(bytes))[root]);
    ranks.RollCall(purpose);  // One may have lacked the memory.
    ranks.host().Broadcast(std::as_writable_bytes(std::span(bytes)), root);
  });
  return nb::bytes(bytes.data(), bytes.size());
}

bool IsJoint(RankExecutor& self, const ProgramHandle& handle, const Vars& fetches,
             std::optional<bool> training) {
  return RankExecutor::IsJoint(*self.Prepare(handle.program, fetches, training));
}

// The feed keys of the inputs that have a LoD.
std::vector<std::string> KeysOfSequences(const ProgramHandle& handle) {
  std::vector<std::string> keys;
  for (const InputSpec& input : handle.program->inputs) {
    if (input.type.depth > 0) keys.push_back(input.source);
  }
  return keys;
}

}  // namespace

void BindRanks(nb::module_& module) {
  nb::class_<Ranks>(module, "Ranks")
      .def_static(
          "get", [] { return WithoutGil([] { return &Ranks::Get(); }); }, nb::rv_policy::reference)
      .def_prop_ro("rank", &Ranks::rank)
      .def_prop_ro("size", &Ranks::size)
      .def_prop_ro("allows_threads", &Ranks::allows_threads)
      .def("all_reduce", ReduceArrays)
      .def("broadcast", Broadcast)
      .def("begin_work", &Ranks::BeginWork)
      .def("withdraw", [](Ranks& self, const std::string& reason) {
        WithoutGil([&] { self.Withdraw(reason); });
      });

  nb::class_<RankExecutor, Executor>(module, "RankExecutor")
      .def(nb::init<std::string_view, int64_t>())
      .def("is_joint", IsJoint, "program"_a, "fetches"_a, "training"_a.none())
      .def("note_own_state", &RankExecutor::NoteOwnState);

  module.def("keys_of_sequences", KeysOfSequences);
  module.def("quota_cores", [] { return QuotaCores("/"); });
}

}  // namespace lodrt::python
