#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "framework/device.h"
#include "platform/error.h"
#include "python/src/bindings.h"
#include "python/src/feed_reader.h"
#include "python/src/results.h"

namespace lodrt::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

using Levels = std::vector<nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig>>;

std::vector<Offsets> Copy(const Levels& levels) {
  std::vector<Offsets> copies;
  for (const auto& level : levels) copies.emplace_back(level.data(), level.data() + level.size());
  return copies;
}

nb::object Rank(const LoD& lod, int64_t level) {
  return ToArray(std::make_shared<const RankTable>(
      lod, ResolveLevel(level, lod.depth(), "the LoDTensor given to lod_rank_table")));
}

nb::list Spell(const VocabularyHandle& self, const std::vector<int64_t>& ids) {
  const std::vector<std::string>& symbols = self.vocabulary->symbols();
  nb::list strings;
  for (const int64_t id : ids) {
    if (id < 0 || id >= std::ssize(symbols)) {
      Fail(ErrorKind::kIndex, "The id {} is not one of the tensor's {} symbols.", id,
           symbols.size());
    }
    strings.append(symbols[id]);
  }
  return strings;
}

nb::tuple Pack(nb::handle nested, const std::string& dtype, Shape shape, int depth) {
  CheckShape(shape);
  const char* const key = "nested";
  const std::vector<InputSpec> inputs = {{key, {ParseDType(dtype), std::move(shape), depth}, key}};
  nb::dict values;
  values[key] = nested;
  FeedReader reader(inputs);
  const LoDTensor tensor = Cpu().Own(std::move(reader.Read(values, inputs).front()));
  return nb::make_tuple(ToArray(tensor), LoD(tensor.lod()));
}

}  // namespace

void BindTensors(nb::module_& module) {
  nb::class_<LoD>(module, "LoD")
      .def_static("from_lengths", [](const Levels& levels,
                                     int64_t rows) { return LoD::FromLengths(Copy(levels), rows); })
      .def_static("from_offsets", [](const Levels& levels,
                                     int64_t rows) { return LoD::FromOffsets(Copy(levels), rows); })
      .def_prop_ro("depth", &LoD::depth)
      .def_prop_ro("samples", [](const LoD& self) { return self.NumSequences(0); })
      .def("offsets", &LoD::operator[])
      .def("lengths", &LoD::Lengths)
      .def("rank", Rank)
      .def("__str__", &LoD::ToString);

  nb::class_<VocabularyHandle>(module, "Vocabulary")
      .def("__init__",
           [](VocabularyHandle* self, std::vector<std::string> symbols) {
             new (self) VocabularyHandle{std::make_shared<const Vocabulary>(std::move(symbols))};
           })
      .def("symbols", [](const VocabularyHandle& self) { return self.vocabulary->symbols(); })
      .def("spell", Spell);

  nb::class_<TensorHandle>(module, "Tensor")
      .def(
          "__init__",
          [](TensorHandle* self, nb::object values, const LoD& lod,
             const VocabularyHandle* symbols) {
            new (self) TensorHandle{std::move(values), lod, SymbolsOf(symbols)};
          },
          "values"_a, "lod"_a, "symbols"_a.none())
      .def_ro("_values", &TensorHandle::values)
      .def_ro("_lod", &TensorHandle::lod)
      .def_prop_ro("_symbols", [](const TensorHandle& self) { return ToPython(self.symbols); });

  module.attr("MAX_DEPTH") = kMaxLoDDepth;
  module.attr("MAX_RANK") = kMaxRank;
  module.def("pack", Pack, "nested"_a.none(), "dtype"_a, "shape"_a, "depth"_a);
}

}  // namespace lodrt::python
