// cuBLAS's general product, column-major, with the checks that its documentation gives.

#include <cublas_v2.h>

#include <algorithm>
#include <array>
#include <bit>

using lodrt::emulation::Holds;
using lodrt::emulation::Memory;

struct EmulatedBlas {
  cudaStream_t stream = nullptr;
};

namespace {

// Rows by columns, after the operation.
struct Matrix {
  const void* data;
  cublasOperation_t op;
  int64_t rows, columns, leading;

  int64_t Index(int64_t row, int64_t column) const {
    return op == CUBLAS_OP_N ? row + column * leading : column + row * leading;
  }

  bool IsValid(size_t element) const {
    if (rows < 0 || columns < 0 ||
        leading < std::max<int64_t>(1, op == CUBLAS_OP_N ? rows : columns))
      return false;
    return rows == 0 || columns == 0 ||
           (reinterpret_cast<uintptr_t>(data) % element == 0 &&
            Holds(Memory::kDevice, data, (Index(rows - 1, columns - 1) + 1) * element));
  }
};

template <typename T>
T Element(const Matrix& matrix, int64_t row, int64_t column, bool tf32) {
  const T value = static_cast<const T*>(matrix.data)[matrix.Index(row, column)];
  if (!tf32) return value;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(static_cast<float>(value)) + 0x1000U) &
                              ~0x1FFFU);
}

template <typename T>
cublasStatus_t Multiply(Matrix a, Matrix b, Matrix c, const void* alpha, const void* beta,
                        bool tf32) {
  if (!a.IsValid(sizeof(T)) || !b.IsValid(sizeof(T)) || !c.IsValid(sizeof(T)))
    return CUBLAS_STATUS_INVALID_VALUE;
  ++lodrt_emulation_counters.launches;
  lodrt::emulation::Queue(
      [=, alpha = *static_cast<const T*>(alpha), beta = *static_cast<const T*>(beta)] {
        for (int64_t column = 0; column < c.columns; ++column) {
          for (int64_t row = 0; row < c.rows; ++row) {
            T sum = 0;
            for (int64_t i = 0; i < a.columns; ++i)
              sum += Element<T>(a, row, i, tf32) * Element<T>(b, i, column, tf32);
            T& out = static_cast<T*>(const_cast<void*>(c.data))[c.Index(row, column)];
            out = beta == 0 ? alpha * sum
                            : alpha * sum + beta * out;  // With beta 0, c need not be valid.
          }
        }
      });
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t status) {
  constexpr std::array kTexts = {"success", "not initialized", "allocation failed", "invalid value",
                                 "not supported"};
  return kTexts.at(status);
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new EmulatedBlas;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t op_a,
                               cublasOperation_t op_b, int64_t m, int64_t n, int64_t k,
                               const void* alpha, const void* a, cudaDataType a_type, int64_t lda,
                               const void* b, cudaDataType b_type, int64_t ldb, const void* beta,
                               void* c, cudaDataType c_type, int64_t ldc,
                               cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  if (handle == nullptr || !IsUsable(handle->stream)) return CUBLAS_STATUS_NOT_INITIALIZED;
  const bool wide = compute == CUBLAS_COMPUTE_64F;
  if (a_type != b_type || a_type != c_type || wide != (a_type == CUDA_R_64F))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return (wide ? Multiply<double> : Multiply<float>)({a, op_a, m, k, lda}, {b, op_b, k, n, ldb},
                                                     {c, CUBLAS_OP_N, m, n, ldc}, alpha, beta,
                                                     compute == CUBLAS_COMPUTE_32F_FAST_TF32);
}
