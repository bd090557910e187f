// `linear` and `outer_sum` on cuBLAS.

#include "framework/ir/op_registry.h"
#include "operators/primitives/move.h"
#include "operators/primitives/running_total.h"
#include "operators/products/product_shape.h"
#include "platform/cuda/context.h"

namespace lodrt::cuda {
namespace {

// A dense row-major matrix, which the product may read as its transpose.
struct Matrix {
  const std::byte* data;
  bool transposed;
};

class Gemm {
 public:
  explicit Gemm(const KernelSpec& spec)
      : dtype_(spec.Out().dtype), allow_tf32_(spec.settings.allow_tf32) {}

  // out[m, n] = a[m, k] * b[k, n], plus what `out` held if `adds`.
  void operator()(const Device& device, std::byte* out, bool adds, Matrix a, Matrix b, int64_t m,
                  int64_t k, int64_t n) const {
    if (m == 0 || k == 0 || n == 0) return device.Zero(out, adds ? 0 : m * n * SizeOf(dtype_));
    const Context context;
    const bool wide = dtype_ == DType::kFloat64;
    const cudaDataType type = wide ? CUDA_R_64F : CUDA_R_32F;
    const cublasComputeType_t compute = wide          ? CUBLAS_COMPUTE_64F
                                        : allow_tf32_ ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                      : CUBLAS_COMPUTE_32F;
    const auto operation = [](Matrix matrix) {
      return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    VisitFloat(dtype_, [&]<typename T>() {
      const T alpha = 1;
      const T beta = adds ? 1 : 0;
      // cuBLAS is column-major, and so sees every matrix transposed: it computes b' * a'.
      Check(cublasGemmEx_64(context.blas(), operation(b), operation(a), n, m, k, &alpha, b.data,
                            type, b.transposed ? k : n, a.data, type, a.transposed ? m : k, &beta,
                            out, type, n, compute, CUBLAS_GEMM_DEFAULT),
            "multiplying matrices");
    });
  }

  int64_t element_bytes() const { return SizeOf(dtype_); }

 private:
  DType dtype_;
  bool allow_tf32_;
};

RowKernel MakeLinear(const KernelSpec& spec) {
  return [gemm = Gemm(spec), shape = ProductShape(spec.In(0), spec.Out()),
          transpose = spec.op.Int("transpose") != 0](const RowArgs& args) {
    const bool has_addend = args.in.size() > 2;
    if (has_addend) {
      const int64_t bytes = shape.n * gemm.element_bytes();
      MoveRows(args.context, args.out[0].data, {bytes}, args.in[2].data,
               {args.in[2].stride * gemm.element_bytes()}, args.rows, bytes);
    }
    gemm(args.context.device, args.out[0].data, has_addend, {args.in[0].data, false},
         {args.in[1].data, transpose}, args.rows * shape.per_row, shape.k, shape.n);
  };
}

RowKernel MakeOuterSum(const KernelSpec& spec) {
  const ProductShape shape(spec.In(0), spec.In(1));
  return SumInBlocks(spec, shape.per_row, [gemm = Gemm(spec), shape](const RowArgs& args) {
    gemm(args.context.device, args.out[0].data, true, {args.in[0].data, true},
         {args.in[1].data, false}, shape.k, args.rows * shape.per_row, shape.n);
  });
}

const auto kLinear = DefineOp("linear").RowKernelOn(DeviceKind::kCuda, MakeLinear);
const auto kOuterSum = DefineOp("outer_sum").RowKernelOn(DeviceKind::kCuda, MakeOuterSum);

}  // namespace
}  // namespace lodrt::cuda
