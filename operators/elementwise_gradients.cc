// The gradients of the operators in primitives/elementwise_table.h. Each formula is the term of
// one input, in the shape of the output; autodiff sums it over what was broadcast.

#include "framework/op_registry.h"
#include "operators/expr.h"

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

// Where x and y tie, x takes the gradient.
Expr WhereXLess(G g) { return IfPositive(In(g, 1) - In(g, 0), Grad(g)); }
Expr WhereXGreater(G g) { return IfPositive(In(g, 0) - In(g, 1), Grad(g)); }

// At x = 0, the plain formulas give 0 times infinity.
Expr PowOnBase(G g) {
  return IfNonzero(In(g, 1), Grad(g) * In(g, 1) * In(g).Apply("pow", {In(g, 1) - Number(g, 1)}));
}
Expr PowOnExponent(G g) { return IfNonzero(In(g), Grad(g) * Out(g) * In(g).Apply("log")); }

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
    Define("maximum", {[](G g) { return Grad(g) - WhereXLess(g); }, WhereXLess}),
    Define("minimum", {[](G g) { return Grad(g) - WhereXGreater(g); }, WhereXGreater}),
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
    Define("tanh_grad",
           {[](G g) { return Grad(g) * In(g, 1) * In(g) * Number(g, -2); }, TimesTanhSlope}),
    Define("sigmoid_grad", {[](G g) { return Grad(g) * In(g, 1) * (Number(g, 1) - In(g) - In(g)); },
                            [](G g) { return In(g).Apply("sigmoid_grad", {Grad(g)}); }}),
    Define("if_positive", {[](G g) { return Grad(g) * Number(g, 0); },
                           [](G g) { return IfPositive(In(g), Grad(g)); }}),
};

}  // namespace
}  // namespace lodrt
