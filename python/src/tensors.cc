#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "framework/runtime/device.h"
#include "platform/error.h"
#include "python/src/bindings.h"
#include "python/src/feed_reader.h"
#include "python/src/results.h"

namespace lodrt::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

bool ReadLevel(nb::handle level, Offsets& out) {
  if (PyList_CheckExact(level.ptr())) {
    out.reserve(PyList_GET_SIZE(level.ptr()));
    for (const nb::handle item : nb::borrow<nb::list>(level)) {
      int overflow = 0;
      if (!PyLong_CheckExact(item.ptr())) return false;
      out.push_back(PyLong_AsLongLongAndOverflow(item.ptr(), &overflow));
      if (overflow != 0) return false;
    }
    return true;
  }
  const ArrayView view(level);
  const Shape sizes = view.dtype() == DType::kInt64 ? view.sizes() : Shape();
  if (sizes.size() != 1) return false;
  const auto* first = reinterpret_cast<const int64_t*>(view.data().get());
  out.assign(first, first + sizes[0]);
  return true;
}

// From a list with a list of ints or an int64 array for each level. Whatever is not common enough
// to be read here, the package turns into that, or refuses.
LoD ReadLoD(nb::handle given, int64_t rows, bool as_offsets) {
  std::vector<Offsets> levels;
  const auto read = [&](nb::handle list) {
    levels.clear();
    if (!PyList_CheckExact(list.ptr())) return false;
    for (const nb::handle level : nb::borrow<nb::list>(list)) {
      if (!ReadLevel(level, levels.emplace_back())) return false;
    }
    return true;
  };
  if (!read(given)) {
    const auto simplify = nb::module_::import_("lodrt._data.tensor").attr("_as_levels");
    read(simplify(given, as_offsets ? "offsets" : "lengths"));
  }
  return as_offsets ? LoD::FromOffsets(std::move(levels), rows) : LoD::FromLengths(levels, rows);
}

nb::ndarray<nb::numpy, const int64_t> OffsetArray(const LoD& lod, int level) {
  return {lod[level].data(), {lod[level].size()}};
}

// Groups the entries of the last level into lists, level by level.
nb::list Nest(const LoD& lod, nb::list entries) {
  for (int level = lod.depth(); level-- > 0;) {
    const Offsets& offsets = lod[level];
    nb::list sequences;
    for (size_t i = 0; i + 1 < offsets.size(); ++i) {
      PyObject* const slice = PyList_GetSlice(entries.ptr(), offsets[i], offsets[i + 1]);
      if (slice == nullptr) throw nb::python_error();
      sequences.append(nb::steal(slice));
    }
    entries = std::move(sequences);
  }
  return entries;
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
      .def_static("read", ReadLoD, "levels"_a.none(), "rows"_a, "as_offsets"_a)
      .def_prop_ro("depth", &LoD::depth)
      .def_prop_ro("samples", [](const LoD& self) { return self.NumSequences(0); })
      .def("offsets", &LoD::operator[])
      .def("offset_array", OffsetArray, nb::rv_policy::reference_internal)
      .def("lengths", &LoD::Lengths)
      .def("nest", Nest)
      .def("rank", Rank)
      .def("__str__", &LoD::ToString);

  nb::class_<VocabularyHandle>(module, "Vocabulary")
      .def("__init__",
           [](VocabularyHandle* self, std::vector<std::string> symbols) {
             new (self) VocabularyHandle{std::make_shared<const Vocabulary>(std::move(symbols))};
           })
      .def("symbols", [](const VocabularyHandle& self) { return self.vocabulary->symbols(); })
      .def("find",
           [](const VocabularyHandle& self, const nb::bytes& symbol) {
             return self.vocabulary->Find({symbol.c_str(), symbol.size()});
           })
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
  module.def("set_tensor_class", SetTensorClass);
  module.def("pack", Pack, "nested"_a.none(), "dtype"_a, "shape"_a, "depth"_a);
}

}  // namespace lodrt::python
