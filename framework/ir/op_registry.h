#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "framework/ir/infer_context.h"
#include "framework/ir/kernel_types.h"
#include "framework/ir/program.h"

namespace lodrt {

class Builder;
class GradContext;

// What passes may assume about an operator.
enum class OpClass {
  kGeneral,
  kRowWise,  // Output row i depends on row i of the inputs alone. Only these move or fuse.
  kRowSum,   // Its one rowless output is the sum of a term for each row.
  kUpdate,   // It changes state, after all other work of a run, and cannot fail.
};

// What an input accepts, as a sum of these. By default, any tensor.
enum Accepts : unsigned {
  kAnyTensor = 0,
  kFloats = 1U << 0U,
  kIntegers = 1U << 1U,
  kNumbers = kFloats | kIntegers,
  kRowlessOnly = 1U << 2U,
  kRowsOnly = 1U << 3U,
  kSameDType = 1U << 4U,  // As the first input.
  kOrSparse = 1U << 5U,
  kOrRankTable = 1U << 6U,
  kUpdateOnly = 1U << 7U,
  kUpdatedState = 1U << 8U,
  kOptional = 1U << 9U,   // So must all later inputs be.
  kRepeated = 1U << 10U,  // Last input only: one or more.
  kArrayOnly = 1U << 11U,
  kRankTableOnly = 1U << 12U,
};

// What an operator does to the batch as a whole. A value is arranged if the batch decides which
// rows it has, or in what order, although each row still belongs to one sample.
enum class BatchRole {
  kKeeps,
  kArranges,
  kRestores,  // It takes its first input back to the samples' own order.
};

// What sets one matrix product apart from another. Each combination that has kernels is an
// operator, and product.h reads them all alike.
struct ProductKind {
  enum class Form {
    kLinear,    // Each row of x times the weights y, plus an addend if there is one.
    kOuterSum,  // The sum of the outer products of the rows of x and y: a gradient on weights.
  };
  enum class Format {
    kPlain,
    kPacked,  // The weights are in the layout of the CPU's vector kernel.
    kFp8,     // Both operands are FP8 codes.
  };
  enum class Sharing {
    kNone,
    kById,        // Rows of x with one id are equal, so the work is done once for each id.
    kSummedById,  // The reader adds up the results for each id, so x is added up first.
  };

  Form form = Form::kLinear;
  Format format = Format::kPlain;
  Sharing sharing = Sharing::kNone;

  bool operator==(const ProductKind&) const = default;
};

// In the order of Attr's alternatives.
enum class AttrKind { kInt, kFloat, kString, kInts };

// Everything about one operator. Its file fills this in through DefineOp.
struct OpDef {
  struct Input {
    std::string name;
    unsigned accepts;
  };
  struct Kernels {
    RowKernelFactory rows;
    KernelFactory values;
  };

  std::string type;
  std::vector<Input> inputs = {};
  std::map<std::string, AttrKind> attrs = {};
  OpClass op_class = OpClass::kGeneral;
  std::optional<ProductKind> product = std::nullopt;

  std::function<void(InferContext&)> infer = nullptr;
  std::function<void(const GradContext&)> gradient = nullptr;

  // In place of kernels: emits the operators that it stands for, on the given inputs.
  std::function<Vars(Builder&, const Op&, const Vars&)> expand = nullptr;

  // Most operators have one set of kernels for every device. A device's own set comes first.
  Kernels kernels = {};
  std::array<RowKernelFactory, 2> device_kernels = {};  // By DeviceKind.

  // For a general operator whose result for one sample may depend on another.
  bool (*mixes_samples)(const Op&) = nullptr;

  BatchRole batch_role = BatchRole::kKeeps;

  // Before a kernel runs, its inputs are checked to have equally many samples. This is for an
  // operator whose inputs may differ in that, or whose kernel checks for itself.
  bool (*skips_sample_check)(const Op&) = nullptr;

  // Where `moves` says so, each element of an output is zero or a copy from one of these inputs, so
  // ids keep their symbols (symbol_flow.h). The number of a repeated input stands for all repeats.
  std::vector<size_t> moved_inputs = {};
  bool (*moves)(const Op&) = nullptr;

