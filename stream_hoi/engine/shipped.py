"""The default model's graphs, which ship without their weights and are filled without torch.

`python -m stream_hoi.engine.shipped` exports them again, which does need it.
"""

import lzma
from pathlib import Path

from onnx import ModelProto, TensorProto
from onnx.helper import tensor_dtype_to_np_dtype

from stream_hoi.engine.architecture import INDEX_FILE, SHIPPED_GRAPHS, Index, architecture
from stream_hoi.engine.blueprint import Blueprint
from stream_hoi.engine.captions import CAPTION_GRAPH
from stream_hoi.engine.editing import external
from stream_hoi.engine.encoder import QUERY_GRAPH
from stream_hoi.engine.graphs import ACTIONS, CROPS, DETECTOR
from stream_hoi.engine.manifest import CPU, Manifest, Profile
from stream_hoi.errors import EngineError
from stream_hoi.extras import require_train_extra
from stream_hoi.model.backbones.checkpoints import OwlVitCheckpoint, SiglipCheckpoint
from stream_hoi.model.config import DEFAULT_MODEL, FROZEN_FILE, HEAD_FILE, ModelConfig
from stream_hoi.model.verifier import Verifier
from stream_hoi.model.weights import ANCHORS, FrozenFile, HeadFile, Weights, prefixed
from stream_hoi.progress import track


class _ModelWeights:
    """The weights of a model with the default's architecture, as `model.networks` names them."""

    def __init__(self, folder: Path) -> None:
        self.config = ModelConfig.of(folder)
        assert self.config.verifier is not None
        self.stored = HeadFile.read(folder / HEAD_FILE)
        self.frozen = FrozenFile.read(folder / FROZEN_FILE)
        self.verifier = Verifier(self.config.verifier.rival_queries(), self.stored.verifier)
        self.owlvit = OwlVitCheckpoint()
        self.siglip = SiglipCheckpoint(self.config.verifier.encoder)

    def of(self, graph: str) -> Weights:
        everyday = self.frozen.finder["nouns"][len(ANCHORS) :]
        head = prefixed("head.", self.stored.head | {"recognition.everyday": everyday})
        if graph == DETECTOR.name:
            tower = prefixed("tower.", self.owlvit.image_weights() | self.frozen.tuned)
            finder = prefixed("finder.", self.frozen.finder)
            return head | prefixed("regions.encoder.", tower | finder)
        if graph == QUERY_GRAPH:
            return head | prefixed("tower.", self.owlvit.text_weights())
        if graph == ACTIONS.name:
            return prefixed("head.", self.stored.actions)
        if graph == CROPS.name:
            return prefixed("tower.", self.siglip.image_weights())
        if graph == CAPTION_GRAPH:
            return prefixed("tower.", self.siglip.text_weights())
        return {}


def shipped_blueprint(folder: Path, profile: Profile) -> Blueprint:
    """For a model that `fits_shipped_graphs`."""
    weights, index = _ModelWeights(folder), Index.shipped()
    manifest = Manifest(
        config=weights.config,
        profile=profile,
        graphs=index.graphs,
        entry_width=index.entry_width,
        kv_cache_shape=weights.config.backbone.kv_cache_shape,
    )
    ranges = {
        DETECTOR.name: prefixed("tower.", weights.frozen.ranges),
        CROPS.name: weights.verifier.ranges,
    }
    return Blueprint(
        manifest,
        lambda name: _filled(name, weights.of(name)),
        ranges,
        weights.owlvit.tokenizer(),
        weights.verifier,
    )


def _file(graph: str) -> Path:
    return SHIPPED_GRAPHS / f"{graph}.onnx.xz"


def _filled(name: str, weights: Weights) -> ModelProto:
    """It empties `weights`, so that they are not held twice."""
    model = ModelProto.FromString(lzma.decompress(_file(name).read_bytes()))
    for tensor in model.graph.initializer:
        if tensor.data_location == TensorProto.EXTERNAL:
            values = weights.pop(tensor.name, None)
            if values is None or list(values.shape) != tensor.dims:
                raise EngineError(
                    f"The pretrained weights have no {tensor.name} of shape {tensor.dims} for the "
                    f"graph {name!r}. Use the checkpoints that docs/engines.md names."
                )
            kind = tensor_dtype_to_np_dtype(tensor.data_type)
            tensor.raw_data = values.astype(kind, copy=False).tobytes()
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    return model


def _emptied(model: ModelProto, weights: Weights) -> bytes:
    for tensor in model.graph.initializer:
        if tensor.name in weights:
            tensor.CopyFrom(external(tensor, location="weights"))
    return lzma.compress(model.SerializeToString())


def regenerate() -> None:
    """Write the shipped graphs from the PyTorch definition."""
    require_train_extra("Exporting the graphs")
    from stream_hoi.engine.exported import exported_blueprint

    exported, weights = exported_blueprint(DEFAULT_MODEL, CPU), _ModelWeights(DEFAULT_MODEL)
    built = exported.manifest
    SHIPPED_GRAPHS.mkdir(exist_ok=True)
    for name in track((*built.graphs, QUERY_GRAPH, CAPTION_GRAPH), "Exporting"):
        _file(name).write_bytes(_emptied(exported.graph(name), weights.of(name)))
    index = Index(
        architecture=architecture(DEFAULT_MODEL), graphs=built.graphs, entry_width=built.entry_width
    )
    (SHIPPED_GRAPHS / INDEX_FILE).write_text(index.model_dump_json(indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    regenerate()
