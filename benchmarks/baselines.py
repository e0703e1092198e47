"""What stream-hoi is measured against. Each takes a video and returns seconds for a frame."""

import statistics
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import av
import numpy as np
import torch
from PIL.Image import Image
from torchvision.ops import box_convert, box_iou
from transformers import AutoModel, AutoProcessor, OwlViTForObjectDetection

from stream_hoi import Query
from stream_hoi.engine.export import export
from stream_hoi.engine.quantize import quantize
from stream_hoi.engine.runtimes.openvino import core
from stream_hoi.model.backbones.base import Tokens
from stream_hoi.model.backbones.spec import OWLVIT
from stream_hoi.model.config import DEFAULT_MODEL
from stream_hoi.model.networks import RegionNetwork
from stream_hoi.model.patches import Patches
from stream_hoi.model.store import FrozenWeights
from stream_hoi.video.source import open_source

SIGLIP = "google/siglip-base-patch16-224"
PAIRS = 6


class DoItYourself:
    """What one would write with `transformers`: OWL-ViT at 768x768 finds people and objects, and
    SigLIP scores the verbs on the union crops of the six best touching pairs.
    """

    @torch.inference_mode()
    def __init__(self, queries: Sequence[Query]) -> None:
        self._finder = OwlViTForObjectDetection.from_pretrained(OWLVIT.repository).eval()
        self._judge = AutoModel.from_pretrained(SIGLIP).eval()
        self._for_finder, self._for_judge = map(
            AutoProcessor.from_pretrained, (OWLVIT.repository, SIGLIP)
        )
        nouns, phrases = zip(*(query.prompts() for query in queries), strict=True)
        names = self._for_finder(text=["a photo of a person", *nouns], return_tensors="pt")
        self._names = self._finder.owlvit.get_text_features(**names).pooler_output[None]
        texts = self._for_judge(text=list(phrases), padding="max_length", return_tensors="pt")
        self._phrases = self._judge.get_text_features(**texts).pooler_output

    @torch.inference_mode()
    def seconds(self, video: Path, dtype: torch.dtype, frames: int = 4) -> float:
        """The median over frames after the first, decoding included."""
        marks = []
        with av.open(video) as file, torch.autocast("cpu", enabled=dtype == torch.bfloat16):
            for frame in islice(file.decode(video=0), 1 + frames):
                self.scores(frame.to_image())
                marks.append(time.perf_counter())
        return float(np.median(np.diff(marks)))

    def scores(self, image: Image) -> torch.Tensor:
        """[PAIRS, queries]."""
        pixels = self._for_finder(images=image, return_tensors="pt").pixel_values
        grid, _ = self._finder.image_embedder(pixels)
        features = grid.flatten(1, 2)
        named = self._finder.class_predictor(features, self._names)[0][0].float().sigmoid()
        boxes = box_convert(self._finder.box_predictor(features, grid)[0].float(), "cxcywh", "xyxy")
        boxes = boxes * torch.tensor(2 * image.size)

        people, things = named[:, 0].topk(8), named[:, 1:].amax(1).topk(30)
        touching = box_iou(boxes[people.indices], boxes[things.indices]) > 0
        best = (people.values[:, None] * things.values * touching).flatten().topk(PAIRS).indices
        person, thing = people.indices[best // 30], things.indices[best % 30]
        low, high = boxes[person].minimum(boxes[thing]), boxes[person].maximum(boxes[thing])
        crops = [image.crop(box) for box in torch.cat([low[:, :2], high[:, 2:] + 1], 1).tolist()]
        seen = self._judge.get_image_features(**self._for_judge(images=crops, return_tensors="pt"))
        fits = torch.cosine_similarity(seen.pooler_output[:, None], self._phrases, dim=-1)
        verbs = (fits * self._judge.logit_scale.exp() + self._judge.logit_bias).sigmoid()
        return named[person, :1] * named[thing, 1:] * verbs


class BareBackbone:
    """OWL-ViT's image side alone in OpenVINO INT8, on a frame that is already decoded and scaled.

    It has every advantage: a fixed shape, and the fastest float type of the processor throughout.
    """

    def __init__(self, video: Path) -> None:
        network = _Tower(FrozenWeights.load(DEFAULT_MODEL))
        patches = Patches.of(next(iter(open_source(video))).scaled(OWLVIT.canvas), OWLVIT)
        self._inputs = {"patches": patches.pixels[None], "positions": patches.positions[None]}
        graph = core().read_model(quantize(export(network), network.ranges).SerializeToString())
        graph.reshape({name: list(values.shape) for name, values in self._inputs.items()})
        self._request = core().compile_model(graph, "CPU").create_infer_request()

    def seconds(self, runs: int = 40) -> float:
        times = []
        for _ in range(runs):
            began = time.perf_counter()
            self._request.infer(self._inputs, share_inputs=True, share_outputs=True)
            times.append(time.perf_counter() - began)
        return statistics.median(times)


class _Tower(RegionNetwork):
    output_names = Tokens._fields

    def forward(self, inputs: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        return self.encoder.tower(inputs["patches"], inputs["positions"])[0]._asdict()