  // Whether a moved input that has no symbols is taken to hold ids of those that another has.
  bool lends_symbols = false;

  // Roughly the multiply-adds of one row. Without it, the elements that a row reads and writes.
  std::function<int64_t(const KernelSpec&)> row_cost = nullptr;

  bool recomputed = false;     // A loop's gradient computes it again instead of saving it.
  bool training_only = false;  // At inference its output is its first input.
  bool internal = false;       // Only passes may emit it, so files never hold it.

  bool works_on_rows() const {
    return op_class == OpClass::kRowWise || op_class == OpClass::kRowSum;
  }
};

// Registers an operator when its library loads, and describes it through chained calls:
//   const auto kRelu = DefineOp("relu").RowWise().Input("x", kFloats).Infer(...).RowKernel(...);
class DefineOp {
 public:
  explicit DefineOp(const std::string& type);

  DefineOp& RowWise() { return Set(def_->op_class, OpClass::kRowWise); }
  DefineOp& RowSum() { return Set(def_->op_class, OpClass::kRowSum); }
  DefineOp& Update() { return Set(def_->op_class, OpClass::kUpdate); }
  // It also sets the class, which follows from the form.
  DefineOp& Product(ProductKind kind);

  DefineOp& Recomputed() { return Set(def_->recomputed, true); }
  DefineOp& TrainingOnly() { return Set(def_->training_only, true); }
  DefineOp& MixesSamples(bool (*rule)(const Op&)) { return Set(def_->mixes_samples, rule); }
  DefineOp& SkipsSampleCheck(bool (*rule)(const Op&) = Always) {
    return Set(def_->skips_sample_check, rule);
  }
  DefineOp& Role(BatchRole role) { return Set(def_->batch_role, role); }
  DefineOp& Moves(std::vector<size_t> inputs = {0}, bool (*rule)(const Op&) = Always);
  DefineOp& LendsSymbols() { return Set(def_->lends_symbols, true); }
  DefineOp& Internal() { return Set(def_->internal, true); }

  DefineOp& Input(const std::string& name, unsigned accepts = kAnyTensor);
  DefineOp& Attr(const std::string& name, AttrKind kind) { return Set(def_->attrs[name], kind); }

  DefineOp& Infer(decltype(OpDef::infer) rule) { return Set(def_->infer, std::move(rule)); }
  DefineOp& Gradient(decltype(OpDef::gradient) rule) {
    return Set(def_->gradient, std::move(rule));
  }
  DefineOp& Expand(decltype(OpDef::expand) rule) { return Set(def_->expand, std::move(rule)); }
  DefineOp& RowCost(decltype(OpDef::row_cost) rule) { return Set(def_->row_cost, std::move(rule)); }

  // A row-wise or row-summing operator needs only a row kernel. If it has both kinds, the row
  // kernel serves the planned buffers of a loop and the other serves everything else.
  DefineOp& RowKernel(RowKernelFactory factory) {
    return Set(def_->kernels.rows, std::move(factory));
  }
  DefineOp& PlannedKernel(KernelFactory factory) {
    return Set(def_->kernels.values, std::move(factory));
  }
  DefineOp& Kernel(void (*kernel)(const KernelArgs&));

  DefineOp& RowKernelOn(DeviceKind device, RowKernelFactory factory) {
    return Set(def_->device_kernels[static_cast<size_t>(device)], std::move(factory));
  }

 private:
  static bool Always(const Op& /*op*/) { return true; }

  template <typename T>
  DefineOp& Set(T& field, T value) {
    field = std::move(value);
    return *this;
  }

  OpDef* def_;
};

// Whether the result for one sample, or for one sequence of a step, depends on the others.
bool MixesSamples(const Program& program, const Op& op, const std::vector<VarType>& outputs);
bool MixesSamples(const Program& program, const Op& op);

// The operators that `op` stands for, which is itself unless it is fused.
std::vector<Origin> PartsOf(const Op& op);

// Throws for an unknown type.
const OpDef& FindOp(std::string_view type);

const std::map<std::string, OpDef, std::less<>>& AllOps();

}  // namespace lodrt
