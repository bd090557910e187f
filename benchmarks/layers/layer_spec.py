"""What a contender is told of the layer that it builds."""

from typing import Literal, Protocol

Model = Literal["bilstm", "bigru", "normlstm", "grud", "delta"]

HEADS = 4  # Of the delta rule, whose state is a square matrix for each.


class LayerSpec(Protocol):
    """A LayerRow is one. The rows import their contenders, so those must not import the rows."""

    name: str
    model: Model
    width: int
    gates: int
    batch_size: int
    needs_padding: bool
    trains: bool
    device: str
