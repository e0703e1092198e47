"""Changes ONNX graphs and saves them, with no more than the `onnx` package."""

import copy
import math
import mmap
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper
from onnx.numpy_helper import from_array, to_array

_LARGE = 1024  # Weights with this many numbers are worth mapping, and storing in half the bytes.


class GraphEditor:
    """A copy of a model's graph, to be changed. It shares the weights until `model` is called."""

    def __init__(self, source: ModelProto) -> None:
        self._source = source
        self.nodes = [copy.copy(node) for node in source.graph.node]
        self.weights = {tensor.name: tensor for tensor in source.graph.initializer}
        self.consumers: dict[str, list[NodeProto]] = defaultdict(list)
        """The source's nodes that read each tensor, in order."""
        for node in self.nodes:
            for name in dict.fromkeys(node.input):
                self.consumers[name].append(node)

    def place(self, node: NodeProto) -> int:
        return next(place for place, each in enumerate(self.nodes) if each is node)

    def add_weights(self, name: str, values: NDArray) -> str:
        self.weights[name] = from_array(values, name)
        return name

    def insert(
        self, before: NodeProto, output: str, op: str, inputs: Sequence[str], **attributes: Any
    ) -> str:
        """Put a new node in front of another, and return the name of its output."""
        node = helper.make_node(op, inputs, [output], f"node_{output}", **attributes)
        self.nodes.insert(self.place(before), node)
        return output

    def remove(self, node: NodeProto) -> None:
        del self.nodes[self.place(node)]

    def rename_output(self, node: NodeProto, name: str) -> None:
        old, node.output[0] = node.output[0], name
        for consumer in self.nodes:
            consumer.input[:] = [name if each == old else each for each in consumer.input]

    def model(self) -> ModelProto:
        source, names = self._source, {name for node in self.nodes for name in node.output}
        model = ModelProto(ir_version=source.ir_version, opset_import=source.opset_import)
        model.functions.extend(source.functions)
        graph, graph.name = model.graph, source.graph.name
        graph.input.extend(source.graph.input)
        graph.output.extend(source.graph.output)
        graph.node.extend(self.nodes)
        graph.value_info.extend(each for each in source.graph.value_info if each.name in names)
        for tensor in self.weights.values():
            graph.initializer.add().CopyFrom(tensor)
        return model


def external(tensor: TensorProto, **where: object) -> TensorProto:
    """A tensor's name, type and shape, with its values marked as being in another file."""
    marked = TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)
    marked.data_location = TensorProto.EXTERNAL
    for key, value in where.items():
        marked.external_data.add(key=key, value=str(value))
    return marked


def save_mappable(model: ModelProto, file: Path, *, half: bool) -> None:
    """Write a float32 graph with its weights in a file of their own, which a runtime can map.

    They may be stored in float16. It still computes in float32.
    """
    graph, data = GraphEditor(model), file.with_name(f"{file.name}.data")
    with data.open("wb") as stream:
        for name, tensor in list(graph.weights.items()):
            if tensor.data_type != TensorProto.FLOAT or math.prod(tensor.dims) < _LARGE:
                continue
            del graph.weights[name]
            if not (consumers := graph.consumers[name]):
                continue
            values = to_array(tensor)
            if half:
                values = values.astype(np.float16)
                tensor = TensorProto(name=f"{name}.half", dims=tensor.dims)
                tensor.data_type = TensorProto.FLOAT16
                graph.insert(consumers[0], name, "Cast", [tensor.name], to=TensorProto.FLOAT)
            stream.write(bytes(-stream.tell() % mmap.PAGESIZE))
            where = {"location": data.name, "offset": stream.tell(), "length": values.nbytes}
            graph.weights[tensor.name] = external(tensor, **where)
            stream.write(values.data)
    file.write_bytes(graph.model().SerializeToString())
