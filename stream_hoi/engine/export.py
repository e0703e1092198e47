"""PyTorch networks to ONNX graphs with named tensors and dynamic shapes."""

import logging
import warnings
from typing import Any

import onnx
import onnx_ir as ir
import torch
from onnxscript import opset20

from stream_hoi.model.networks import Network

op: Any = opset20


def export(network: Network) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    example = network.example()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            network.eval(),
            kwargs={"inputs": {name: each.value for name, each in example.items()}},
            dynamic_shapes={"inputs": {name: dict(each.axes) for name, each in example.items()}},
            input_names=list(example),
            output_names=network.output_names,
            opset_version=20,
            custom_translation_table={
                torch.ops.aten.scaled_dot_product_attention.default: _attention,
                torch.ops.aten.log_sigmoid.default: _log_sigmoid,
            },
            optimize=False,  # Quantizing needs the weights' names.
            verbose=False,
        )
    assert program is not None
    graph = program.model.graph
    for node in graph:
        node.metadata_props.clear()  # Stack traces, with the paths of the machine that built it.
        if node.op_type == "GatherND":  # The exporter leaves int32 indices, which ONNX forbids.
            widened = ir.node("Cast", [node.inputs[1]], {"to": ir.DataType.INT64})
            graph.insert_before(node, widened)
            node.replace_input_with(1, widened.outputs[0])
    return program.model_proto


def _attention(query: Any, key: Any, value: Any, mask: Any = None) -> Any:
    """The exporter's own form scales and reshapes the keys, which copies every cached one twice."""
    scale = op.Cast(op.Constant(value_float=query.shape[-1] ** -0.5), to=query.dtype)
    logits = op.Mul(op.MatMul(query, op.Transpose(key, perm=[0, 1, 3, 2])), scale)
    if mask is not None:
        logits = op.Add(logits, mask)
    return op.MatMul(op.Softmax(logits, axis=-1), value)


def _log_sigmoid(logits: Any) -> Any:
    """The exporter's own form takes the logarithm of a sigmoid, which a runtime may round to 0."""
    return op.Neg(op.Softplus(op.Neg(logits)))
