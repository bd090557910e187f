"""Operators and attributes that no function of `fluid.layers` emits."""

import paddle.fluid as fluid


def operator(kind, inputs, outputs=("Out",), dtype="float32", **attrs):
    """Appends an operator, and returns its first output."""
    block = fluid.default_main_program().current_block()
    results = {
        slot: block.create_var(name=fluid.unique_name.generate(kind), dtype=dtype)
        for slot in outputs
    }
    block.append_op(type=kind, inputs=inputs, outputs=results, attrs=attrs)
    return results[outputs[0]]
