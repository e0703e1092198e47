"""Training the backbone's last layers too. Nothing can be cached then, so it is for a GPU."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from stream_hoi.errors import InputError
from stream_hoi.model.patches import Patches
from stream_hoi.model.regions import RegionEncoder, Regions
from stream_hoi.model.store import FrozenWeights
from stream_hoi.training.corpus import Corpus
from stream_hoi.training.features.cache import Clip
from stream_hoi.training.features.extraction import sample_frames


@dataclass(frozen=True)
class _LiveClip(Clip):
    """A clip whose regions are computed, with gradients, each time they are asked for."""

    encoder: RegionEncoder

    def regions(self) -> Regions:
        spec = self.encoder.finder.spec
        frames = [Patches.of(f.scaled(spec.canvas), spec) for f in sample_frames(self.example)]
        device = self.encoder.finder.nouns.device
        columns = zip(*((frame.pixels, frame.positions) for frame in frames), strict=True)
        return self.encoder(*(torch.tensor(np.stack(c), device=device) for c in columns))


class UnfrozenBackbone:
    """A copy of the frozen half whose last `layers` are trainable."""

    def __init__(self, frozen: FrozenWeights, layers: int, device: torch.device) -> None:
        if layers > frozen.spec.depth:
            raise InputError(
                f"unfreeze is {layers}, but {frozen.spec.name} has {frozen.spec.depth} layers."
            )
        self._frozen = frozen
        self._encoder = frozen.region_encoder().to(device)
        self.layers = self._encoder.tower.layers[-layers:].requires_grad_()

    def live(self, corpus: Corpus) -> Corpus:
        """The same corpus, with features that are computed whenever they are asked for."""

        def clips(cached: tuple[Clip, ...]) -> tuple[Clip, ...]:
            return tuple(_LiveClip(**vars(clip), encoder=self._encoder) for clip in cached)

        return replace(corpus, parts=tuple(replace(p, clips=clips(p.clips)) for p in corpus.parts))

    def freeze(self) -> FrozenWeights:
        """The frozen weights with the trained layers among them."""
        weights = self._encoder.cpu().tower.named_parameters()
        tuned = {name: weight.detach().half() for name, weight in weights if weight.requires_grad}
        return replace(self._frozen, tuned=self._frozen.tuned | tuned)
