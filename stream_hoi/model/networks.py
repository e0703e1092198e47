"""The networks that are exported as an engine's graphs: pure functions of named tensors.

`engine.graphs` calls them by the same names, on whichever runtime.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stream_hoi.model.backbones.base import KVCache, TextTower
from stream_hoi.model.backbones.siglip import Siglip
from stream_hoi.model.backbones.spec import SiglipSpec
from stream_hoi.model.heads.actions.head import ActionHead
from stream_hoi.model.heads.base import Head
from stream_hoi.model.heads.track_attention import PhraseWeights, window_logits
from stream_hoi.model.phrases import Phrases, embed_phrases
from stream_hoi.model.regions import Regions
from stream_hoi.model.store import FrozenWeights, Model
from stream_hoi.model.taught import CUES
from stream_hoi.video.flow import FLOW

CANDIDATES = 2
"""Objects that are reported for each person and query."""

Tensors = dict[str, Tensor]

_DETECTIONS = ("scores", "objects", "people", "person_boxes", "object_boxes", "entry")
_FRESH = ("fresh.attention", "fresh.tokens")
_REGIONS = tuple(f"regions.{name}" for name in Regions._fields)

# Sizes to trace with. Each differs from every other, so that the exporter ties none together.
_BATCH, _QUERIES, _WANTED, _CACHED, _PATCHES = 2, 5, 7, 67, 131
BATCHED = {0: "batch"}


class Input(NamedTuple):
    """A value to trace an input with, and the names of its dynamic axes."""

    value: Tensor
    axes: Mapping[int, str]


class Network(nn.Module, ABC):
    """A module that can be exported as one graph."""

    output_names: tuple[str, ...]
    """The keys of `forward`'s result, in order."""
    ranges: Mapping[str, NDArray] = {}
    """For each linear layer that may run in INT8, its lowest and highest inputs [2, channels]."""

    @abstractmethod
    def example(self) -> dict[str, Input]: ...

    @abstractmethod
    def forward(self, inputs: Tensors) -> Tensors: ...


class RegionNetwork(Network):
    """The frozen half: a frame's patches to its regions."""

    output_names = Regions._fields

    def __init__(self, frozen: FrozenWeights, *, half: bool = False) -> None:
        super().__init__()
        self.spec, self.encoder = frozen.spec, frozen.region_encoder(half=half)
        self.ranges = {f"tower.{name}": span.numpy() for name, span in frozen.ranges.items()}

    def example(self) -> dict[str, Input]:
        shape, axes = (_BATCH, _PATCHES), {0: "batch", 1: "patches"}
        return {
            "patches": Input(torch.zeros(*shape, self.spec.patch_bytes, dtype=torch.uint8), axes),
            "positions": Input(torch.zeros(shape, dtype=torch.int32), axes),
        }

    def forward(self, inputs: Tensors) -> Tensors:
        return self.encoder(inputs["patches"], inputs["positions"])._asdict()


class DetectorNetwork(Network):
    """Frames, their streams' windows and encoded queries to scored pairs of boxes.

    If it `reuses` tokens, a frame's unchanged patches may be given as they were last encoded.
    """

    def __init__(self, model: Model, *, half: bool, reuses: bool) -> None:
        super().__init__()
        self.regions, self.head = RegionNetwork(model.frozen, half=half), model.head
        self.ranges = self.regions.ranges
        self.entry_width = self.head.entry(self.head.scene_norm.mean[None]).shape[-1]
        self.output_names = _DETECTIONS
        if reuses:
            self.output_names += _FRESH
        if model.actions:
            self.output_names += _REGIONS
        self._reuses = reuses

    def example(self) -> dict[str, Input]:
        spec, window = self.regions.spec, (_BATCH, self.head.design.window.entries)
        words = torch.zeros(_QUERIES, spec.embedding_width)
        example = self.regions.example() | {
            "window": Input(torch.zeros(*window, self.entry_width), BATCHED),
            "visible": Input(torch.zeros(window), BATCHED),
            "queries": Input(self.head.encode(Phrases(words, words, words)), {0: "queries"}),
        }
        if self._reuses:
            planes, heads, width, token = spec.kv_cache_shape
            for plane in range(planes):
                keys = torch.zeros(_BATCH, heads, _CACHED, width).half()
                example[f"cache.attention.{plane}"] = Input(keys, {0: "batch", 2: "cached"})
            axes = {0: "batch", 1: "cached"}
            example["cache.tokens"] = Input(torch.zeros(_BATCH, _CACHED, token), axes)
            example["cache.positions"] = Input(torch.zeros(_BATCH, _CACHED).int(), axes)
            example["wanted"] = Input(torch.zeros(_WANTED).int(), {0: "wanted"})
        return example

    def forward(self, inputs: Tensors) -> Tensors:
        encoder, frame = self.regions.encoder, (inputs["patches"], inputs["positions"])
        outputs: Tensors = {}
        if self._reuses:
            planes = range(self.regions.spec.kv_cache_shape[0])
            attention = [inputs[f"cache.attention.{plane}"] for plane in planes]
            cache = KVCache(attention, inputs["cache.tokens"], inputs["cache.positions"])
            regions, *fresh = encoder.update(*frame, cache, inputs["wanted"])
            outputs.update(zip(_FRESH, fresh, strict=True))
        else:
            regions = encoder(*frame)
        outputs.update(zip(_REGIONS, regions, strict=True))
        outputs |= detect(
            self.head, regions, inputs["window"], inputs["visible"], inputs["queries"]
        )
        return {name: outputs[name] for name in self.output_names}


