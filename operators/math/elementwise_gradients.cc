// The gradients of the operators in primitives/elementwise_table.h. Each formula is the term of
// one input, in the shape of the output; autodiff sums it over what was broadcast.

#include <numbers>

#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "operators/primitives/elementwise_table.h"

namespace lodrt {
namespace {

using G = const GradContext&;
using Formula = Expr (*)(G);

bool Define(const char* type, const std::vector<Formula>& formulas) {
  DefineOp(type).Gradient([formulas](G g) {
    for (size_t i = 0; i < formulas.size(); ++i) g.Add(i, [&] { return formulas[i](g); });
  });
  return true;
}

Expr Number(G g, double value) { return Grad(g).Constant(value); }
Expr IfPositive(const Expr& test, const Expr& value) { return test.Apply("if_positive", {value}); }
Expr IfNonzero(const Expr& test, const Expr& value) { return IfPositive(test.Apply("abs"), value); }

// Where x and y tie, x takes the gradient. The other gets 0, even of an infinite one.
Expr XLess(G g) { return In(g).Apply("is_less", {In(g, 1)}); }
Expr XGreater(G g) { return In(g, 1).Apply("is_less", {In(g)}); }
Expr When(G g, const Expr& mask) { return IfPositive(mask, Grad(g)); }
Expr Unless(G g, const Expr& mask) { return When(g, mask.Apply("is_equal", {Number(g, 0)})); }

// At x = 0, the plain formulas give 0 times infinity.
Expr PowOnBase(G g) {
  return IfNonzero(In(g, 1), Grad(g) * In(g, 1) * In(g).Apply("pow", {In(g, 1) - Number(g, 1)}));
}
Expr PowOnExponent(G g) { return IfNonzero(In(g), Grad(g) * Out(g) * In(g).Apply("log")); }

// The gradient where x is above 0, and the gradient times `slope` elsewhere.
Expr SlopeBelowZero(G g, const Expr& slope) {
  const Expr above = Number(g, 0).Apply("is_less", {In(g)});
  return Grad(g) * (above + above.Apply("where_false", {slope}));
}

Expr NegativePart(G g) { return In(g).Apply("minimum", {Number(g, 0)}); }
Expr EluOnX(G g) { return SlopeBelowZero(g, In(g, 1) * NegativePart(g).Apply("exp")); }
Expr EluOnAlpha(G g) { return Grad(g) * NegativePart(g).Apply("elu", {Number(g, 1)}); }

Expr Unsaturated(G g) {
  return In(g).Apply("maximum", {Number(g, -kSaturated)}).Apply("minimum", {Number(g, kSaturated)});
}

Expr NormalDensity(const Expr& x) {
  return (x * x * x.Constant(-0.5)).Apply("exp") *
         x.Constant(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

Expr SiluOnX(G g) {
  const Expr gate = In(g).Apply("sigmoid");
  return Grad(g) * (gate + gate.Apply("sigmoid_grad", {Unsaturated(g)}));
}

Expr GeluOnX(G g) {
  const Expr x = Unsaturated(g);
  return Grad(g) * (x.Apply("normal_cdf") + x * NormalDensity(x));
}

Expr Zero(G g) { return IfPositive(Number(g, 0), Grad(g)); }
Expr Same(G g) { return Grad(g); }
Expr Negated(G g) { return -Grad(g); }
Expr TimesTanhSlope(G g) { return In(g).Apply("tanh_grad", {Grad(g)}); }

const bool kDefined[] = {
    Define("add", {Same, Same}),
    Define("sub", {Same, Negated}),
    Define("mul", {[](G g) { return Grad(g) * In(g, 1); }, [](G g) { return Grad(g) * In(g); }}),
    Define("div", {[](G g) { return Grad(g) / In(g, 1); },
                   [](G g) { return -(Grad(g) / In(g, 1) * Out(g)); }}),
    Define("pow", {PowOnBase, PowOnExponent}),
    Define("maximum",
           {[](G g) { return Unless(g, XLess(g)); }, [](G g) { return When(g, XLess(g)); }}),
    Define("minimum",
           {[](G g) { return Unless(g, XGreater(g)); }, [](G g) { return When(g, XGreater(g)); }}),
    Define("neg", {Negated}),
    Define("abs", {[](G g) { return Grad(g) * In(g).Apply("sign"); }}),
    Define("sign", {}),
    Define("exp", {[](G g) { return Grad(g) * Out(g); }}),
    Define("log", {[](G g) { return Grad(g) / In(g); }}),
    Define("sqrt", {[](G g) { return Grad(g) * Number(g, 0.5) / Out(g); }}),
    Define("rsqrt", {[](G g) { return Grad(g) * Number(g, -0.5) * Out(g) * Out(g) * Out(g); }}),
    Define("sin", {[](G g) { return Grad(g) * In(g).Apply("cos"); }}),
    Define("cos", {[](G g) { return -(Grad(g) * In(g).Apply("sin")); }}),
    Define("tanh", {[](G g) { return Out(g).Apply("tanh_grad", {Grad(g)}); }}),
    Define("sigmoid", {[](G g) { return Out(g).Apply("sigmoid_grad", {Grad(g)}); }}),
    Define("relu", {[](G g) { return IfPositive(Out(g), Grad(g)); }}),
    Define("leaky_relu", {[](G g) { return SlopeBelowZero(g, In(g, 1)); },
                          [](G g) { return Grad(g) * NegativePart(g); }}),
    Define("elu", {EluOnX, EluOnAlpha}),
    Define("softplus", {[](G g) { return Grad(g) * In(g).Apply("sigmoid"); }}),
    Define("normal_cdf", {[](G g) { return Grad(g) * NormalDensity(In(g)); }}),
    Define("silu", {SiluOnX}),
    Define("gelu", {GeluOnX}),
    Define("floor", {}),
    Define("floor_divide", {}),
    Define("remainder",
           {Same, [](G g) { return -(Grad(g) * In(g).Apply("floor_divide", {In(g, 1)})); }}),
    Define("is_less", {}),
    Define("is_less_equal", {}),
    Define("is_equal", {}),
    Define("is_not_equal", {}),
    Define("where_true", {Zero, [](G g) { return In(g).Apply("where_true", {Grad(g)}); }}),
    Define("where_false", {Zero, [](G g) { return In(g).Apply("where_false", {Grad(g)}); }}),
    Define("tanh_grad",
           {[](G g) { return Grad(g) * In(g, 1) * In(g) * Number(g, -2); }, TimesTanhSlope}),
    Define("sigmoid_grad", {[](G g) { return Grad(g) * In(g, 1) * (Number(g, 1) - In(g) - In(g)); },
                            [](G g) { return In(g).Apply("sigmoid_grad", {Grad(g)}); }}),
    Define("if_positive", {[](G g) { return Grad(g) * Number(g, 0); },
                           [](G g) { return IfPositive(In(g), Grad(g)); }}),
};

}  // namespace
}  // namespace lodrt
