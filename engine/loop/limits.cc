#include "engine/loop/limits.h"

#include <algorithm>
#include <set>

#include "framework/ir/product.h"

namespace lodrt {
namespace {

// In a double, which the sum of any rows fits.
double Bytes(const Program& program, const std::set<Var>& vars) {
  double bytes = 0;
  for (const Var var : vars) {
    const VarType& type = program.Type(var);
    if (type.is_tensor()) bytes += static_cast<double>(type.width() * SizeOf(type.dtype));
  }
  return bytes;
}

int64_t HowManyFit(double room, double each, int64_t fewest, int64_t most) {
  return static_cast<int64_t>(
      std::clamp(room / (each + 1), static_cast<double>(fewest), static_cast<double>(most)));
}

}  // namespace

// More sequences and rows share each reading of the weights. A loop with few weights for its state
// is better off with few, which then stay in the cache for many steps. But a loop within a
// step takes many small steps of its own, whose fixed costs only several sequences pay for.
Device::LoopLimits LimitsFor(const Program& program, const Loop& loop, const Device& device) {
  constexpr double kChunkPerWeights = 16;
  constexpr int64_t kFewestAroundLoop = 8;
  std::set<Var> state;
  for (const auto& memory : loop.memories) state.insert(memory.update);
  std::set<Var> chunk = state;
  for (const auto& input : loop.step_inputs) chunk.insert(input.inner);
  for (const auto& output : loop.stacked) chunk.insert(output.inner);
  std::set<Var> step_weights;
  std::set<Var> weights;
  for (const auto& op : loop.ops) {
    if (op->stage == Stage::kBefore) chunk.insert(op->outputs.begin(), op->outputs.end());
    if (op->stage == Stage::kAfter) chunk.insert(op->inputs.begin(), op->inputs.end());
    const std::optional<Product> product = AsProduct(program, *op);
    if (!product || product->kind.form != Product::Form::kLinear) continue;
    weights.insert(product->y);
    if (op->stage == Stage::kStep) step_weights.insert(product->y);
  }
  std::erase_if(chunk, [&](Var var) { return program.Type(var).depth != 0; });

  Device::LoopLimits limits = device.loop_limits();
  const bool nests =
      std::ranges::any_of(loop.ops, [](const auto& op) { return op->loop != nullptr; });
  limits.sequences = HowManyFit(
      static_cast<double>(limits.state_bytes) + Bytes(program, step_weights), Bytes(program, state),
      nests ? std::min(kFewestAroundLoop, limits.sequences) : 1, limits.sequences);
  limits.chunk_rows = HowManyFit(
      static_cast<double>(limits.chunk_bytes) + kChunkPerWeights * Bytes(program, weights),
      Bytes(program, chunk), limits.sequences, limits.chunk_rows);
  return limits;
}

}  // namespace lodrt
