#include "python/src/feed_reader.h"

#include <fmt/format.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <set>
#include <string_view>

#include "platform/error.h"

namespace lodrt::python {
namespace {

// The format is in the notation of Python's struct module.
std::optional<DType> ParseFormat(std::string_view format, Py_ssize_t item_size) {
  constexpr char kOurOrder = std::endian::native == std::endian::little ? '<' : '>';
  if (format.starts_with('=') || format.starts_with(kOurOrder)) format.remove_prefix(1);
  if (format == "f") return DType::kFloat32;
  if (format == "d") return DType::kFloat64;
  if (format == "?") return DType::kBool;
  if (format != "i" && format != "l" && format != "q") return std::nullopt;
  return item_size == sizeof(int32_t) ? DType::kInt32 : DType::kInt64;
}

std::optional<std::string_view> Utf8(nb::handle text) {
  Py_ssize_t size = 0;
  if (const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) return {{data, data + size}};
  PyErr_Clear();
  return std::nullopt;
}

void WalkInteger(nb::handle value, Feed& feed) {
  int overflow = 0;
  const int64_t integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow == 0) return feed.Integer(integer);
  // Python refuses to write out thousands of digits.
  PyLong_AsDouble(value.ptr());
  if (PyErr_Occurred() == nullptr)
    return feed.LongInteger(nb::steal<nb::str>(PyNumber_ToBase(value.ptr(), 10)).c_str());
  PyErr_Clear();
  feed.Reject("an integer that is too large for any dtype");
}

// Whatever is not common enough to be read here, NumPy turns into something that is.
nb::object Simplify(nb::handle value) {
  return nb::module_::import_("lodrt._data.arrays").attr("simplify")(value);
}

// The same for the whole value of a key. It may be an Arrow column, whose lists do not say where
// the levels end and a row begins.
nb::object SimplifyColumn(nb::handle value, const Feed& feed) {
  nb::list layouts;
  for (const InputSpec* input : feed.inputs())
    layouts.append(nb::make_tuple(input->type.depth, input->type.shape));
  return nb::module_::import_("lodrt._data.columns")
      .attr("simplify_column")(value, feed.key(), layouts);
}

bool IsTableColumn(nb::handle value) {
  return nb::isinstance(value, nb::module_::import_("lodrt._data.tables").attr("TableColumn"));
}

using Keys = std::set<std::string, std::less<>>;

[[noreturn]] void FailUnknown(nb::handle key, ErrorKind kind, const Keys& known) {
  std::string keys;
  for (const std::string& name : known)
    keys += fmt::format("{}\"{}\"", keys.empty() ? "" : ", ", name);
  Fail(kind, "The feed has the key {}, which no input reads. The keys are these strings: [{}].",
       nb::repr(key).c_str(), keys);
}

// Ids mean nothing to an input that has other symbols, but the strings do.
bool NeedsSpelling(const TensorHandle& tensor, const Feed& feed) {
  return tensor.symbols && feed.HasOtherSymbols(tensor.symbols);
}

}  // namespace

ArrayView::ArrayView(nb::handle object) {
  if (PyObject_CheckBuffer(object.ptr()) == 0) return;
  if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return;
  }
  const std::optional<DType> dtype = ParseFormat(view_.format, view_.itemsize);
  if (dtype && PyBuffer_IsContiguous(&view_, 'C') != 0 &&
      (view_.len == 0 || reinterpret_cast<uintptr_t>(view_.buf) % SizeOf(*dtype) == 0)) {
    dtype_ = dtype;
  }
}

std::vector<LoDTensor> FeedReader::Read(const nb::dict& values,
                                        const std::vector<InputSpec>& known) {
  Keys known_keys;  // Most runs need all their keys, and so never fill it.
  for (const auto& [borrowed_key, borrowed_value] : values) {
    // Walking may run Python code, during which another thread could empty the dict.
    const nb::object key = nb::borrow(borrowed_key);
    const nb::object value = nb::borrow(borrowed_value);
    const auto name = PyUnicode_Check(key.ptr()) ? Utf8(key) : std::nullopt;
    if (Feed* feed = name ? feeds_.Find(*name) : nullptr) {
      Walk(value, *feed, /*whole=*/true);
      continue;
    }
    if (known_keys.empty()) {
      for (const InputSpec& input : known) known_keys.insert(input.source);
    }
    if (!name) FailUnknown(key, ErrorKind::kType, known_keys);
    if (!known_keys.contains(*name) && !IsTableColumn(value))
      FailUnknown(key, ErrorKind::kKey, known_keys);
  }
  for (const FeedWarning& warning : feeds_.warnings())
    nb::module_::import_("lodrt._caller").attr("warn")(warning.message);
  return feeds_.Finish();
}

void FeedReader::Walk(nb::handle value, Feed& feed, bool whole) {
  PyObject* const object = value.ptr();
  if (PyBool_Check(object)) return feed.Bool(object == Py_True);
  if (PyLong_Check(object)) return WalkInteger(value, feed);
  if (PyUnicode_Check(object)) {
    if (const auto text = Utf8(value)) return feed.String(*text);
    feed.Reject("a string that is not valid Unicode");
  }
  if (PyList_Check(object) || PyTuple_Check(object)) {
    feed.BeginList();
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); ++i) {
      Walk(nb::borrow(PySequence_Fast_GET_ITEM(object, i)), feed, /*whole=*/false);
    }
    return feed.EndList();
  }
  if (PyFloat_Check(object)) return feed.Float(PyFloat_AS_DOUBLE(object));
  if (value.is_none()) return feed.Null("None");

  std::optional<ArrayView> copied;
  const ArrayView& view = whole ? borrowed_.emplace_front(value) : copied.emplace(value);
  if (const auto dtype = view.dtype()) return feed.Array(*dtype, view.sizes(), view.data());
  if (nb::isinstance<TensorHandle>(value)) return WalkTensor(value, feed);

  const nb::object simpler = whole ? SimplifyColumn(value, feed) : Simplify(value);
  if (!PyList_Check(simpler.ptr()) && !ArrayView(simpler).dtype() &&
      !nb::isinstance<TensorHandle>(simpler)) {
    feed.Reject(fmt::format("a value of type {}", Py_TYPE(object)->tp_name));
  }
  Walk(simpler, feed, whole);
}

void FeedReader::WalkTensor(nb::handle value, Feed& feed) {
  const auto& tensor = nb::cast<const TensorHandle&>(value);
  const ArrayView* view = &borrowed_.emplace_front(tensor.values);
  if (!view->dtype()) view = &borrowed_.emplace_front(Simplify(tensor.values));
  const Shape sizes = view->sizes();
  const std::optional<DType> dtype = view->dtype();
  // Made from empty lists, a tensor has had no row to learn its shape from.
  if (!dtype || sizes == Shape{0} || NeedsSpelling(tensor, feed)) {
    return Walk(value.attr("tolist")(), feed, /*whole=*/false);
  }
  feed.Tensor({*dtype, Shape(sizes.begin() + 1, sizes.end()), sizes[0], tensor.lod, view->data()});
}

}  // namespace lodrt::python
