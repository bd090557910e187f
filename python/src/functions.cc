// What lodrt.torch calls. Tensors come and go as DLPack capsules, so nothing here knows PyTorch.

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>

#include "api/function.h"
#include "engine/explain.h"
#include "platform/error.h"
#include "python/src/bindings.h"
#include "python/src/gil.h"
#include "python/src/results.h"

namespace lodrt::python {
namespace {

using Arrays = std::vector<nb::ndarray<nb::c_contig>>;
using Numbers = std::vector<int64_t>;

// The number of threads, the address of GOMP_parallel or 0, the GPU and its stream.
using HostFields = std::tuple<int, uintptr_t, int, uintptr_t>;

struct LayoutHandle {
  std::shared_ptr<const Layout> layout;
};

// A forward call, with the arguments whose memory it borrows.
struct Paused {
  Arrays arguments;
  Function::Saved saved;
};

Function::Host ToHost(const HostFields& fields) {
  const auto [threads, start_team, gpu, stream] = fields;
  return {threads, std::bit_cast<BorrowedThreads::StartTeam>(start_team), gpu, stream};
}

int DeviceType(const Function& function) {
  const bool on_cpu = function.plan().device().kind() == DeviceKind::kCpu;
  return on_cpu ? nb::device::cpu::value : nb::device::cuda::value;
}

LoDTensor View(const Function& function, const Arrays::value_type& array, bool has_rows) {
  const bool is_pinned = array.device_type() == nb::device::cuda_host::value;
  LODRT_REQUIRE((is_pinned ? nb::device::cpu::value : array.device_type()) == DeviceType(function),
                "A tensor is not on the function's device.");
  LODRT_REQUIRE(array.data() != nullptr || array.size() == 0, "A tensor has no memory.");
  const int64_t* first = array.shape_ptr();
  const int64_t* end = first + array.ndim();
  const int64_t rows = has_rows && first != end ? *first++ : kRowless;
  return {FromDLPack(array.dtype()), Shape(first, end), rows, {}, Borrow(array.data())};
}

// The first arrays are inputs, each with a layout or None, and the rest are state. With each output
// comes the number of the input whose layout it has, or else its LoD.
nb::tuple Forward(Function& self, Arrays arrays,
                  const std::vector<std::optional<LayoutHandle>>& layouts,
                  const HostFields& fields) {
  const Function::Host host = ToHost(fields);
  std::vector<Function::Tensor> arguments;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const bool is_input = i < layouts.size();
    arguments.push_back({View(self, arrays[i], is_input)});
    if (is_input && layouts[i]) arguments.back().layout = layouts[i]->layout;
  }
  Function::Results results = RunWithoutGil([&] { return self.Forward(arguments, host); });

  nb::list capsules;
  nb::list forms;
  for (const auto& [rows, layout] : results.outputs) {
    capsules.append(ToCapsule(rows, DeviceType(self), host.gpu));
    const auto like = std::ranges::find(arguments, layout, &Function::Tensor::layout);
    forms.append(layout ? nb::cast(like - arguments.begin()) : nb::cast(LoD(rows.lod())));
  }
  return nb::make_tuple(capsules, forms, Paused{std::move(arrays), std::move(results.saved)});
}

nb::list Backward(Function& self, const Paused& paused, const Arrays& arrays,
                  const HostFields& fields) {
  const Function::Host host = ToHost(fields);
  std::vector<LoDTensor> given;
  for (const auto& array : arrays) given.push_back(View(self, array, /*has_rows=*/true));
  nb::list capsules;
  for (const auto& gradient :
       RunWithoutGil([&] { return self.Backward(paused.saved, given, host); }))
    capsules.append(gradient ? ToCapsule(*gradient, DeviceType(self), host.gpu) : nb::none());
  return capsules;
}

LayoutHandle Spaced(int64_t rows, const Numbers& lengths, const Numbers& starts, int64_t stride) {
  return {std::make_shared<const Layout>(Layout::Spaced(rows, lengths, starts, stride))};
}

LayoutHandle Packed(int64_t rows, const Numbers& batch_sizes, const Numbers& ranks) {
  return {std::make_shared<const Layout>(Layout::Packed(rows, batch_sizes, ranks))};
}

}  // namespace

void BindFunctions(nb::module_& module) {
  nb::class_<LayoutHandle>(module, "Layout")
      .def_static("spaced", Spaced)
      .def_static("packed", Packed)
      .def_prop_ro("samples",
                   [](const LayoutHandle& self) { return self.layout->lod().NumSequences(0); });
  const nb::class_<Paused> paused(module, "Paused");
  nb::class_<Function>(module, "Function")
      .def("__init__",
           [](Function* self, const ProgramHandle& handle, const Vars& arguments,
              const Vars& outputs, const Vars& wanted, const std::vector<size_t>& seeded,
              bool training, std::string_view device) {
             new (self) Function(*handle.program, arguments, outputs, wanted, seeded, training,
                                 FindDevice(device));
           })
      .def("is_current",
           [](const Function& self) {
             return VariantOf(self.plan().settings()) == VariantOf(PlanningSettings());
           })
      .def("reads", &Function::Reads)
      .def("explain", [](const Function& self) { return nb::str(Explain(self.plan()).c_str()); })
      .def("forward", Forward)
      .def("backward", Backward);
}

}  // namespace lodrt::python
