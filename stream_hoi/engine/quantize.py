"""Quantizes an ONNX graph's linear layers to INT8, from input ranges that ship with the model.

The result has QuantizeLinear and DequantizeLinear nodes, which both CPU runtimes turn into integer
products. Weights take 7 bits on every machine: without VNNI, two products are added in 16 bits,
which 8-bit weights overflow.
"""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx import ModelProto

import stream_hoi.engine.runtimes.onnxruntime  # noqa: F401 - It turns the library's telemetry off.
from stream_hoi.engine.manifest import LOW_PRECISION_END

# isort: split
from onnxruntime import quantization

Ranges = Mapping[str, NDArray[np.float32]]
"""For each linear layer, by the end of its name: the lowest and highest input [2, channels]."""

# SmoothQuant (Xiao et al. 2023). A few channels are far larger than the rest. Each is divided by
# this power of its range and its weights are multiplied by the same, which shares the rounding
# error between the two.
_SMOOTHING = np.float32(0.55)


def quantize(exported: ModelProto, ranges: Ranges) -> ModelProto:
    """The graph must be as it was exported, since an optimiser renames the weights."""
    model = ir.from_proto(exported)
    products, bounds = _smooth(model.graph, ranges)
    _mark_low_precision_end(model.graph, products)
    smoothed = ir.to_proto(model)
    quantization.quant_utils.add_infer_metadata(smoothed)  # The exporter has given every shape.
    return quantization.QDQQuantizer(
        smoothed,
        per_channel=True,
        reduce_range=True,
        weight_qType=quantization.QuantType.QInt8,
        activation_qType=quantization.QuantType.QUInt8,
        tensors_range=quantization.TensorsData(quantization.CalibrationMethod.MinMax, bounds),
        nodes_to_quantize=[product.name for product in products],
        nodes_to_exclude=[],
        op_types_to_quantize=["MatMul"],
        extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"]},
    ).quantize_model()


def _smooth(graph: ir.Graph, ranges: Ranges) -> tuple[list[ir.Node], dict[str, tuple]]:
    """Rescale each layer's channels. Returns the layers' products, and their new inputs' bounds."""
    products, bounds = [], {}
    smoothed: dict[ir.Value | None, ir.Value] = {}
    for layer, (low, high) in ranges.items():
        (weights,) = (v for k, v in graph.initializers.items() if k.endswith(f".{layer}.weight"))
        (transpose,) = weights.consumers()
        (product,) = transpose.outputs[0].consumers()
        scale = np.maximum(np.maximum(high, -low), 0.1) ** _SMOOTHING

        if (source := product.inputs[0]) not in smoothed:  # Queries, keys and values share one.
            factors = ir.val(f"{layer}.smoothing", const_value=ir.tensor(1 / scale))
            graph.register_initializer(factors)
            smoothed[source] = ir.val(name := f"{layer}.smoothed", ir.DataType.FLOAT)
            graph.insert_before(
                product, ir.node("Mul", [source, factors], outputs=[smoothed[source]])
            )
            bounds[name] = (low / scale).min(), (high / scale).max()

        assert weights.const_value is not None
        scaled = np.ascontiguousarray((weights.const_value.numpy() * scale).T)
        weights.const_value, weights.shape = ir.tensor(scaled), ir.Shape(scaled.shape)
        product.replace_input_with(0, smoothed[source])
        product.replace_input_with(1, weights)
        graph.remove(transpose, safe=True)
        products.append(product)
    return products, bounds


def _mark_low_precision_end(graph: ir.Graph, products: list[ir.Node]) -> None:
    """Name the output of the normalisation that follows the last quantized layer."""
    nodes = list(graph)
    after = nodes[max(map(nodes.index, products)) :]
    norm = next(node for node in after if node.op_type == "LayerNormalization")
    norm.outputs[0].name = LOW_PRECISION_END
