// cuBLASLt's FP8 product, column-major, with the requirements that its documentation gives.

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

using lodrt::emulation::Holds;
using lodrt::emulation::Memory;

struct EmulatedProduct {
  cublasComputeType_t compute;
  cudaDataType scale_type;
  cublasOperation_t op_a = CUBLAS_OP_N;
  const float* a_scale = nullptr;
  const float* b_scale = nullptr;
};

struct EmulatedLayout {
  cudaDataType type;
  int64_t rows, columns, leading;

  bool operator==(const EmulatedLayout&) const = default;

  bool is_fp8() const { return type == CUDA_R_8F_E4M3 || type == CUDA_R_8F_E5M2; }
  int64_t element() const { return is_fp8() ? 1 : 4; }
  int64_t bytes() const { return ((columns - 1) * leading + rows) * element(); }
};

namespace {

template <typename T>
cublasStatus_t Assign(T& field, const void* value, size_t bytes) {
  if (bytes != sizeof(T)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&field, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T>
cublasStatus_t Make(T** out, const T& value) {
  *out = new T(value);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T>
cublasStatus_t Destroy(T* object) {
  delete object;
  return CUBLAS_STATUS_SUCCESS;
}

bool HasFp8Units() {
  int gpu = 0;
  int major = 0;
  int minor = 0;
  cudaGetDevice(&gpu);
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, gpu);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, gpu);
  return major > 8 || (major == 8 && minor == 9);
}

// B is never transposed here, so the layout is "TN" if A is.
cublasStatus_t CheckProblem(const EmulatedProduct& product, const EmulatedLayout& a,
                            const EmulatedLayout& b, const EmulatedLayout& c,
                            const EmulatedLayout& d) {
  if (!HasFp8Units() || product.compute != CUBLAS_COMPUTE_32F || product.scale_type != CUDA_R_32F ||
      product.op_a != CUBLAS_OP_T || !a.is_fp8() || !b.is_fp8() ||
      (a.type == CUDA_R_8F_E5M2 && b.type == CUDA_R_8F_E5M2) || d.type != CUDA_R_32F) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  if (c != d || a.rows != b.rows || a.columns != d.rows || b.columns != d.columns)
    return CUBLAS_STATUS_INVALID_VALUE;
  for (const EmulatedLayout& layout : {a, b, d}) {
    if (layout.rows < 1 || layout.columns < 1 || layout.leading < layout.rows)
      return CUBLAS_STATUS_INVALID_VALUE;
    if (layout.rows * layout.element() % 16 != 0 || layout.leading * layout.element() % 16 != 0)
      return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  return CUBLAS_STATUS_SUCCESS;
}

bool IsOnDevice(const void* first, size_t bytes, size_t alignment) {
  return reinterpret_cast<uintptr_t>(first) % alignment == 0 &&
         Holds(Memory::kDevice, first, bytes);
}

// From the formats' definitions, and not from the code under test.
std::array<float, 256> Values(cudaDataType type) {
  const int mantissa_bits = type == CUDA_R_8F_E4M3 ? 3 : 2;
  const int bias = type == CUDA_R_8F_E4M3 ? 7 : 15;
  std::array<float, 256> values{};
  for (int code = 0; code < 128; ++code) {
    const int exponent = code >> mantissa_bits;
    const float fraction = std::ldexp(static_cast<float>(code), -mantissa_bits) - exponent;
    values[code] =
        exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
    if (type == CUDA_R_8F_E5M2 && exponent == 31) values[code] = fraction == 0 ? INFINITY : NAN;
    if (code == 127) values[code] = NAN;
    values[code + 128] = -values[code];
  }
  return values;
}

// Hopper's units add 32 products at a time, and first cut each off 13 bits below the leading bit of
// the largest.
constexpr int64_t kBlockTerms = 32;
constexpr int kFractionBits = 13;

float AddBlock(const std::array<float, kBlockTerms>& terms) {
  float largest = 0;
  for (const float term : terms) largest = std::max(largest, std::abs(term));
  const bool cuts = largest > 0 && std::isfinite(largest);
  const float unit = cuts ? std::ldexp(1.0F, std::ilogb(largest) - kFractionBits) : 1;
  float sum = 0;
  for (const float term : terms) sum += std::trunc(term / unit) * unit;
  return sum;
}

}  // namespace

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product, cublasComputeType_t compute,
                                        cudaDataType scale_type) {
  return Make(product, {compute, scale_type});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) { return Destroy(product); }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  if (name == CUBLASLT_MATMUL_DESC_TRANSA) return Assign(product->op_a, value, bytes);
  return Assign(name == CUBLASLT_MATMUL_DESC_A_SCALE_POINTER ? product->a_scale : product->b_scale,
                value, bytes);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return Make(layout, {type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return Destroy(layout);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return Make(preference, {});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return Destroy(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return Assign(preference->workspace_bytes, value, bytes);
  return Assign(preference->alignments[name], value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (wanted < 1) return CUBLAS_STATUS_INVALID_VALUE;
  *found = 0;
  const cublasStatus_t status = CheckProblem(*product, *a, *b, *c, *d);
  if (status != CUBLAS_STATUS_SUCCESS) return status;
  for (const uint32_t alignment : preference->alignments) {
    if (alignment < 16) return CUBLAS_STATUS_SUCCESS;
  }
  results[(*found)++] = {*preference};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  if (handle == nullptr || !IsUsable(stream)) return CUBLAS_STATUS_NOT_INITIALIZED;
  const cublasStatus_t status = CheckProblem(*product, *a_layout, *b_layout, *c_layout, *d_layout);
  if (status != CUBLAS_STATUS_SUCCESS) return status;
  const auto is_scale = [](const float* scale) {
    return scale == nullptr || IsOnDevice(scale, sizeof(float), 16);
  };
  if (!IsOnDevice(a, a_layout->bytes(), algorithm->alignments[0]) ||
      !IsOnDevice(b, b_layout->bytes(), algorithm->alignments[1]) ||
      !IsOnDevice(c, c_layout->bytes(), algorithm->alignments[2]) ||
      !IsOnDevice(d, d_layout->bytes(), algorithm->alignments[3]) || !is_scale(product->a_scale) ||
      !is_scale(product->b_scale) || workspace_bytes < algorithm->workspace_bytes ||
      (workspace_bytes > 0 && !IsOnDevice(workspace, workspace_bytes, 256))) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }

  ++lodrt_emulation_counters.launches;
  lodrt::emulation::Queue([a = static_cast<const uint8_t*>(a), b = static_cast<const uint8_t*>(b),
                           c = static_cast<const float*>(c), d = static_cast<float*>(d),
                           product = *product, left = *a_layout, right = *b_layout, out = *d_layout,
                           alpha = *static_cast<const float*>(alpha),
                           beta = *static_cast<const float*>(beta)] {
    const auto a_values = Values(left.type);
    const auto b_values = Values(right.type);
    const auto read = [](const float* scale) { return scale != nullptr ? *scale : 1; };
    const float factor = alpha * read(product.a_scale) * read(product.b_scale);
    for (int64_t column = 0; column < out.columns; ++column) {
      for (int64_t row = 0; row < out.rows; ++row) {
        float sum = 0;
        for (int64_t first = 0; first < left.rows; first += kBlockTerms) {
          std::array<float, kBlockTerms> terms{};
          for (int64_t i = first; i < std::min(left.rows, first + kBlockTerms); ++i) {
            terms[i - first] =
                a_values[a[row * left.leading + i]] * b_values[b[column * right.leading + i]];
          }
          sum += AddBlock(terms);
        }
        const int64_t at = row + column * out.leading;
        d[at] = beta == 0 ? factor * sum : factor * sum + beta * c[at];
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
