#pragma once

#include <string_view>

#include "framework/autodiff/autodiff.h"
#include "framework/ir/builder.h"

namespace lodrt {

// A variable with its builder, so that gradients and expansions read as formulas.
class Expr {
 public:
  Expr(Builder& builder, Var var) : builder_(&builder), var_(var) {}

  operator Var() const { return var_; }  // NOLINT(google-explicit-constructor)
  const VarType& type() const { return builder_->Type(var_); }

  // Emits `op` with this as its first input.
  Expr Apply(std::string_view op, Vars others = {}, Attrs attrs = {}) const {
    others.insert(others.begin(), var_);
    return {*builder_, builder_->Emit(op, std::move(others), std::move(attrs))};
  }

  // A rowless tensor of this one's dtype.
  Expr Constant(double value, const Shape& shape = {}) const {
    return {*builder_, builder_->Constant(type().dtype, value, shape)};
  }

  Expr Sum(int64_t axis) const { return Apply("reduce_sum", {}, {{"axis", axis}}); }
  Expr Mean(int64_t axis) const {
    const int64_t size = type().shape[axis < 0 ? axis + std::ssize(type().shape) : axis];
    return Sum(axis) * Constant(size > 0 ? 1.0 / static_cast<double>(size) : 0);
  }

  Expr operator-() const { return Apply("neg"); }
  Expr operator+(const Expr& other) const { return Apply("add", {other}); }
  Expr operator-(const Expr& other) const { return Apply("sub", {other}); }
  Expr operator*(const Expr& other) const { return Apply("mul", {other}); }
  Expr operator/(const Expr& other) const { return Apply("div", {other}); }

 private:
  Builder* builder_;
  Var var_;
};

inline Expr In(const GradContext& g, size_t i = 0) { return {g.builder(), g.Input(i)}; }
inline Expr Out(const GradContext& g, size_t i = 0) { return {g.builder(), g.Output(i)}; }
inline Expr Grad(const GradContext& g, size_t i = 0) { return {g.builder(), g.Grad(i)}; }

}  // namespace lodrt
