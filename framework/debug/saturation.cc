#include "framework/debug/saturation.h"

#include <fmt/format.h>
#include <glog/logging.h>

#include <cmath>

#include "framework/ir/op_names.h"
#include "framework/tensor/fp8.h"
#include "framework/text.h"

namespace lodrt {

void Saturations::Note(const Device& device, const Program& program, const Op& op,
                       std::span<const Value> in) {
  if (!op.Is("fp8_cast")) return;
  const LoDTensor x = device.ToHost(std::get<LoDTensor>(in[0]));
  float value = 0;
  for (const float element : std::span(x.data<float>(), x.size())) {
    if (std::abs(element) > std::abs(value)) value = element;
  }
  const float scale = *device.ToHost(std::get<LoDTensor>(in[1])).data<float>();
  const Fp8Format format = ParseFp8Format(op.String("format"));
  if (!format.Saturates(value * scale)) return;

  Worst& worst = by_scale_[op.inputs[1]];
  if (std::abs(value) <= worst.magnitude) return;
  worst = {std::abs(value),
           fmt::format("{}: {} saturates: it holds {:g}, but {} ends at {:g} with the scale {} = "
                       "{:g}{}",
                       UsersName(op), Quote(program.Name(op.inputs[0])), value, op.String("format"),
                       format.largest / scale, Quote(program.Name(op.inputs[1])), scale,
                       BuiltAt(op.origin))};
}

void Saturations::Report() const {
  for (const auto& [scale, worst] : by_scale_) LOG(WARNING) << "check_nan_inf: " << worst.message;
}

}  // namespace lodrt
