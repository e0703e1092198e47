"""Any model's graphs, exported from its PyTorch definition."""

from pathlib import Path

from onnx import ModelProto
from onnxscript.optimizer import optimize

from stream_hoi.engine.assembly import assemble
from stream_hoi.engine.blueprint import Blueprint
from stream_hoi.engine.captions import CAPTION_GRAPH
from stream_hoi.engine.encoder import QUERY_GRAPH
from stream_hoi.engine.export import export
from stream_hoi.engine.manifest import Profile
from stream_hoi.model.networks import CaptionNetwork


def exported_blueprint(folder: Path, profile: Profile) -> Blueprint:
    parts = assemble(folder, profile)

    def graph(name: str) -> ModelProto:
        if name == QUERY_GRAPH:
            return export(parts.queries)
        if name == CAPTION_GRAPH and (verifier := parts.manifest.config.verifier):
            return export(CaptionNetwork(verifier.encoder))
        exported = export(parts.networks[name])
        if profile.target == "tensorrt":
            exported = optimize(exported)  # Its parser takes axes only as constants.
        return exported

    ranges = {name: network.ranges for name, network in parts.networks.items() if network.ranges}
    return Blueprint(parts.manifest, graph, ranges, parts.tokenizer, parts.verifier)
