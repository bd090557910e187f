#include "framework/feeds/feed_column.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include "framework/feeds/spelling.h"
#include "framework/text.h"

namespace lodrt {
namespace {

// JSON has no numbers for these.
std::optional<double> ParseNonFinite(std::string_view text) {
  if (text == "NaN") return std::numeric_limits<double>::quiet_NaN();
  if (text == "Infinity") return std::numeric_limits<double>::infinity();
  if (text == "-Infinity") return -std::numeric_limits<double>::infinity();
  return std::nullopt;
}

// The nearest value that a float dtype has.
template <typename T>
double RoundedTo(DType dtype, T value) {
  return dtype == DType::kFloat32 ? static_cast<float>(value) : static_cast<double>(value);
}

// The LoD of an array's leading axes, in which all sequences of a level have one length.
LoD EvenLoD(std::span<const int64_t> sizes) {
  LoD lod;
  for (size_t axis = 1; axis < sizes.size(); ++axis) {
    Offsets offsets(NumElements(sizes.first(axis)) + 1);
    for (int64_t i = 0; i < std::ssize(offsets); ++i) offsets[i] = i * sizes[axis];
    lod = lod.With(std::move(offsets));
  }
  return lod;
}

}  // namespace

InputColumn::InputColumn(const InputSpec& spec, bool by_sample)
    : spec_(&spec), by_sample_(by_sample), offsets_(spec.type.depth, Offsets{0}) {
  if (by_sample) open_.push_back(0);
}

void InputColumn::BeginList() {
  if (lists_left() == 0) Reject("a list", ErrorKind::kValue);
  open_.push_back(0);
}

void InputColumn::EndList() {
  const int64_t items = open_.back();
  open_.pop_back();
  if (open_.empty()) {
    samples_ = items;
    complete_ = true;
    return;
  }
  const size_t level = open_.size() - 1;
  if (level < offsets_.size()) {
    offsets_[level].push_back(offsets_[level].back() + items);
  } else if (const int64_t size = spec_->type.shape[level - offsets_.size()]; items != size) {
    FailHere(ErrorKind::kValue,
             fmt::format("expected a list of length {}, but found one of length {}. {}", size,
                         items, Layout()));
  }
  ++open_.back();
}

// Once inlined, inserting a known number of bytes is a single store.
template <typename T>
[[gnu::flatten]] void InputColumn::Append(T value) {
  const auto bytes = std::as_bytes(std::span(&value, 1));
  elements_.insert(elements_.end(), bytes.begin(), bytes.end());
  ++open_.back();
}

void InputColumn::AppendNumber(int64_t value) {
  VisitDType(spec_->type.dtype, [&]<typename T>() { Append(static_cast<T>(value)); });
}

void InputColumn::AppendZeros(int64_t samples) {
  if (offsets_.empty()) {
    elements_.resize(elements_.size() +
                     LoDTensor::BytesFor(spec_->type.dtype, spec_->type.shape, samples));
  } else {
    offsets_[0].resize(offsets_[0].size() + samples, int64_t{offsets_[0].back()});
  }
  open_.front() += samples;
}

void InputColumn::Truncate(int64_t samples) {
  open_ = {samples};
  int64_t entries = samples;
  for (Offsets& level : offsets_) {
    level.resize(entries + 1);
    entries = level.back();
  }
  elements_.resize(LoDTensor::BytesFor(spec_->type.dtype, spec_->type.shape, entries));
}

void InputColumn::Bool(bool value) {
  const char* const found = value ? "the bool true" : "the bool false";
  if (lists_left() > 0) Reject(found, ErrorKind::kValue);
  if (spec_->type.dtype != DType::kBool) Reject(found, ErrorKind::kType);
  AppendNumber(value ? 1 : 0);
}

void InputColumn::Integer(int64_t value) {
  const DType dtype = spec_->type.dtype;
  if (lists_left() > 0 || (dtype == DType::kBool && value != 0 && value != 1)) {
    Reject(fmt::format("the number {}", value), ErrorKind::kValue);
  }
  if (spec_->symbols && (value < 0 || value >= spec_->symbols->size())) {
    FailHere(
        ErrorKind::kIndex,
        fmt::format("the id {} is out of range. The input \"{}\" has {} symbols, with ids from "
                    "0 to {}.",
                    value, spec_->name, spec_->symbols->size(), spec_->symbols->size() - 1));
  }
  if (dtype == DType::kInt32 && !std::in_range<int32_t>(value)) {
    FailHere(ErrorKind::kValue, fmt::format("the number {} is out of range for int32.", value));
  }
  if (IsFloat(dtype) && !warning_) {
    const double rounded = RoundedTo(dtype, value);
    if (rounded == 0x1p63 || static_cast<int64_t>(rounded) != value)
      NoteRounding(std::to_string(value), rounded);
  }
  AppendNumber(value);
}

void InputColumn::LongInteger(std::string_view digits) {
  double value = 0;
  if (std::from_chars(digits.begin(), digits.end(), value).ec != std::errc())
    Reject("an integer that is too large for any dtype", ErrorKind::kType);
  if (const DType dtype = spec_->type.dtype; IsFloat(dtype) && !warning_) {
    const double rounded = RoundedTo(dtype, value);
    if (fmt::format("{:.0f}", rounded) != digits) NoteRounding(digits, rounded);
  }
  Float(value);
}

void InputColumn::NoteRounding(std::string_view digits, double rounded) {
  const bool is_narrow = spec_->type.dtype == DType::kFloat32;
  warning_ = {
      fmt::format("Integers in {} were rounded to {}, which holds them all only up to 2^{}. So "
                  "different ones may have become equal. Subtract an offset first, such as the "
                  "earliest time, or use the dtype {}.",
                  Quote(spec_->source), DTypeName(spec_->type.dtype), is_narrow ? 24 : 53,
                  is_narrow ? "float64 or int64" : "int64"),
      fmt::format("The first is {}, where {} became {:.0f}.", Path(), digits, rounded)};
}

void InputColumn::Number(double value) {
  // Past 2^53, a float no longer tells which integer was written. Only a float can be -0.
  const bool is_integer = !IsFloat(spec_->type.dtype) && std::abs(value) < 0x1p53 &&
                          value == std::trunc(value) && (value != 0 || !std::signbit(value));
  is_integer ? Integer(static_cast<int64_t>(value)) : Float(value);
}

void InputColumn::Float(double value) {
  const DType dtype = spec_->type.dtype;
  if (lists_left() > 0) Reject(fmt::format("the number {}", value), ErrorKind::kValue);
  const bool overflows = dtype == DType::kFloat32 ? std::isinf(static_cast<float>(value))
                                                  : IsInteger(dtype) && std::abs(value) >= 0x1p63;
  if (overflows && std::isfinite(value)) {
    FailHere(ErrorKind::kValue,
             fmt::format("the number {} is out of range for {}.", value, DTypeName(dtype)));
  }
  if (!IsFloat(dtype)) Reject(fmt::format("the float {:#}", value), ErrorKind::kType);
  VisitFloat(dtype, [&]<typename T>() { Append(static_cast<T>(value)); });
}

void InputColumn::String(std::string_view utf8) {
  const auto reject = [&](ErrorKind kind) { Reject("the string " + Quote(utf8), kind); };
  if (lists_left() == 1 && spec_->symbols && spec_->symbols->spells_characters()) {
    if (!IsUtf8(utf8)) FailHere(ErrorKind::kValue, Quote(utf8) + " is not valid UTF-8.");
    BeginList();
    SpellCharacters(*spec_->symbols, utf8, [this](std::string_view symbol) { Symbol(symbol); });
    EndList();
  } else if (lists_left() > 0) {
    reject(ErrorKind::kValue);
  } else if (spec_->symbols) {
    Symbol(utf8);
  } else if (const auto value = ParseNonFinite(utf8); value && IsFloat(spec_->type.dtype)) {
    Float(*value);
  } else {
    reject(ErrorKind::kType);
  }
}

void InputColumn::Symbol(std::string_view symbol) {
  std::optional<int64_t> id = spec_->symbols->Find(symbol);
  if (!id && spec_->unknown) id = spec_->symbols->Find(*spec_->unknown);
  if (!id) {
    FailHere(ErrorKind::kValue,
             fmt::format("{} is not one of the {} symbols of the input \"{}\". Use one of them, or "
                         "declare the input with a stand-in as its `unknown`.",
                         Quote(symbol), spec_->symbols->size(), spec_->name));
  }
  AppendNumber(*id);
}

void InputColumn::Array(DType dtype, const Shape& sizes, const Buffer& data) {
  const Shape& shape = spec_->type.shape;
  const size_t row_axes = std::min(shape.size(), lists_left());
  const bool fits =
      sizes.size() == lists_left() &&
      std::ranges::equal(std::span(sizes).last(row_axes), std::span(shape).last(row_axes));
  // As [] does, an array of the shape (0,) says nothing of the lists that would be in it.
  const bool is_empty_list = !sizes.empty() && sizes.size() < lists_left() && sizes.back() == 0;
  if (!fits && !is_empty_list) Reject("an array of shape " + FormatShape(sizes), ErrorKind::kValue);
  if (fits && open_.empty()) {
    const auto outer = std::span(sizes).first(sizes.size() - row_axes);
    Tensor({dtype, shape, NumElements(outer), EvenLoD(outer), data});
  } else {
    Block(dtype, sizes, data.get());
  }
}

void InputColumn::Block(DType dtype, std::span<const int64_t> sizes, const std::byte* data) {
  if (sizes.empty()) {
    VisitDType(dtype, [&]<typename T>() {
      const T value = *reinterpret_cast<const T*>(data);
      if constexpr (std::is_floating_point_v<T>) {
        Float(value);
      } else if constexpr (std::is_signed_v<T>) {
        Integer(value);
      } else {
        Bool(value != 0);
      }
    });
    return;
  }
  const int64_t item_bytes = NumElements(sizes.subspan(1)) * SizeOf(dtype);
  BeginList();
  if (open_.size() > offsets_.size() && item_bytes > 0 &&
      AppendAll(dtype, data, NumElements(sizes))) {
    open_.back() = sizes[0];
  } else {
    for (int64_t i = 0; i < sizes[0]; ++i) Block(dtype, sizes.subspan(1), data + i * item_bytes);
  }
  EndList();
}

// The two common cases: elements that fit as they are, and NumPy's default floats for float32.
bool InputColumn::AppendAll(DType dtype, const std::byte* data, int64_t count) {
  if (TakesAsIs(dtype, data, count)) {
    elements_.insert(elements_.end(), data, data + count * SizeOf(dtype));
    return true;
  }
  if (dtype != DType::kFloat64 || spec_->type.dtype != DType::kFloat32) return false;
  const std::span values(reinterpret_cast<const double*>(data), count);
  const auto is_large = [](double value) {
    return std::abs(value) > std::numeric_limits<float>::max();
  };
  if (std::ranges::any_of(values, is_large)) return false;
  elements_.resize(elements_.size() + count * sizeof(float));
  std::ranges::transform(values,
                         reinterpret_cast<float*>(elements_.data() + elements_.size()) - count,
                         [](double value) { return static_cast<float>(value); });
  return true;
}

void InputColumn::Tensor(const LoDTensor& tensor) {
  const VarType type{tensor.dtype(), tensor.shape(), tensor.depth()};
  if (!open_.empty()) Reject("a LoDTensor inside a list", ErrorKind::kType);
  if (type.depth != spec_->type.depth || type.shape != spec_->type.shape) {
    FailHere(ErrorKind::kValue, fmt::format("the input \"{}\" takes {}, but the LoDTensor has {}.",
                                            spec_->name, spec_->type.ToString(), type.ToString()));
  }
  if (TakesAsIs(tensor.dtype(), tensor.data(), tensor.size())) {
    shared_ = tensor;
    samples_ = tensor.NumEntries(0);
    complete_ = true;
  } else {
    Entries(tensor, 0, 0, tensor.NumEntries(0));
  }
}

void InputColumn::Entries(const LoDTensor& tensor, int level, int64_t begin, int64_t end) {
  BeginList();
  for (int64_t i = begin; i < end; ++i) {
    if (level == tensor.depth()) {
      Block(tensor.dtype(), tensor.shape(), tensor.data() + i * tensor.row_bytes());
    } else {
      Entries(tensor, level + 1, tensor.lod()[level][i], tensor.lod()[level][i + 1]);
    }
  }
  EndList();
}

// Elements that fail this go one at a time, which converts them or finds the path of the fault.
bool InputColumn::TakesAsIs(DType dtype, const std::byte* data, int64_t count) const {
  if (dtype != spec_->type.dtype) return false;
  if (!spec_->symbols) return true;
  return VisitInteger(dtype, [&]<typename T>() {
    return std::ranges::all_of(std::span(reinterpret_cast<const T*>(data), count),
                               [&](T id) { return id >= 0 && id < spec_->symbols->size(); });
  });
}

LoDTensor InputColumn::Finish() {
  if (shared_) return std::move(*shared_);
  const int64_t rows = offsets_.empty() ? samples() : offsets_.back().back();
  LoDTensor tensor = LoDTensor::OnHost(spec_->type.dtype, spec_->type.shape, rows,
                                       LoD::FromOffsets(std::move(offsets_), rows));
  std::ranges::copy(elements_, tensor.data());
  return tensor;
}

void InputColumn::Reject(std::string_view found, ErrorKind kind) const {
  FailHere(kind, fmt::format("expected {}, but found {}. {}", Expected(), found, Layout()));
}

std::string InputColumn::Expected() const {
  const DType dtype = spec_->type.dtype;
  if (lists_left() > 1) return fmt::format("lists nested {} deep", lists_left());
  if (lists_left() == 1) {
    return spec_->symbols && spec_->symbols->spells_characters() ? "a list or a string" : "a list";
  }
  if (spec_->symbols) return "a symbol or its id";
  if (dtype == DType::kBool) return "a bool, 0 or 1";
  return IsFloat(dtype) ? "a number" : "an integer";
}

std::string InputColumn::Layout() const {
  const size_t deep = nesting() - (by_sample_ ? 1 : 0);
  return fmt::format("The input \"{}\" has dtype {}{}, lod_level {} and row shape {}, so {} is {}.",
                     spec_->name, DTypeName(spec_->type.dtype),
                     spec_->symbols ? " with symbols" : "", spec_->type.depth,
                     FormatShape(spec_->type.shape), by_sample_ ? "a sample" : "a batch",
                     deep == 0   ? "one value"
                     : deep == 1 ? "one flat list"
                                 : fmt::format("lists nested {} deep", deep));
}

std::string InputColumn::Path() const {
  std::string path = spec_->source;
  for (size_t i = by_sample_ ? 1 : 0; i < open_.size(); ++i) path += fmt::format("[{}]", open_[i]);
  return path;
}

void InputColumn::FailHere(ErrorKind kind, std::string_view message) const {
  Fail(kind, "{}: {}", Path(), message);
}

}  // namespace lodrt
