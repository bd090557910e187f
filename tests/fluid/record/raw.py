"""Operators and attributes that no function of `fluid.layers` emits."""

from paddle.fluid.layer_helper import LayerHelper


def operator(kind, inputs, outputs=("Out",), dtype="float32", **attrs):
    """Appends an operator, and returns its first output."""
    helper = LayerHelper(kind)
    results = {slot: helper.create_variable_for_type_inference(dtype) for slot in outputs}
    helper.append_op(type=kind, inputs=inputs, outputs=results, attrs=attrs)
    return results[outputs[0]]
