#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "framework/ir/kernel_types.h"
#include "framework/ir/program.h"
#include "framework/runtime/device.h"
#include "framework/tensor/value.h"
#include "platform/flags.h"
#include "platform/thread_pool.h"
#include "platform/vector_isa.h"

namespace lodrt {

class Watcher;

struct RunContext {
  // Sharing work with another thread pays from about this many multiply-adds for each.
  static constexpr int64_t kCostPerThread = int64_t{1} << 17;

  const Device& device;
  int threads;                 // That this piece of work may use.
  int run_threads;             // That the whole run may use.
  Watcher* watcher = nullptr;  // Null unless the run is being debugged or profiled.
  VectorIsa isa = VectorIsa::kBaseline;

  int ThreadsFor(int64_t count, int64_t cost_each) const {
    if (threads == 1) return 1;
    const double worth =
        static_cast<double>(count) * static_cast<double>(cost_each) / kCostPerThread;
    return static_cast<int>(
        std::max(1.0, std::min<double>(worth, std::min<int64_t>(threads, count))));
  }

  // The context of one of `parts` tasks that run side by side.
  RunContext Share(int parts) const {
    return {device, (threads + parts - 1) / parts, run_threads, watcher, isa};
  }

  // Calls body(begin, end) on disjoint ranges that cover [0, count).
  template <typename Body>
  void ParallelFor(int64_t count, int64_t cost_each, const Body& body) const {
    const int parts = ThreadsFor(count, cost_each);
    if (parts == 1) return body(int64_t{0}, count);
    const auto task = [&](int part) { body(count * part / parts, count * (part + 1) / parts); };
    RunTasks(parts, run_threads, std::cref(task));
  }
};

// The values of a program's variables during one run.
class Frame {
 public:
  explicit Frame(size_t num_vars) : owned_(num_vars), values_(num_vars) {}

  const Value& Get(Var var) const { return *values_[var]; }
  const LoDTensor& Tensor(Var var) const { return std::get<LoDTensor>(Get(var)); }
  const Value& Set(Var var, Value value) {
    return *(values_[var] = &(owned_[var] = std::move(value)));
  }
  void Release(Var var) { Set(var, {}); }

  // `value` must outlive its use.
  void Refer(Var var, const Value& value) { values_[var] = &value; }

 private:
  std::vector<Value> owned_;
  std::vector<const Value*> values_;
};

// An operator as the planner hands it to a kernel factory. All of it outlives the kernel.
struct KernelSpec {
  const Program& program;
  const Op& op;
  const Device& device;
  const Settings& settings;

  const VarType& In(size_t i) const { return program.Type(op.inputs[i]); }
  const VarType& Out(size_t i = 0) const { return program.Type(op.outputs[i]); }
};

// A general kernel reads values and makes its outputs.
struct KernelArgs {
  const RunContext& context;
  const Program& program;
  const Op& op;
  Frame& frame;

  const Value& Get(size_t i) const { return frame.Get(op.inputs[i]); }
  const LoDTensor& In(size_t i) const { return frame.Tensor(op.inputs[i]); }
  const std::string& InputName(size_t i) const { return program.Name(op.inputs[i]); }
  void Set(Value value, size_t i = 0) const { frame.Set(op.outputs[i], std::move(value)); }

  // Throws unless the tensors and rank tables among the inputs have equally many samples.
  void CheckSamples() const;

  // Makes output i with its inferred dtype and row shape, and undefined content.
  const LoDTensor& Allocate(int64_t rows, LoD lod = {}, size_t i = 0) const;
};

// Dense rows in device memory. A rowless tensor has stride 0, so it reads as the same row.
struct View {
  std::byte* data;
  int64_t stride;  // In elements.

  static View Of(const LoDTensor& tensor) {
    return {tensor.data(), tensor.has_rows() ? tensor.width() : 0};
  }

  template <typename T>
  T* Row(int64_t row) const {
    return reinterpret_cast<T*>(data) + row * stride;
  }
};

// A row kernel fills outputs that already exist, and allocates nothing, so a loop can call it on
// planned buffers. That of a row-summing operator adds to its output.
struct RowArgs {
  const RunContext& context;
  std::span<const View> in;
  std::span<const View> out;
  int64_t rows;
};

// Waits for the device, and throws if a kernel has met bad data since the run began.
void RaiseDeviceFault(const Device& device);

// An operator with its kernels chosen. Errors leave it with the operator's type and origin added.
class CompiledOp {
 public:
  explicit CompiledOp(const KernelSpec& spec);

  const Op& op() const { return *op_; }
  bool has_row_kernel() const { return row_kernel_ != nullptr; }
  int64_t row_cost() const { return row_cost_; }

  void Run(const RunContext& context, Frame& frame) const;
  void RunRows(const RowArgs& args) const;

 private:
  void RunUnwatched(const KernelArgs& args) const;
  void RunOnWholeTensors(const KernelArgs& args) const;

  const Program* program_;
  const Op* op_;
  Kernel kernel_;
  RowKernel row_kernel_;
  int64_t row_cost_ = 0;
  bool pairs_samples_ = true;
};

}  // namespace lodrt
