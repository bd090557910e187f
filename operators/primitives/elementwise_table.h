#pragma once

// Every elementwise function, once: X(operator, inputs, dtypes, formula of a and b).
// scalar_math.h and vector_math-inl.h each give the formulas' names a meaning, so one line here
// makes the operator, its plain kernel and its instruction in row programs. K is a constant.
#define LODRT_ELEMENTWISE_FUNCTIONS(X)                                                  \
  X(add, 2, kNumbers, Add(a, b))                                                        \
  X(sub, 2, kNumbers, Sub(a, b))                                                        \
  X(mul, 2, kNumbers, Mul(a, b))                                                        \
  X(div, 2, kFloats, Div(a, b))                                                         \
  X(pow, 2, kFloats, Pow(a, b))                                                         \
  X(maximum, 2, kNumbers, Maximum(a, b))                                                \
  X(minimum, 2, kNumbers, Minimum(a, b))                                                \
  X(neg, 1, kNumbers, Neg(a))                                                           \
  X(abs, 1, kNumbers, Abs(a))                                                           \
  X(sign, 1, kNumbers, Select(Gt(a, K(0)), K(1), Select(Lt(a, K(0)), K(-1), a)))        \
  X(exp, 1, kFloats, Exp(a))                                                            \
  X(log, 1, kFloats, Log(a))                                                            \
  X(sqrt, 1, kFloats, Sqrt(a))                                                          \
  X(rsqrt, 1, kFloats, Div(K(1), Sqrt(a)))                                              \
  X(sin, 1, kFloats, Sin(a))                                                            \
  X(cos, 1, kFloats, Cos(a))                                                            \
  X(tanh, 1, kFloats, Tanh(a))                                                          \
  X(sigmoid, 1, kFloats, Sigmoid(a))                                                    \
  X(relu, 1, kFloats, Select(Lt(a, K(0)), K(0), a))                                     \
  X(leaky_relu, 2, kFloats, Select(Gt(a, K(0)), a, Mul(a, b)))                          \
  X(elu, 2, kFloats, Select(Gt(a, K(0)), a, Mul(Expm1(a), b)))                          \
  X(softplus, 1, kFloats, Add(Maximum(a, K(0)), Log1p(Exp(Neg(Abs(a))))))               \
  X(normal_cdf, 1, kFloats, NormalCdf(a))                                               \
  X(silu, 1, kFloats, Mul(Maximum(a, K(-kSaturated)), Sigmoid(a)))                      \
  X(gelu, 1, kFloats, Mul(Maximum(a, K(-kSaturated)), NormalCdf(a)))                    \
  X(floor, 1, kFloats, Floor(a))                                                        \
  X(floor_divide, 2, kNumbers, FloorDivide(a, b))                                       \
  X(remainder, 2, kNumbers, Remainder(a, b))                                            \
  /* Masks: 1 or 0 in the dtype of the operands. */                                     \
  X(is_less, 2, kNumbers, Select(Lt(a, b), K(1), K(0)))                                 \
  X(is_less_equal, 2, kNumbers, Select(Le(a, b), K(1), K(0)))                           \
  X(is_equal, 2, kNumbers, Select(Eq(a, b), K(1), K(0)))                                \
  X(is_not_equal, 2, kNumbers, Select(Eq(a, b), K(0), K(1)))                            \
  /* The halves of a select by the mask a. Adding -0 changes no number, not even -0. */ \
  X(where_true, 2, kNumbers, Select(Eq(a, K(0)), K(-0.0F), b))                          \
  X(where_false, 2, kNumbers, Select(Eq(a, K(0)), b, K(-0.0F)))                         \
  /* For gradients: b times a function of a. */                                         \
  X(tanh_grad, 2, kFloats, Mul(b, Sub(K(1), Mul(a, a))))                                \
  X(sigmoid_grad, 2, kFloats, Mul(b, Mul(a, Sub(K(1), a))))                             \
  X(if_positive, 2, kFloats, Select(Gt(a, K(0)), b, K(0)))

namespace lodrt {

// This far from 0, a sigmoid or a normal distribution is flat even in float64. A factor beside one
// is cut off here, so that infinity never meets 0.
inline constexpr int kSaturated = 1000;

// What a kernel or an instruction does to a row: a copy, a reduction, or a function of the table.
#define LODRT_OPCODE(name, inputs, accepts, formula) k_##name,
enum class Opcode { kCopy, kSum, kMax, LODRT_ELEMENTWISE_FUNCTIONS(LODRT_OPCODE) };
#undef LODRT_OPCODE

}  // namespace lodrt
