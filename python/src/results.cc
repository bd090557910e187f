#include "python/src/results.h"

#include <tuple>
#include <vector>

#include "platform/error.h"

namespace lodrt::python {
namespace {

nb::handle tensor_class;

nb::object FromPackage(const char* name) {
  return nb::module_::import_("lodrt._data.tensor").attr(name);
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

template <typename... Framework>
nb::object Export(const LoDTensor& tensor, int device_type, int device_id) {
  std::vector<size_t> sizes;
  sizes.reserve(tensor.shape().size() + 1);
  if (tensor.has_rows()) sizes.push_back(tensor.rows());
  sizes.insert(sizes.end(), tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<Framework...>(tensor.data(), sizes.size(), sizes.data(),
                                   KeepAlive(tensor.buffer()), nullptr, ToDLPack(tensor.dtype()),
                                   device_type, device_id)
      .cast();
}

}  // namespace

DType FromDLPack(nb::dlpack::dtype given) {
  for (const DType dtype :
       {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64, DType::kBool}) {
    if (ToDLPack(dtype) == given) return dtype;
  }
  Fail(ErrorKind::kType, "A tensor is not float32, float64, int32, int64 or bool.");
}

nb::object ToCapsule(const LoDTensor& tensor, int device_type, int device_id) {
  return Export<>(tensor, device_type, device_id);
}

nb::object ToArray(const LoDTensor& tensor) {
  const nb::object array = Export<nb::numpy>(tensor, nb::device::cpu::value, 0);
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
