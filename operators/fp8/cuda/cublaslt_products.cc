// `fp8_linear` and `fp8_outer_sum` on cuBLASLt.

#include <cublasLt.h>

#include <algorithm>
#include <memory>

#include "framework/ir/op_registry.h"
#include "operators/fp8/codes_kernels.h"
#include "operators/primitives/launch.h"
#include "operators/primitives/move.h"
#include "operators/primitives/running_total.h"
#include "operators/products/product_shape.h"
#include "platform/cuda/context.h"
#include "platform/error.h"

namespace lodrt::cuda {
namespace {

using kernels::kFp8Run;

constexpr const char* kAction = "multiplying FP8 matrices";

// What cuBLAS recommends for the GPUs that need most.
constexpr uint64_t kWorkspaceBytes = 32 << 20;

// The codes of a dense row-major matrix, whose rows have a multiple of kFp8Run.
struct Operand {
  const std::byte* codes;
  int64_t rows;
  cudaDataType type;
  const float* factor;  // On the device: the inverse of the scale.
};

template <typename Object, typename... Parameters, typename... Arguments>
auto Create(cublasStatus_t (*create)(Object**, Parameters...), cublasStatus_t (*destroy)(Object*),
            Arguments... arguments) {
  Object* object = nullptr;
  Check(create(&object, arguments...), kAction);
  return std::unique_ptr<Object, decltype(destroy)>(object, destroy);
}

template <typename Value>
void Set(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t name, Value value) {
  Check(cublasLtMatmulDescSetAttribute(product, name, &value, sizeof(Value)), kAction);
}

template <typename Value>
void Set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name,
         Value value) {
  Check(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof(Value)), kAction);
}

// Of every row. Unless it is told, the heuristic counts on 256 bytes, which a step's slice lacks.
uint32_t Alignment(const std::byte* first, int64_t row_bytes) {
  return 1U << std::countr_zero(reinterpret_cast<uintptr_t>(first) | row_bytes | 256U);
}

// out[x.rows, y.rows] = x * transpose(y), plus what `out` held if `adds`. Both have k columns.
// cuBLASLt is column-major, so this is its "TN" product of y and x: the one that FP8 allows.
void Multiply(const Device& device, std::byte* out, bool adds, const Operand& x, const Operand& y,
              int64_t k) {
  const Buffer workspace = device.pool().Allocate(kWorkspaceBytes);
  const Context context;
  auto* const handle = reinterpret_cast<cublasLtHandle_t>(context.blas());  // As its manual allows.

  const auto product =
      Create(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  Set(product.get(), CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  Set(product.get(), CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, y.factor);
  Set(product.get(), CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, x.factor);
  const auto layout = [](cudaDataType type, int64_t rows, int64_t columns) {
    return Create(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, type, rows, columns,
                  rows);
  };
  const auto a = layout(y.type, k, y.rows);
  const auto b = layout(x.type, k, x.rows);
  const auto c = layout(CUDA_R_32F, y.rows, x.rows);

  const auto preference = Create(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
  const uint32_t out_alignment = Alignment(out, y.rows * SizeOf(DType::kFloat32));
  Set(preference.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  Set(preference.get(), CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, Alignment(y.codes, k));
  Set(preference.get(), CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, Alignment(x.codes, k));
  Set(preference.get(), CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, out_alignment);
  Set(preference.get(), CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, out_alignment);

  // The library keeps a cache of these choices.
  cublasLtMatmulHeuristicResult_t choice{};
  int found = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(handle, product.get(), a.get(), b.get(), c.get(), c.get(),
                                     preference.get(), 1, &choice, &found);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) Check(status, kAction);
  if (status != CUBLAS_STATUS_SUCCESS || found == 0) {
    Fail(ErrorKind::kRuntime,
         "cuBLASLt has no FP8 product of {} by {} and {} by {} on this GPU. Build this product "
         "outside lr.fp8.autocast, or turn the flag optimize off to have it emulated.",
         x.rows, k, k, y.rows);
  }

  const float alpha = 1;
  const float beta = adds ? 1 : 0;
  Check(cublasLtMatmul(handle, product.get(), &alpha, y.codes, a.get(), x.codes, b.get(), &beta,
                       out, c.get(), out, c.get(), &choice.algo, workspace.get(), kWorkspaceBytes,
                       context.stream()),
        kAction);
}

cudaDataType TypeOf(const KernelSpec& spec, std::string_view format) {
  return ParseFp8Format(spec.op.String(format)) == kE4M3 ? CUDA_R_8F_E4M3 : CUDA_R_8F_E5M2;
}

// The rows of x are cuBLASLt's n, which may be any number.
RowKernel MakeLinear(const KernelSpec& spec) {
  return [shape = ProductShape(spec.In(0), spec.Out()), x_type = TypeOf(spec, "x_format"),
          y_type = TypeOf(spec, "y_format")](const RowArgs& args) {
    Multiply(args.context.device, args.out[0].data, false,
             {args.in[0].data, args.rows * shape.per_row, x_type, args.in[2].Row<float>(0)},
             {args.in[1].data, shape.n, y_type, args.in[3].Row<float>(0)}, shape.k);
  };
}

Buffer Transposed(const RunContext& context, const View& codes, int64_t rows, int64_t columns) {
  const int64_t padded = RoundUp(rows, kFp8Run);
  Buffer out = context.device.pool().Allocate(columns * padded);
  ForRows(context, {padded / kFp8Run, columns},
          kernels::Fp8Transpose{reinterpret_cast<uint8_t*>(out.get()), codes.Row<uint8_t>(0), rows,
                                columns, padded});
  return out;
}

// Here the rows of the batch are k. So both operands are transposed, and padded with zeros.
RowKernel MakeBlockSum(const KernelSpec& spec) {
  return
      [padded = ProductShape(spec.In(0), spec.In(1)), shape = spec.Out().shape,
       x_type = TypeOf(spec, "x_format"), y_type = TypeOf(spec, "y_format")](const RowArgs& args) {
        const Device& device = args.context.device;
        const int64_t rows = args.rows * padded.per_row;
        const Buffer x = Transposed(args.context, args.in[0], rows, padded.k);
        const Buffer y = Transposed(args.context, args.in[1], rows, padded.n);
        const auto add_to = [&](std::byte* sum) {
          Multiply(device, sum, true, {x.get(), shape[0], x_type, args.in[2].Row<float>(0)},
                   {y.get(), padded.n, y_type, args.in[3].Row<float>(0)}, RoundUp(rows, kFp8Run));
        };
        if (padded.n == shape[1]) return add_to(args.out[0].data);

        const LoDTensor wide = device.Zeros(DType::kFloat32, {padded.n}, shape[0]);
        const int64_t bytes = shape[1] * SizeOf(DType::kFloat32);
        MoveRows(args.context, wide.data(), {wide.row_bytes()}, args.out[0].data, {bytes}, shape[0],
                 bytes);
        add_to(wide.data());
        MoveRows(args.context, args.out[0].data, {bytes}, wide.data(), {wide.row_bytes()}, shape[0],
                 bytes);
      };
}

RowKernel MakeOuterSum(const KernelSpec& spec) {
  return SumInBlocks(spec, ProductShape(spec.In(0), spec.In(1)).per_row, MakeBlockSum(spec));
}

const auto kLinear = DefineOp("fp8_linear").RowKernelOn(DeviceKind::kCuda, MakeLinear);
const auto kOuterSum = DefineOp("fp8_outer_sum").RowKernelOn(DeviceKind::kCuda, MakeOuterSum);

}  // namespace
}  // namespace lodrt::cuda
