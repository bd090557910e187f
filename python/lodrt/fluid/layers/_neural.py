"""Dense layers, losses and metrics."""

import math
from collections.abc import Sequence

from lodrt._arguments import as_int
from lodrt._caller import warn
from lodrt._errors import InvalidValueError
from lodrt.fluid._errors import WrongKindError
from lodrt.fluid._types import is_float
from lodrt.fluid._variable import Variable
from lodrt.fluid.initializer import Constant
from lodrt.fluid.layers._layer import Layer, apply
from lodrt.fluid.layers._math import topk
from lodrt.fluid.param_attr import Attr


def fc(
    input: Variable | Sequence[Variable],
    size: int,
    num_flatten_dims: int = 1,
    param_attr: Attr | list[Attr] | tuple[Attr, ...] = None,
    bias_attr: Attr = None,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    """The sum of each input times a weight of its own, plus a bias unless `bias_attr` is False.

    >>> with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.unique_name.guard():
    ...     y = fc([fluid.data("a", [-1, 2]), fluid.data("b", [-1, 3, 4])], 5)
    ...     [(p.name, p.shape) for p in fluid.default_main_program().all_parameters()]
    [('fc_0.w_0', (2, 5)), ('fc_0.w_1', (12, 5)), ('fc_0.b_0', (5,))]
    """
    layer = Layer("fc", name)
    inputs = [layer.check(x) for x in (input if isinstance(input, list | tuple) else [input])]
    attrs = list(param_attr) if isinstance(param_attr, list | tuple) else [param_attr]
    if not inputs or len(attrs) not in (1, len(inputs)):
        raise InvalidValueError(f"fc: there are {len(inputs)} inputs and {len(attrs)} param_attrs.")
    axis = as_int(num_flatten_dims, "fc: num_flatten_dims")
    axis += len(inputs[0].shape) if axis < 0 else 0
    products = []
    for x, attr in zip(inputs, attrs * len(inputs), strict=False):
        if len(x.shape) == axis == 1 and x.shape[0] > 1:
            warn(
                f"fc: {x!r} has no batch dim, so each of its numbers counts as one sample. If it "
                "is a row of a batch, take it with x[i : i + 1], as x[i] drops that dim."
            )
        width = -1 if -1 in x.shape[axis:] else math.prod(x.shape[axis:])
        weight = layer.parameter(attr, [width, size], x.dtype)
        products.append(layer.op("mul", {"X": x, "Y": weight}, x_num_col_dims=axis))
    total = layer.op("sum", {"X": products}) if products[1:] else products[0]
    return layer.activate(layer.add_bias(total, bias_attr, axis), act)


def dropout(
    x: Variable,
    dropout_prob: float,
    is_test: bool = False,
    seed: int | None = None,
    name: str | None = None,
    dropout_implementation: str = "downgrade_in_infer",
) -> Variable:
    """Zeroes elements at random. By default a clone for test scales them all by 1 - p instead.

    The masks depend on the startup program's `random_seed`, and not on `seed`.
    """
    return Layer("dropout", name).ops(
        "dropout",
        {"X": x},
        ["Out", "Mask"],
        dropout_prob=float(dropout_prob),
        is_test=bool(is_test),
        dropout_implementation=dropout_implementation,
    )[0]


def softmax(
    input: Variable, use_cudnn: bool = False, name: str | None = None, axis: int = -1
) -> Variable:
    """Probabilities along `axis`."""
    if isinstance(input, Variable) and not is_float(input.dtype):
        raise WrongKindError(f"softmax: the input is {input!r}. Cast it to a float dtype.")
    return apply("softmax", input, name, axis=as_int(axis, "softmax: axis"))


def layer_norm(
    input: Variable,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-5,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    """Normalizes over the axes from `begin_norm_axis` on, and then scales and shifts."""
    layer = Layer("layer_norm", name)
    shape = [math.prod(layer.check(input).shape[begin_norm_axis:])]
    inputs = {"X": input}
    if scale:
        inputs["Scale"] = layer.parameter(param_attr, shape, input.dtype, default=Constant(1))
    if shift:
        inputs["Bias"] = layer.parameter(bias_attr, shape, input.dtype, is_bias=True)
    attrs = {"epsilon": float(epsilon), "begin_norm_axis": int(begin_norm_axis)}
    *_, y = layer.ops("layer_norm", inputs, ["Mean", "Variance", "Y"], **attrs)
    return layer.activate(y, act)


def l2_normalize(
    x: Variable, axis: int, epsilon: float = 1e-12, name: str | None = None
) -> Variable:
    """`x` over its Euclidean norm along `axis`."""
    attrs = {"axis": int(axis), "epsilon": float(epsilon)}
    return Layer("l2_normalize", name).ops("norm", {"X": x}, ["Out", "Norm"], **attrs)[0]


def cos_sim(X: Variable, Y: Variable) -> Variable:  # noqa: N803
    """The cosine of the angle between each pair of rows."""
    return Layer("cos_sim").ops("cos_sim", {"X": X, "Y": Y}, ["Out", "XNorm", "YNorm"])[0]


def cross_entropy(
    input: Variable, label: Variable, soft_label: bool = False, ignore_index: int = -100
) -> Variable:
    """The loss of each row. `input` holds probabilities, not logits."""
    attrs = {"soft_label": bool(soft_label), "ignore_index": int(ignore_index)}
    inputs = {"X": input, "Label": label}
    return Layer("cross_entropy").ops("cross_entropy", inputs, ["Y"], **attrs)[0]


def softmax_with_cross_entropy(
    logits: Variable,
    label: Variable,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Variable | tuple[Variable, Variable]:
    """The loss of each row of logits and, with `return_softmax`, its probabilities too."""
    type = "softmax_with_cross_entropy"
    attrs = {"soft_label": bool(soft_label), "ignore_index": int(ignore_index), "axis": int(axis)}
    inputs = {"Logits": logits, "Label": label}
    probabilities, loss = Layer(type).ops(type, inputs, ["Softmax", "Loss"], **attrs)
    return (loss, probabilities) if return_softmax else loss


def sigmoid_cross_entropy_with_logits(
    x: Variable,
    label: Variable,
    ignore_index: int = -100,
    name: str | None = None,
    normalize: bool = False,
) -> Variable:
    """The binary loss of each logit. `normalize` divides it by the number that are not ignored."""
    layer = Layer("sigmoid_cross_entropy_with_logits", name)
    attrs = {"ignore_index": int(ignore_index), "normalize": bool(normalize)}
    return layer.op(layer.key, {"X": x, "Label": label}, None, **attrs)


def square_error_cost(input: Variable, label: Variable) -> Variable:
    """The square of `input - label`, for each element."""
    layer = Layer("square_error_cost")
    return layer.op("square", {"X": layer.op("elementwise_sub", {"X": input, "Y": label})})


def accuracy(
    input: Variable,
    label: Variable,
    k: int = 1,
    correct: Variable | None = None,
    total: Variable | None = None,
) -> Variable:
    """The share of rows whose label is among their `k` best. The counts go to the last two."""
    layer = Layer("accuracy")
    best, indices = topk(input, k)
    share = layer.temporary()
    counts = {"Correct": correct or layer.temporary(), "Total": total or layer.temporary()}
    inputs = {"Out": best, "Indices": indices, "Label": label}
    layer.append("accuracy", inputs, {"Accuracy": share, **counts})
    return share
