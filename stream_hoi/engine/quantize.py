"""Quantizes an ONNX graph's linear layers to INT8, from input ranges that ship with the model.

The result has QuantizeLinear and DequantizeLinear nodes, which both CPU runtimes turn into integer
products. Weights take 7 bits on every machine: without VNNI, two products are added in 16 bits,
which 8-bit weights overflow. The numbers are those of ONNX Runtime's quantizer, which goes through
a layer's channels one by one and so takes many times as long.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto
from onnx.numpy_helper import to_array

from stream_hoi.engine.editing import GraphEditor
from stream_hoi.engine.manifest import LOW_PRECISION_END

Ranges = Mapping[str, NDArray[np.float32]]
"""For each linear layer, by the end of its name: the lowest and highest input [2, channels]."""

# SmoothQuant (Xiao et al. 2023). A few channels are far larger than the rest. Each is divided by
# this power of its range and its weights are multiplied by the same, which shares the rounding
# error between the two.
_SMOOTHING = np.float32(0.55)

_WEIGHT_LEVELS, _INPUT_LEVELS = 64, 255  # On each side of zero, and in all.


def quantize(exported: ModelProto, ranges: Ranges) -> ModelProto:
    """The graph must be as it was exported, since an optimiser renames the weights."""
    graph, products = GraphEditor(exported), []
    inputs: dict[str, str] = {}
    for layer, (low, high) in ranges.items():
        (name,) = (each for each in graph.weights if each.endswith(f".{layer}.weight"))
        (transpose,) = graph.consumers[name]
        (product,) = graph.consumers[transpose.output[0]]
        scale = np.maximum(np.maximum(high, -low), 0.1) ** _SMOOTHING

        if (source := product.input[0]) not in inputs:  # Queries, keys and values share one.
            factors = graph.add_weights(f"{layer}.smoothing", 1 / scale)
            smoothed = graph.insert(product, f"{layer}.smoothed", "Mul", [source, factors])
            bounds = (low / scale).min(), (high / scale).max()
            inputs[source] = _rounded_input(graph, product, smoothed, *bounds)

        scaled = to_array(graph.weights.pop(name)) * scale
        product.input[:] = inputs[source], _rounded_weights(graph, product, name, scaled)
        graph.remove(transpose)
        products.append(product)

    # Low precision ends with the normalisation that follows the last quantized layer.
    after = graph.nodes[max(map(graph.place, products)) :]
    norm = next(node for node in after if node.op_type == "LayerNormalization")
    graph.rename_output(norm, LOW_PRECISION_END)
    return graph.model()


def _rounded_input(
    graph: GraphEditor, product: NodeProto, name: str, low: float, high: float
) -> str:
    """Unsigned bytes with one step for the whole tensor, in which zero is exact."""
    low, high = min(float(low), 0), max(float(high), 0)
    step = (high - low) / _INPUT_LEVELS or 1
    grid = [
        graph.add_weights(f"{name}_scale", np.array(step, np.float32)),
        graph.add_weights(f"{name}_zero_point", np.array(round(-low / step), np.uint8)),
    ]
    levels = graph.insert(product, f"{name}_quantized", "QuantizeLinear", [name, *grid])
    return graph.insert(product, f"{name}_rounded", "DequantizeLinear", [levels, *grid])


def _rounded_weights(graph: GraphEditor, product: NodeProto, name: str, weights: NDArray) -> str:
    """From [outputs, inputs] to signed levels [inputs, outputs], with a step for each output."""
    steps = np.abs(weights).max(axis=1) / _WEIGHT_LEVELS
    steps[steps < np.finfo(np.float32).tiny] = 1
    levels = np.rint(weights / steps[:, None]).astype(np.int8)
    stored = [
        graph.add_weights(f"{name}_quantized", levels.T),
        graph.add_weights(f"{name}_scale", steps),
        graph.add_weights(f"{name}_zero_point", np.zeros(len(steps), np.int8)),
    ]
    return graph.insert(product, f"{name}_rounded", "DequantizeLinear", stored, axis=1)
