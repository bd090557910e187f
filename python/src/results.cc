#include "python/src/results.h"

#include <nanobind/ndarray.h>

#include <tuple>
#include <vector>

namespace lodrt::python {
namespace {

nb::handle tensor_class;

nb::object FromPackage(const char* name) {
  return nb::module_::import_("lodrt._tensor").attr(name);
}

template <typename Owner>
nb::capsule KeepAlive(const Owner& owner) {
  auto copy = std::make_unique<Owner>(owner);
  nb::capsule capsule(copy.get(), [](void* held) noexcept { delete static_cast<Owner*>(held); });
  std::ignore = copy.release();
  return capsule;
}

nb::dlpack::dtype ToDLPack(DType dtype) {
  if (dtype == DType::kBool) return nb::dtype<bool>();
  return VisitNumber(dtype, []<typename T>() { return nb::dtype<T>(); });
}

}  // namespace

nb::object ToArray(const LoDTensor& tensor) {
  std::vector<size_t> sizes;
  sizes.reserve(tensor.shape().size() + 1);
  if (tensor.has_rows()) sizes.push_back(tensor.rows());
  sizes.insert(sizes.end(), tensor.shape().begin(), tensor.shape().end());
  const nb::object array =
      nb::ndarray<nb::numpy>(tensor.data(), sizes.size(), sizes.data(), KeepAlive(tensor.buffer()),
                             nullptr, ToDLPack(tensor.dtype()))
          .cast();
  // nanobind exports int64 as `long long`, whose scalars are not instances of numpy.int64.
  return tensor.dtype() == DType::kInt64 ? array.attr("view")("int64") : array;
}

nb::dict ToArrays(const StateDict& state) {
  nb::dict arrays;
  for (const auto& [name, tensor] : state)
    arrays[nb::str(name.data(), name.size())] = ToArray(tensor);
  return arrays;
}

nb::object ToArray(const RankTablePtr& table) {
  static_assert(sizeof(RankTable::Item) == 2 * sizeof(int64_t));
  return nb::ndarray<nb::numpy, const int64_t>(table->items().data(), {table->items().size(), 2},
                                               KeepAlive(table))
      .cast();
}

void SetTensorClass(nb::handle type) { tensor_class = type.inc_ref(); }

nb::object ToResult(const Value& value, const VocabularyPtr& symbols) {
  if (const auto* tensor = std::get_if<LoDTensor>(&value)) {
    nb::object values = ToArray(*tensor);
    if (tensor->depth() <= 0)
      return symbols ? FromPackage("as_strings")(values, ToPython(symbols)) : values;
    nb::object result = nb::inst_alloc(tensor_class);
    new (nb::inst_ptr<TensorHandle>(result))
        TensorHandle{std::move(values), tensor->lod(), symbols};
    nb::inst_mark_ready(result);
    return result;
  }
  if (const auto* table = std::get_if<RankTablePtr>(&value))
    return FromPackage("RankTable")(ToArray(*table));
  if (const auto* array = std::get_if<TensorArray>(&value)) {
    nb::list elements;
    for (int64_t i = 0; i < array->size(); ++i) elements.append(ToResult((*array)[i], symbols));
    return elements;
  }
  return nb::none();
}

}  // namespace lodrt::python
