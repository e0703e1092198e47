"""Stores an ONNX graph's weights in fewer bits: linear layers in INT8, or all in float16.

The INT8 graph has QuantizeLinear and DequantizeLinear nodes, which both CPU runtimes turn into
integer products. Weights take 7 bits on every machine: without VNNI, two products are added in 16
bits, which 8-bit weights overflow. The numbers are those of ONNX Runtime's quantizer, which goes
through a layer's channels one by one and so takes many times as long.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx import ModelProto

from stream_hoi.engine.manifest import LOW_PRECISION_END

Ranges = Mapping[str, NDArray[np.float32]]
"""For each linear layer, by the end of its name: the lowest and highest input [2, channels]."""

# SmoothQuant (Xiao et al. 2023). A few channels are far larger than the rest. Each is divided by
# this power of its range and its weights are multiplied by the same, which shares the rounding
# error between the two.
_SMOOTHING = np.float32(0.55)

_WEIGHT_LEVELS, _INPUT_LEVELS = 64, 255  # On each side of zero, and in all.
_LARGE = 1024  # Weights with this many numbers are worth storing in half the bytes.


def quantize(exported: ModelProto, ranges: Ranges) -> ModelProto:
    """A copy of a serialized graph, after `to_int8`."""
    model = ir.from_proto(exported)
    to_int8(model.graph, ranges)
    return ir.to_proto(model)


def to_int8(graph: ir.Graph, ranges: Ranges) -> None:
    """The graph must be as it was exported, since an optimiser renames the weights."""
    products = []
    inputs: dict[ir.Value | None, ir.Value] = {}
    for layer, (low, high) in ranges.items():
        (name,) = (each for each in graph.initializers if each.endswith(f".{layer}.weight"))
        weights = graph.initializers.pop(name)
        (transpose,) = weights.consumers()
        (product,) = transpose.outputs[0].consumers()
        scale = np.maximum(np.maximum(high, -low), 0.1) ** _SMOOTHING

        if (source := product.inputs[0]) not in inputs:  # Queries, keys and values share one.
            factors = _constant(graph, f"{layer}.smoothing", 1 / scale)
            smoothed = _insert(product, f"{layer}.smoothed", "Mul", [source, factors])
            bounds = (low / scale).min(), (high / scale).max()
            inputs[source] = _rounded_input(graph, product, smoothed, *bounds)

        assert weights.const_value is not None
        scaled, weights.const_value = weights.const_value.numpy() * scale, None
        product.replace_input_with(0, inputs[source])
        product.replace_input_with(1, _rounded_weights(graph, product, name, scaled))
        graph.remove(transpose, safe=True)
        products.append(product)
    _mark_low_precision_end(graph, products)


def to_float16(graph: ir.Graph) -> None:
    """Store a float32 graph's weights in float16. It still computes in float32."""
    order = {node: place for place, node in enumerate(graph)}
    for name, weights in list(graph.initializers.items()):
        values = weights.const_value
        if values and values.dtype == ir.DataType.FLOAT and values.size >= _LARGE:
            del graph.initializers[name]
            weights.const_value = None
            if users := weights.consumers():
                half = _constant(graph, f"{name}.half", values.numpy().astype(np.float16))
                first = min(users, key=order.__getitem__)
                widened = _insert(first, f"{name}.float", "Cast", [half], to=ir.DataType.FLOAT)
                ir.convenience.replace_all_uses_with(weights, widened)


def _rounded_input(
    graph: ir.Graph, product: ir.Node, values: ir.Value, low: float, high: float
) -> ir.Value:
    """Unsigned bytes with one step for the whole tensor, in which zero is exact."""
    low, high = min(float(low), 0), max(float(high), 0)
    step = (high - low) / _INPUT_LEVELS or 1
    grid = [
        _constant(graph, f"{values.name}_scale", np.array(step, np.float32)),
        _constant(graph, f"{values.name}_zero_point", np.array(round(-low / step), np.uint8)),
    ]
    levels = _insert(product, f"{values.name}_quantized", "QuantizeLinear", [values, *grid])
    return _insert(product, f"{values.name}_rounded", "DequantizeLinear", [levels, *grid])


def _rounded_weights(graph: ir.Graph, product: ir.Node, name: str, weights: NDArray) -> ir.Value:
    """From [outputs, inputs] to signed levels [inputs, outputs], with a step for each output."""
    steps = np.abs(weights).max(axis=1) / _WEIGHT_LEVELS
    steps[steps < np.finfo(np.float32).tiny] = 1
    levels = np.rint(weights / steps[:, None]).astype(np.int8)
    stored = [
        _constant(graph, f"{name}_quantized", np.ascontiguousarray(levels.T)),
        _constant(graph, f"{name}_scale", steps),
        _constant(graph, f"{name}_zero_point", np.zeros(len(steps), np.int8)),
    ]
    return _insert(product, f"{name}_rounded", "DequantizeLinear", stored, axis=1)


def _constant(graph: ir.Graph, name: str, values: NDArray) -> ir.Value:
    tensor = ir.tensor(values, name=name)
    value = ir.val(name, tensor.dtype, ir.Shape(values.shape), const_value=tensor)
    graph.register_initializer(value)
    return value


def _insert(
    before: ir.Node, name: str, op: str, inputs: Sequence[ir.Value | None], **attributes: int
) -> ir.Value:
    """Put a new node in front of another, and return its output."""
    node = ir.node(op, inputs, attributes, outputs=[ir.val(name)], name=f"node_{name}")
    before.prepend(node)
    return node.outputs[0]


def _mark_low_precision_end(graph: ir.Graph, products: list[ir.Node]) -> None:
    """Name the output of the normalisation that follows the last quantized layer."""
    nodes = list(graph)
    after = nodes[max(map(nodes.index, products)) :]
    norm = next(node for node in after if node.op_type == "LayerNormalization")
    norm.outputs[0].name = LOW_PRECISION_END
