"""Layers that go together."""

from lodrt.fluid import layers
from lodrt.fluid._coverage import refuser
from lodrt.fluid._variable import Variable
from lodrt.fluid.param_attr import Attr

__all__ = ["sequence_conv_pool"]
__getattr__ = refuser(__name__)


def sequence_conv_pool(
    input: Variable,
    num_filters: int,
    filter_size: int,
    param_attr: Attr = None,
    act: str | None = "sigmoid",
    pool_type: str = "max",
    bias_attr: Attr = None,
) -> Variable:
    """`sequence_conv`, and then `sequence_pool`."""
    features = layers.sequence_conv(
        input, num_filters, filter_size, param_attr=param_attr, bias_attr=bias_attr, act=act
    )
    return layers.sequence_pool(features, pool_type)
