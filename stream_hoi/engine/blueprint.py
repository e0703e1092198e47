"""What the compiler makes an engine from, whether it was exported here or came in the package."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from onnx import ModelProto
from tokenizers import Tokenizer

from stream_hoi.engine.manifest import Manifest
from stream_hoi.engine.quantize import Ranges
from stream_hoi.model.verifier import Verifier


@dataclass(frozen=True)
class Blueprint:
    """A model as ONNX graphs in floating point, with all else that its engine holds."""

    manifest: Manifest
    graph: Callable[[str], ModelProto]
    """Makes the graph of a name, with its weights. One at a time, since each is large."""
    ranges: Mapping[str, Ranges]
    """For each graph that has layers which may run in INT8."""
    tokenizer: Tokenizer
    verifier: Verifier | None
