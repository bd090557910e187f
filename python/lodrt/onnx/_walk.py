"""Takes a graph's nodes in turn, and gathers the reasons of all that cannot be translated."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import onnx
from onnx import numpy_helper

from lodrt import _dense as dense
from lodrt._dense import Tensor, UnsupportedError
from lodrt._dense.scope import current_scope
from lodrt._errors import Error
from lodrt._graph.context import located
from lodrt.onnx._node import OPERATORS, Node, Value, subgraphs

# With the bodies of loops counted each time that they are written out.
MAX_NODES = 2**17


class RefusalError(UnsupportedError):
    """Some nodes cannot be translated. The values of the inputs `needs` might change that."""

    def __init__(self, problems: Sequence[str], needs: Iterable[str] = ()) -> None:
        super().__init__(" ".join(problems))
        self.problems, self.needs = list(problems), set(needs)


@dataclasses.dataclass
class Walk:
    """What all the graphs of one translation share.

    Attributes:
        switches: The inputs that are one integer or bool, such as a sample rate. A branch on them
            is chosen while translating.
    """

    file_name: str
    switches: frozenset[str]
    nodes_left: int = MAX_NODES


class Frame:
    """The values that a graph's nodes can see, and the model's inputs that each depends on."""

    def __init__(self, walk: Walk, opset: int, outer: Frame | None = None) -> None:
        self.walk, self.opset = walk, opset
        self.values: collections.ChainMap[str, Value]
        self.reads: collections.ChainMap[str, frozenset[str]]
        self.values = outer.values.new_child() if outer else collections.ChainMap()
        self.reads = outer.reads.new_child() if outer else collections.ChainMap()

    def bind(self, name: str, value: Value, reads: Iterable[str] = ()) -> None:
        self.values[name] = value
        # A constant or a shape does not depend on the numbers in any input.
        known = isinstance(value, Tensor) and not value.sources
        self.reads[name] = frozenset(() if known else reads)

    def run(self, graph: onnx.GraphProto, outputs: Sequence[str] | None = None) -> list[Value]:
        """The outputs of `graph`, whose inputs must be bound. What is bound is not made again."""
        for tensor in graph.initializer:
            if tensor.name not in self.values.maps[0]:
                self.bind(tensor.name, dense.constant(numpy_helper.to_array(tensor)))
        names = [port.name for port in graph.output] if outputs is None else outputs
        return self.run_nodes(graph.node, names)

    def run_nodes(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[Value]:
        problems: list[str] = []
        needs: set[str] = set()
        needed = _needed(nodes, outputs, self.values.maps[0])
        for number, proto in enumerate(nodes):
            # Whatever follows from a refused node is passed over, and the rest is still tried.
            if not any(name in needed for name in proto.output):
                continue
            if not all(name in self.values for name in names_read(proto)):
                continue
            self.walk.nodes_left -= 1
            if self.walk.nodes_left < 0:
                raise RefusalError([f"It has more than the limit of {MAX_NODES:,} nodes."])
            try:
                layer = current_scope().layer(_name_of(proto))
                with located(f"{self.walk.file_name}:{number}"), layer:
                    self._translate(proto, needed)
            except RefusalError as refusal:
                problems += refusal.problems
                needs |= refusal.needs
        if problems or not all(name in self.values for name in outputs):
            raise RefusalError(problems or ["Some of its values have no source."], needs)
        return [self.values[name] for name in outputs]

    def _translate(self, proto: onnx.NodeProto, needed: set[str]) -> None:
        where = f'{proto.op_type} "{_name_of(proto)}"'
        if proto.op_type not in OPERATORS:
            raise RefusalError([f"The operator {proto.op_type} is not supported."])
        node = Node(proto, self)
        try:
            result = OPERATORS[node.type](node)
            results = result if isinstance(result, tuple) else (result,)
            if node.unread:
                raise UnsupportedError(f"has the attribute {', '.join(sorted(node.unread))}")
            if any(name in needed for name in proto.output[len(results) :]):
                raise UnsupportedError(f"gives its output {node.schema.outputs[len(results)].name}")
        except RefusalError as refusal:
            raise RefusalError(refusal.problems, refusal.needs | node.needs) from None
        except UnsupportedError as error:
            raise RefusalError([f"{where} {error}."], node.needs) from None
        except (
            Error,
            ArithmeticError,
            AssertionError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            shapes = ", ".join(str(x.shape) for x in node.inputs if isinstance(x, Tensor))
            raise RefusalError([f"{where} cannot take {shapes}: {error}"], node.needs) from None
        reads = self.reads_of(proto)
        for name, value in zip(proto.output, results, strict=False):
            self.bind(name, value, reads)

    def reads_of(self, node: onnx.NodeProto) -> set[str]:
        return {source for name in names_read(node) for source in self.reads[name]}

    def inner(self, node: Node, graph: onnx.GraphProto, arguments: Sequence[Value]) -> Frame:
        """The frame of one of a node's own graphs, with its inputs bound."""
        frame, reads = Frame(self.walk, self.opset, self), self.reads_of(node.proto)
        for port, value in zip(graph.input, arguments, strict=True):
            frame.bind(port.name, value, reads)
        return frame


def _name_of(node: onnx.NodeProto) -> str:
    return str(next(filter(None, (node.name, *node.output))))


def names_read(node: onnx.NodeProto) -> set[str]:
    """Its inputs, and the outer values that its graphs use."""
    names = set(node.input)
    for graph in subgraphs(node):
        used = {name for inner in graph.node for name in names_read(inner)}
        own = {name for inner in graph.node for name in inner.output}
        own.update(value.name for value in (*graph.input, *graph.initializer))
        names |= (used | {port.name for port in graph.output}) - own
    return names - {""}


def _needed(
    nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], bound: Mapping[str, object]
) -> set[str]:
    needed = {name for name in outputs if name not in bound}
    for node in reversed(nodes):
        if any(name in needed for name in node.output):
            needed.update(name for name in names_read(node) if name not in bound)
    return needed