def detect(
    head: Head, regions: Regions, window: Tensor, visible: Tensor, queries: Tensor
) -> Tensors:
    """The fields of `engine.graphs.Detections`, each with the batch in front."""
    scores = head(regions, window, visible, queries)
    best, objects = scores.triplets.transpose(2, 3).topk(CANDIDATES)
    return {
        "scores": best.exp(),
        "objects": objects.int(),
        "people": scores.people.sigmoid(),
        "person_boxes": scores.person_boxes,
        "object_boxes": scores.object_boxes,
        "entry": head.entry(regions.scene),
    }


class ActionNetwork(Network):
    """The detector's regions and optical flow to actors and their actions."""

    output_names = ("objects", "actions", "boxes", "roles", "person_mask")

    def __init__(self, head: ActionHead, source: RegionNetwork) -> None:
        super().__init__()
        self.head = head
        self._source = (source,)  # Not a submodule, whose weights would be exported too.

    @torch.no_grad()
    def example(self) -> dict[str, Input]:
        (source,) = self._source
        regions = source({name: each.value for name, each in source.example().items()})
        example = {f"regions.{name}": Input(x.clone(), BATCHED) for name, x in regions.items()}
        return example | {"flow": Input(torch.zeros(_BATCH, 3, FLOW, FLOW), BATCHED)}

    def forward(self, inputs: Tensors) -> Tensors:
        outputs = self.head(Regions(*(inputs[name] for name in _REGIONS)), inputs["flow"])
        return dict(zip(self.output_names, outputs, strict=True))


class QueryNetwork(Network):
    """Token ids to encoded queries, and to the embeddings of their nouns."""

    output_names = ("vectors", "nouns")

    def __init__(self, tower: TextTower, head: Head) -> None:
        super().__init__()
        self.tower = tower
        self.head = head

    def example(self) -> dict[str, Input]:
        return {
            "texts": Input(torch.ones(5, 7, dtype=torch.int64), {0: "texts", 1: "words"}),
            "uses": Input(torch.zeros(3, 2, dtype=torch.int64), {0: "queries"}),
            "verbs": Input(torch.ones(3, 4, dtype=torch.int64), {0: "queries", 1: "verb_words"}),
        }

    def forward(self, inputs: Tensors) -> Tensors:
        phrases = embed_phrases(self.tower, inputs["texts"], inputs["uses"], inputs["verbs"])
        return {"vectors": self.head.encode(phrases), "nouns": phrases.nouns}


class CropNetwork(Network):
    """Crops of people to SigLIP's embeddings."""

    output_names = ("embeddings",)

    def __init__(
        self, spec: SiglipSpec, ranges: Mapping[str, NDArray], *, half: bool = False
    ) -> None:
        super().__init__()
        self.spec, self.ranges = spec, ranges
        self.tower = Siglip(spec).image_tower().to(torch.float16 if half else torch.float32)

    def example(self) -> dict[str, Input]:
        shape = _BATCH, self.spec.side, self.spec.side, 3
        return {"crops": Input(torch.zeros(shape, dtype=torch.uint8), BATCHED)}

    def forward(self, inputs: Tensors) -> Tensors:
        return {"embeddings": self.tower(inputs["crops"])}


class WindowNetwork(Network):
    """Tracks' windows and taught phrases' weights to logits. It holds no weights itself."""

    output_names = ("logits",)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def example(self) -> dict[str, Input]:
        shape, axes = (_BATCH, _WANTED), {0: "batch", 1: "entries"}
        row = PhraseWeights.row_size(self.width)
        return {
            "looks": Input(torch.zeros(*shape, self.width), axes),
            "ages": Input(torch.zeros(shape), axes),
            "cues": Input(torch.zeros(*shape, _QUERIES, CUES), axes | {2: "phrases"}),
            "visible": Input(torch.zeros(shape), axes),
            "weights": Input(torch.zeros(_BATCH, _QUERIES, row), {0: "batch", 1: "phrases"}),
        }

    def forward(self, inputs: Tensors) -> Tensors:
        looks, ages, cues, visible = (inputs[n] for n in ("looks", "ages", "cues", "visible"))
        weights = PhraseWeights.of_rows(inputs["weights"], self.width)
        return {"logits": window_logits(looks, ages, cues, visible, weights)}


class CaptionNetwork(Network):
    """Captions, as their tokens' word vectors, to SigLIP's embeddings."""

    output_names = ("embeddings",)

    def __init__(self, spec: SiglipSpec) -> None:
        super().__init__()
        self.spec, self.tower = spec, Siglip(spec).text_tower()

    def example(self) -> dict[str, Input]:
        return {
            "words": Input(torch.zeros(_BATCH, self.spec.text_length, self.spec.width), BATCHED)
        }

    def forward(self, inputs: Tensors) -> Tensors:
        return {"embeddings": self.tower(inputs["words"])}
