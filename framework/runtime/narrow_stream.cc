#include "framework/runtime/narrow_stream.h"

#include <algorithm>
#include <cmath>

namespace lodrt {
namespace {

// The index along one axis of each element in turn.
class AxisCursor {
 public:
  AxisCursor(const Shape& shape, int64_t axis) : view_(shape, axis) {}

  int64_t Next() {
    const int64_t index = index_;
    if (++within_ == view_.inner) {
      within_ = 0;
      if (++index_ == view_.size) index_ = 0;
    }
    return index;
  }

 private:
  AxisView view_;
  int64_t index_ = 0;
  int64_t within_ = 0;
};

// A stream of convert(element, its scale).
template <typename From>
ByteStream Converted(const ByteStream& source, const NarrowStream& like, auto convert) {
  return [source, convert, scales = like.scales,
          start = AxisCursor(like.shape, like.axis)](const PieceSink& sink) {
    using To = decltype(convert(From(), 1.0F));
    constexpr size_t kElements = 16 * 1024;  // At a time, so that they stay in a cache.
    AxisCursor cursor = start;
    std::vector<To> out(kElements);
    source([&](std::string_view piece) {
      std::span in(reinterpret_cast<const From*>(piece.data()), piece.size() / sizeof(From));
      while (!in.empty()) {
        const size_t count = std::min(kElements, in.size());
        for (size_t i = 0; i < count; ++i) out[i] = convert(in[i], (*scales)[cursor.Next()]);
        sink({reinterpret_cast<const char*>(out.data()), count * sizeof(To)});
        in = in.subspan(count);
      }
    });
  };
}

std::vector<float> ScalesOf(const TensorStream& tensor, Precision precision, int64_t axis) {
  std::vector<int32_t> largest(tensor.shape[axis]);
  AxisCursor cursor(tensor.shape, axis);
  tensor.ForEachPiece<float>([&](std::span<const float> values) {
    for (const float value : values) {
      int32_t& known = largest[cursor.Next()];
      known = std::max(known, MagnitudeBits(value));
    }
  });
  std::vector<float> scales;
  scales.reserve(largest.size());
  for (const int32_t bits : largest) {
    const bool in_int8 = precision == Precision::kInt8;
    const float rounded =
        in_int8 ? 127 * Int8Scale(bits) : FromBf16(ToBf16(std::bit_cast<float>(bits)));
    scales.push_back(!std::isfinite(rounded) ? NAN : in_int8 ? Int8Scale(bits) : 1);
  }
  return scales;
}

}  // namespace

NarrowStream Narrow(const TensorStream& tensor, Precision precision, int64_t axis) {
  NarrowStream narrow{precision, tensor.shape, axis,
                      std::make_shared<const std::vector<float>>(ScalesOf(tensor, precision, axis)),
                      nullptr};
  const auto to_int8 = [](float value, float scale) {
    return std::isnan(scale) ? int8_t{0} : ToInt8(value / scale);
  };
  const auto to_bf16 = [](float value, float /*scale*/) { return ToBf16(value); };
  narrow.codes = precision == Precision::kInt8 ? Converted<float>(tensor.content, narrow, to_int8)
                                               : Converted<float>(tensor.content, narrow, to_bf16);
  return narrow;
}

TensorStream Widen(const NarrowStream& tensor) {
  const auto from_int8 = [](int8_t code, float scale) { return static_cast<float>(code) * scale; };
  const auto from_bf16 = [](uint16_t code, float /*scale*/) { return FromBf16(code); };
  return {DType::kFloat32, tensor.shape,
          tensor.precision == Precision::kInt8
              ? Converted<int8_t>(tensor.codes, tensor, from_int8)
              : Converted<uint16_t>(tensor.codes, tensor, from_bf16)};
}

std::map<std::string, NarrowStream> NarrowAll(const TensorStreams& weights, NarrowWeights& narrow) {
  std::map<std::string, NarrowStream> streams;
  for (const auto& [name, axis] : narrow.axes) {
    NarrowStream stream = Narrow(weights.at(name), narrow.precision, axis);
    if (std::ranges::none_of(*stream.scales, [](float scale) { return std::isnan(scale); }))
      streams.emplace(name, std::move(stream));
  }
  std::erase_if(narrow.axes, [&](const auto& entry) { return !streams.contains(entry.first); });
  return streams;
}

}  // namespace lodrt
