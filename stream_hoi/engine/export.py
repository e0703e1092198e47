"""PyTorch modules to ONNX graphs with dynamic shapes."""

import logging
import warnings
from collections.abc import Mapping
from typing import Any

import onnx
import torch
from onnxscript import opset20
from torch import Tensor, nn

from stream_hoi.engine.manifest import Manifest
from stream_hoi.engine.ov import core, ov
from stream_hoi.grid import FLOW, PATCH_BYTES
from stream_hoi.model.network import ActionNetwork, QueryNetwork

Example = Mapping[str, tuple[Tensor | list[Tensor], Mapping[int, str]]]
"""For each input: a value to trace with, and the names of its dynamic axes."""

_BATCH, _PATCHES, _KEPT = 2, 131, 67


def export_perception(perception: nn.Module) -> onnx.ModelProto:
    return _export(perception, _frames())


def export_frames(network: nn.Module, manifest: Manifest, query_width: int) -> onnx.ModelProto:
    entries = manifest.card.design.window.entries
    example = {
        "window": (torch.zeros(_BATCH, entries, manifest.entry_width), {0: "batch"}),
        "visible": (torch.zeros(_BATCH, entries), {0: "batch"}),
        "queries": (torch.zeros(5, query_width), {0: "queries"}),
    }
    kept = _kept(*manifest.kept_shape) if manifest.kept_shape else {}
    return _export(network, {**_frames(), **example, **kept})


def export_actions(network: ActionNetwork, perception: nn.Module) -> onnx.ModelProto:
    with torch.no_grad():
        regions = perception(*(value for value, _ in _frames().values()))
    inputs = regions._asdict() | {"flow": torch.zeros(_BATCH, 3, FLOW, FLOW)}
    return _export(network, {name: (value.clone(), {0: "batch"}) for name, value in inputs.items()})


def export_queries(network: QueryNetwork) -> onnx.ModelProto:
    example = {
        "texts": (torch.ones(5, 7, dtype=torch.int64), {0: "texts", 1: "words"}),
        "uses": (torch.zeros(3, 2, dtype=torch.int64), {0: "queries"}),
        "verbs": (torch.ones(3, 4, dtype=torch.int64), {0: "queries", 1: "verb_words"}),
    }
    return _export(network, example)


def to_openvino(graph: onnx.ModelProto) -> ov.Model:
    return core().read_model(graph.SerializeToString())


def _frames() -> Example:
    axes = {0: "batch", 1: "patches"}
    return {
        "patches": (torch.zeros(_BATCH, _PATCHES, PATCH_BYTES, dtype=torch.uint8), axes),
        "positions": (torch.zeros(_BATCH, _PATCHES, dtype=torch.int32), axes),
    }


def _kept(planes: int, heads: int, width: int, token: int) -> Example:
    attention = [torch.zeros(_BATCH, heads, _KEPT, width).half() for _ in range(planes)]
    return {
        "kept_attention": (attention, {0: "batch", 2: "kept"}),
        "kept_tokens": (torch.zeros(_BATCH, _KEPT, token), {0: "batch", 1: "kept"}),
        "kept_positions": (torch.zeros(_BATCH, _KEPT, dtype=torch.int32), {0: "batch", 1: "kept"}),
        "wanted": (torch.zeros(7, dtype=torch.int32), {0: "wanted"}),
    }


def _export(module: nn.Module, example: Example) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    names: list[str] = []
    shapes: dict[str, Any] = {}
    for name, (value, axes) in example.items():
        if isinstance(value, list):
            names += [f"{name}.{index}" for index in range(len(value))]
        else:
            names.append(name)
        shapes[name] = [dict(axes) for _ in value] if isinstance(value, list) else dict(axes)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            kwargs={name: value for name, (value, _) in example.items()},
            dynamic_shapes=shapes,
            input_names=names,
            opset_version=20,
            custom_translation_table={torch.ops.aten.scaled_dot_product_attention.default: _attend},
            optimize=False,  # Quantizing needs the weights' names.
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of the machine that built it.
    return graph


def _attend(query: Any, key: Any, value: Any, mask: Any) -> Any:
    """The exporter's own form scales and reshapes the keys, which copies every kept one twice."""
    op: Any = opset20
    logits = op.MatMul(query, op.Transpose(key, perm=[0, 1, 3, 2]))
    scale = op.Cast(op.Constant(value_float=query.shape[-1] ** -0.5), to=query.dtype)
    return op.MatMul(op.Softmax(op.Add(op.Mul(logits, scale), mask), axis=-1), value)
