"""PyTorch modules to ONNX graphs with dynamic shapes."""

import logging
import warnings
from collections.abc import Mapping
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from stream_hoi.engine.manifest import Manifest
from stream_hoi.engine.openvino import core, ov
from stream_hoi.grid import FLOW, PATCH_BYTES
from stream_hoi.model.network import ActionNetwork, QueryNetwork

Example = Mapping[str, tuple[Tensor, Mapping[int, str]]]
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


def _kept(planes: int, width: int, token: int) -> Example:
    attention = torch.zeros(_BATCH, planes, _KEPT, width, dtype=torch.float16)
    return {
        "kept_attention": (attention, {0: "batch", 2: "kept"}),
        "kept_tokens": (torch.zeros(_BATCH, _KEPT, token), {0: "batch", 1: "kept"}),
        "kept_positions": (torch.zeros(_BATCH, _KEPT, dtype=torch.int32), {0: "batch", 1: "kept"}),
        "wanted": (torch.zeros(7, dtype=torch.int32), {0: "wanted"}),
    }


def _export(module: nn.Module, example: Example) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    shapes: dict[str, Any] = {name: dict(axes) for name, (_, axes) in example.items()}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            kwargs={name: value for name, (value, _) in example.items()},
            dynamic_shapes=shapes,
            input_names=list(example),
            opset_version=20,
            optimize=False,  # Quantizing needs the weights' names.
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of the machine that built it.
    return graph
