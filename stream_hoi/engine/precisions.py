"""Runs the backbone in bfloat16 and the head in float32, on a processor that has both."""

from stream_hoi.engine.ov import core, ov

LOW_PRECISION_END = "encoded"
"""Up to a tensor of this name, a graph may run in bfloat16. Boxes and scores need float32."""


def split_by_precision(graph: ov.Model) -> list[tuple[ov.Model, str]]:
    """OpenVINO takes one float precision for a whole graph, so two precisions need two graphs."""
    ports = (port for node in graph.get_ops() for port in node.outputs())
    end = next((port for port in ports if LOW_PRECISION_END in port.names), None)
    if end is None or "BF16" not in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        return [(graph, "f32")]
    handover = ov.opset13.parameter(end.partial_shape, end.element_type, name=LOW_PRECISION_END)
    for consumer in end.get_target_inputs():
        consumer.replace_source_output(handover.output(0))
    late = [result for result in graph.get_results() if handover in _sources([result])]
    early = [ov.opset13.result(end), *(r for r in graph.get_results() if r not in late)]
    return [
        (_without_float16(ov.Model(early, _sources(early))), "bf16"),
        (ov.Model(late, _sources(late)), "f32"),
    ]


def _without_float16(graph: ov.Model) -> ov.Model:
    """Kept keys and values only ever go back into this graph, so they need not be converted."""
    for parameter in graph.get_parameters():
        if parameter.element_type == ov.Type.f16:
            parameter.set_element_type(ov.Type.bf16)
    for result in graph.get_results():
        if result.get_element_type() == ov.Type.f16:
            result.input_value(0).get_node().set_attribute("destination_type", "bf16")
    graph.validate_nodes_and_infer_types()
    return graph


def _sources(results: list[ov.op.Result]) -> list[ov.op.Parameter]:
    """The graph inputs that the results depend on."""
    seen: dict[str, ov.Node] = {}
    waiting: list[ov.Node] = list(results)
    while waiting:
        if (node := waiting.pop()).name not in seen:
            seen[node.name] = node
            waiting.extend(port.get_node() for port in node.input_values())
    return [node for node in seen.values() if isinstance(node, ov.op.Parameter)]
