"""Rewrites the image tower's matrix products in INT8, from ranges that ship with the model."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray

from stream_hoi.engine.openvino import OpenVinoRuntime
from stream_hoi.engine.ov import ov
from stream_hoi.engine.precisions import LOW_PRECISION_END

ops = ov.opset13
Floats = NDArray[np.float32]

# A few channels are far larger than the rest. Each is divided by this power of its range, and
# its weights are multiplied by the same, which shares the rounding error between the two.
_SMOOTHING = np.float32(0.55)


def quantize(graph: ov.Model, ranges: Mapping[str, Floats]) -> ov.Model:
    """`ranges` maps a linear layer's name to the lowest and highest input [2, channels] seen."""
    limit = weight_limit()
    inputs: dict[ov.Output, ov.Node] = {}
    for node in graph.get_ordered_ops():
        if node.get_type_name() != "MatMul" or (stored := _weights(node)) is None:
            continue
        name = stored.friendly_name.removesuffix(".weight").rpartition("tower.")[2]
        if name not in ranges:
            continue
        low, high = ranges[name]
        scale = np.maximum(np.maximum(high, -low), 0.1) ** _SMOOTHING
        source = node.input_value(0)
        if source not in inputs:
            smoothed = ops.multiply(source, 1 / scale[None, None])
            inputs[source] = _bytes(smoothed, (low / scale).min(), (high / scale).max())
        weights = _signed_bytes(stored.get_data() * scale, limit)
        ov.utils.replace_node(node, ops.matmul(inputs[source], weights, False, True))
    _mark_tower_end(graph)
    return graph


@cache
def weight_limit() -> int:
    """127, or 63 on a processor without VNNI, whose 16-bit sums of two products would overflow."""
    ones = np.ones((1, 64, 64), np.float32)
    source = ops.parameter(ones.shape, np.float32, name="ones")
    product = ops.matmul(_bytes(source, 0, 1), _signed_bytes(ones[0], 127), False, True)
    (sums,) = OpenVinoRuntime(ov.Model([product], [source]))({"ones": ones})
    return 127 if np.allclose(sums, 64, rtol=0.01) else 63


def _mark_tower_end(graph: ov.Model) -> None:
    (bias,) = (n for n in graph.get_ops() if n.friendly_name.endswith("tower.output_norm.bias"))
    (consumer,) = bias.output(0).get_target_inputs()
    consumer.get_node().output(0).add_names({LOW_PRECISION_END})


def _weights(product: ov.Node) -> ov.op.Constant | None:
    """The [outputs, inputs] constant of a linear layer's product."""
    node = product.input_value(1).get_node()
    if node.get_type_name() == "Transpose":
        node = node.input_value(0).get_node()
    return node if isinstance(node, ov.op.Constant) else None


def _bytes(values: ov.Node, low: float, high: float) -> ov.Node:
    """Round to 256 levels, of which one is exactly zero."""
    step = (high - low) / 255
    bottom = np.float32(round(low / step) * step)
    top = np.float32(bottom + 255 * step)
    return ops.fake_quantize(values, bottom, top, bottom, top, levels=256)


def _signed_bytes(weights: Floats, limit: int) -> ov.Node:
    steps = np.abs(weights).max(axis=1, keepdims=True).clip(min=1e-9) / limit
    rounded = ops.constant(np.round(weights / steps).astype(np.int8))
    return ops.multiply(ops.convert(rounded, np.float32), steps)
